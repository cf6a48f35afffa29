"""Who took part how often, in runs with a clock or a selection."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from fedsim.data.files import streams
from fedsim.reporting import drawing
from fedsim.reporting.analysis import Analysis
from fedsim.reporting.metrics import Metric
from fedsim.reporting.runs import Run
from fedsim.reporting.sections import curves, panels, parts
from fedsim.reporting.settings import Setting
from fedsim.reporting.statistics import estimate
from fedsim.reporting.tables import Table

_COLUMNS = ("num_examples", "seconds", "selected", "arrived", "late", "lost")
_MAX_GROUPS = 20  # Of clients, in the figure.
_HEIGHT = 2.7
_FIGURES = (
    Metric("clients_heard", "Clients heard", percent=True),
    Metric("most_updates", "Most updates of one"),
    Metric("fastest_fifth", "From the fastest fifth", percent=True),
    Metric("slowest_fifth", "From the slowest fifth", percent=True),
    Metric("late", "Late", percent=True),
    Metric("lost", "Lost", percent=True),
)

_BySetting = Mapping[Setting, list[pd.DataFrame]]  # A table of clients for each seed.


def section(analysis: Analysis) -> parts.Section | None:
    """Shows how each setting's updates are spread over its clients."""
    tables = {}
    for setting in analysis.shown:
        found = [_read(run) for run in setting.runs if run.layout.participation.exists()]
        if found := [clients for clients in found if clients["arrived"].any()]:
            tables[setting] = found
    if not tables:
        return None
    return parts.Section("Who took part", [_table(analysis, tables)], [_picture(analysis, tables)])


def _read(run: Run) -> pd.DataFrame:
    path = run.layout.participation
    with streams.reading(path, "a run's participation"), streams.open_bytes(path) as file:
        clients = pd.read_csv(file, usecols=list(_COLUMNS), dtype=float)
    return clients[clients["num_examples"] > 0]


def _table(analysis: Analysis, tables: _BySetting) -> Table:
    rows = []
    for setting, by_seed in tables.items():
        figures = [_figures(clients) for clients in by_seed]
        row = parts.setting_cells(analysis, setting)
        for metric in _FIGURES:
            value = estimate(each.get(metric.column, np.nan) for each in figures)
            row.append(parts.estimate_cell(metric, value))
        rows.append(row)
    caption = parts.caption(
        "A client is heard if any update of its own has arrived. The fifths are shares of all "
        "updates, and late and lost are shares of all selections.",
        parts.interval_note(analysis),
        parts.settings_note(analysis),
    )
    return Table("participation", caption, rows)


def _figures(clients: pd.DataFrame) -> dict[str, float]:
    figures = {
        "clients_heard": (clients["arrived"] > 0).mean(),
        "most_updates": clients["arrived"].max(),
    }
    if clients["seconds"].any():
        fifths = _shares(clients, "seconds", num_groups=5)
        figures |= {"fastest_fifth": fifths[0], "slowest_fifth": fifths[-1]}
        figures |= {
            name: clients[name].sum() / clients["selected"].sum() for name in ("late", "lost")
        }
    return figures


def _shares(clients: pd.DataFrame, order: str, num_groups: int) -> np.ndarray:
    """Sorts clients by a column, cuts them into equal groups, and returns each one's updates.

    They are shares of all updates. Clients that tie are pooled, and a group may get a part of them.
    """
    ties = clients.groupby(order)["arrived"].agg(["size", "sum"])
    cumulative = np.vstack([[0, 0], ties.cumsum() / ties.sum()])
    bounds = np.linspace(0, 1, num_groups + 1)
    return np.diff(np.interp(bounds, cumulative[:, 0], cumulative[:, 1]))


def _picture(analysis: Analysis, tables: _BySetting) -> drawing.Picture:
    drawn = analysis.top(list(tables), panels.MAX_LINES)
    all_clients = [clients for setting in drawn for clients in tables[setting]]
    is_timed = all(clients["seconds"].any() for clients in all_clients)
    order = "seconds" if is_timed else "num_examples"
    num_groups = min(_MAX_GROUPS, *map(len, all_clients))
    middles = 100 * (np.arange(num_groups) + 0.5) / num_groups

    figure = drawing.figure(_HEIGHT)
    panel = figure.subplots()
    lines = {}
    for setting, style in zip(drawn, analysis.styles.of(drawn), strict=True):
        by_seed = [
            pd.Series(num_groups * _shares(clients, order, num_groups), index=middles)
            for clients in tables[setting]
        ]
        lines[analysis.label(setting)] = curves.draw(panel, by_seed, style)
    panel.axhline(1, color="0.3", lw=0.7, linestyle=":")
    ends = "fastest to the slowest" if is_timed else "smallest to the largest"
    panel.set(xlabel=f"Clients, from the {ends} (%)", ylabel="Updates, over an even share")
    panel.set_xlim(0, 100)
    panel.set_ylim(bottom=0)
    panel.grid()
    if len(lines) > 1:
        drawing.legend(figure, lines)
    caption = parts.caption(
        f"How often a client's update arrived, in {num_groups} groups of clients. On the dotted "
        "line, all would take part equally often.",
        curves.BANDS_NOTE if len(all_clients) > len(drawn) else "",
        f"The best {len(drawn)} are drawn." if len(drawn) < len(tables) else "",
        parts.settings_note(analysis),
    )
    return drawing.finish("participation", caption, figure)
