"""The clients' windows, and the clients that were left out, over time."""

import collections
import math
from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fedsim.reporting import drawing
from fedsim.reporting.analysis import Analysis
from fedsim.reporting.runs import Run
from fedsim.reporting.sections import curves, panels, parts
from fedsim.reporting.settings import Setting
from fedsim.reporting.tables import Cell, Table

_WINDOW_SIZE = "window/min_size"
_TITLE_BY_COLUMN = {
    _WINDOW_SIZE: "Smallest window (examples)",
    "window/shrinks": "Windows shrunk, so far",
    "clients/dropped": "Clients dropped out, so far",
    "clients/non_finite": "Non-finite updates, so far",
    "clients/out_of_memory": "Clients out of memory, so far",
    "clients/empty": "Empty clients, so far",
}
_DRAWN_EVEN_IF_ZERO = (_WINDOW_SIZE, "clients/dropped")
_MAX_PANELS_ACROSS = 3
_PANEL_HEIGHT = 1.9
_MAX_EVENT_ROWS = 20


def section(analysis: Analysis) -> parts.Section | None:
    """Draws a panel for each kind of event, and lists the clients that had the most."""
    drawn = analysis.top(analysis.shown, panels.MAX_LINES)
    runs = [run for setting in drawn for run in setting.runs]
    columns = [
        column
        for column in _TITLE_BY_COLUMN
        if column in analysis.columns
        and (column in _DRAWN_EVEN_IF_ZERO or any(run.series(column).any() for run in runs))
    ]
    if not columns:
        return None
    picture = _picture(analysis, drawn, columns)
    events = _events_table(analysis.runs)
    return parts.Section("Windows and dropped clients", [events] if events else [], [picture])


def _picture(
    analysis: Analysis, drawn: Sequence[Setting], columns: Sequence[str]
) -> drawing.Picture:
    num_down = math.ceil(len(columns) / (1 if drawing.is_narrow() else _MAX_PANELS_ACROSS))
    num_across = math.ceil(len(columns) / num_down)
    figure = drawing.figure(_PANEL_HEIGHT * num_down)
    lines = {}
    for number, column in enumerate(columns, start=1):
        title = _TITLE_BY_COLUMN[column]
        panel = figure.add_subplot(num_down, num_across, number, title=title, xlabel="Round")
        for setting, style in zip(drawn, analysis.styles.of(drawn), strict=True):
            seed_curves = [_curve(run, column) for run in setting.runs]
            label = analysis.label(setting)
            lines[label] = curves.draw(panel, seed_curves, style)
        _format_panel(panel)
    if len(lines) > 1:
        drawing.legend(figure, lines)

    sentences = [
        "The smallest window of each round, and running totals of what befell clients.",
        "Events that never occurred here have no panel.",
    ]
    if any(len(setting.runs) > 1 for setting in drawn):
        sentences.append(curves.BANDS_NOTE)
    if len(drawn) < len(analysis.shown):
        sentences.append(f"The best {len(drawn)} settings are drawn.")
    caption = parts.caption(*sentences, parts.settings_note(analysis))
    return drawing.finish("windows", caption, figure)


def _curve(run: Run, column: str) -> pd.Series:
    values = run.series(column)
    return values if column == _WINDOW_SIZE else values.cumsum()


def _format_panel(panel: Axes) -> None:
    """Shows whole numbers from zero, with a little room around them."""
    top = max(1, panel.dataLim.y1)
    panel.set_ylim(-0.04 * top, 1.06 * top)
    for axis in (panel.xaxis, panel.yaxis):
        axis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    panel.grid()


def _events_table(runs: Sequence[Run]) -> Table | None:
    """Counts the commonest entries of the client logs, by client and event."""
    num_times: collections.Counter[tuple[str, str]] = collections.Counter()
    num_runs: collections.Counter[tuple[str, str]] = collections.Counter()
    for run in runs:
        events = run.client_events()
        num_times.update(events)
        num_runs.update(events.keys())
    if not num_times:
        return None
    rows = [
        [
            parts.text_cell("Client", "client", client),
            Cell("Event", event.replace("_", " "), {"event": event}, is_number=False),
            Cell("Times", f"{count:,}", {"times": count}),
            Cell("Runs", f"{num_runs[client, event]:,}", {"runs": num_runs[client, event]}),
        ]
        for (client, event), count in num_times.most_common(_MAX_EVENT_ROWS)
    ]
    caption = (
        f"The {len(rows)} commonest of {len(num_times):,} kinds of entry in all runs' client logs."
    )
    return Table("client_events", caption, rows)
