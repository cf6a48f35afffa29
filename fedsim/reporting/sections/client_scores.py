"""The distribution of the clients' scores, in runs with --record_clients."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from fedsim.data.files import streams
from fedsim.metrics.columns import Column
from fedsim.reporting import drawing
from fedsim.reporting.analysis import Analysis
from fedsim.reporting.runs import Run
from fedsim.reporting.sections import parts
from fedsim.reporting.sections.panels import Panels
from fedsim.reporting.settings import Setting
from fedsim.reporting.styles import Style

_MARKED_SHARES = np.array([0.1, 0.3, 0.5, 0.7])  # Of the clients. A line has its markers there.


def picture(analysis: Analysis) -> drawing.Picture | None:
    """Draws the share of clients up to each value of the first metric.

    Returns None unless every finished run that is shown has recorded its clients' scores.
    """
    metric = analysis.metric
    runs = {each: [run for run in each.runs if run.finished] for each in analysis.shown}
    settings = [setting for setting in analysis.shown if runs[setting]]
    if not all(run.layout.by_client.exists() for setting in settings for run in runs[setting]):
        return None
    layout = Panels(analysis, settings)
    scores = {
        setting: np.sort(np.concatenate([_scores(analysis, run) for run in runs[setting]]))
        for setting in layout.drawn
    }
    if not any(map(len, scores.values())):
        return None

    def draw_line(panel: Axes, line: list[Setting], style: Style) -> Line2D:
        return _draw_shares(panel, scores[line[0]] * metric.scale, style)

    unit = " (%)" if metric.percent else ""
    figure, panels = layout.draw(
        draw_line, f"{metric.name} of a client{unit}", "Clients at or below (%)"
    )
    panels[0].set_ylim(0, 100)
    caption = parts.caption(
        f"The cumulative distribution of the clients' {metric.in_sentence} "
        f"{analysis.rounds_counted}.",
        parts.only_if(
            any(len(each) > 1 for each in runs.values()),
            "The clients of all finished seeds are pooled.",
        ),
        "Clients without a score are left out.",
        layout.note,
        parts.settings_note(analysis),
    )
    return drawing.finish("clients", caption, figure)


def _scores(analysis: Analysis, run: Run) -> np.ndarray:
    """Returns each client's mean of the first metric, in the rounds that give the run its value."""
    column = Column.of(analysis.metric.column)
    split = "test" if column.split == "eval" else column.split
    needed = ("round_num", "client", "split", column.monitor)
    path = run.layout.by_client
    with streams.reading(path, "clients' scores", KeyError), streams.open_bytes(path) as file:
        # An id is text, even if it is "007" or "NA".
        rows = pd.read_csv(
            file, usecols=needed.__contains__, dtype={"client": str}, keep_default_na=False, na_values=[""]
        )
        if column.monitor not in rows or column.statistic:
            return np.array([])
        rounds = analysis.scoring.rounds(run, analysis.metric)
        rows = rows[(rows["split"] == split) & rows["round_num"].isin(rounds)]
        means = rows.groupby("client")[column.monitor].mean().to_numpy(float)
    return means[np.isfinite(means)]


def _draw_shares(panel: Axes, ordered: np.ndarray, style: Style) -> Line2D:
    count = len(ordered)
    shares = 100 * np.arange(count + 1) / max(count, 1)
    values = np.concatenate([ordered[:1], ordered]) if count else np.array([np.nan])
    # Each line's markers stand a little higher, so that they do not hide those of the others.
    marked = (_MARKED_SHARES + 0.04 * (len(panel.lines) % 5)) * count
    marked_indices = marked.astype(int).tolist()
    (line,) = panel.plot(values, shares, drawstyle="steps-post", markevery=marked_indices, **style)
    return line
