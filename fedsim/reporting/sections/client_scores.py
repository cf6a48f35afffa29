"""The distribution of the clients' scores, in runs with --record_clients."""

import numpy as np
import pandas as pd
from matplotlib import colors
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from fedsim.metrics.columns import Column
from fedsim.reporting import drawing, run_files
from fedsim.reporting.analysis import Analysis
from fedsim.reporting.runs import Run
from fedsim.reporting.sections import parts
from fedsim.reporting.sections.panels import Panels
from fedsim.reporting.settings import Setting
from fedsim.reporting.styles import Style

_BOX_WIDTH = 0.6


def picture(analysis: Analysis) -> drawing.Picture | None:
    """Draws a box plot of the first metric over the clients of each setting.

    Returns None unless every finished run that is shown has recorded its clients' scores.
    """
    metric = analysis.metric
    runs = {each: [run for run in each.runs if run.finished] for each in analysis.shown}
    settings = [setting for setting in analysis.shown if runs[setting]]
    if not all(run.layout.by_client.exists() for setting in settings for run in runs[setting]):
        return None
    layout = Panels(analysis, settings)
    scores = {
        setting: np.concatenate([_scores(analysis, run) for run in runs[setting]])
        for setting in layout.drawn
    }
    if not any(map(len, scores.values())):
        return None

    def draw_line(panel: Axes, line: list[Setting], style: Style) -> Line2D:
        return _draw_box(
            panel, layout.place(line[0]), scores[line[0]] * metric.scale, metric.maximize, style
        )

    figure, panels = layout.draw(draw_line, "", metric.label)
    panels[0].set_xticks([])
    panels[0].set_xlim(-0.7, max(map(layout.place, layout.drawn)) + 0.7)
    caption = parts.caption(
        f"The distribution of the clients' {metric.in_sentence} {analysis.rounds_counted}. A box "
        "holds the middle half of the clients, and its marker is their median. Its whiskers leave "
        "out a tenth at each end, and the cross is the worst client.",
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
    rounds = analysis.scoring.rounds(run, analysis.metric)
    if not rounds or column.statistic:
        return np.array([])
    rows = run_files.read_client_scores(run.layout.by_client, rounds)
    if column.monitor not in rows:
        return np.array([])
    scores = pd.to_numeric(rows.loc[rows["split"] == split, column.monitor], errors="coerce")
    means = scores.groupby(rows["client"]).mean().to_numpy(float)
    return means[np.isfinite(means)]


def _draw_box(panel: Axes, place: int, scores: np.ndarray, maximize: bool, style: Style) -> Line2D:
    """Returns the line of the whiskers, which looks as the setting's lines do in other figures."""
    quantiles = np.full(7, np.nan)
    if len(scores):
        quantiles = np.percentile(scores, [0, 10, 25, 50, 75, 90, 100])
    lowest, low_tenth, low_quarter, median, high_quarter, high_tenth, highest = quantiles
    colour = style["color"]
    panel.bar(
        place,
        high_quarter - low_quarter,
        _BOX_WIDTH,
        bottom=low_quarter,
        color=colors.to_rgba(colour, 0.2),
        edgecolor=colour,
        linewidth=0.8,
    )
    panel.use_sticky_edges = False  # A bar's bottom is no edge of the panel.
    panel.hlines(
        [low_tenth, median, high_tenth],
        place - _BOX_WIDTH / 4,
        place + _BOX_WIDTH / 4,
        colors=colour,
        linewidth=0.8,
    )
    panel.plot(place, lowest if maximize else highest, "x", color=colour)
    (whiskers,) = panel.plot([place] * 3, [low_tenth, median, high_tenth], markevery=[1], **style)
    return whiskers
