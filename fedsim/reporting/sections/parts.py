"""What a section is made of, and the cells and the sentences of captions that several share.

A function that gives a sentence returns "" where it does not apply. `caption` joins them.
"""

import collections
import dataclasses
from collections.abc import Callable, Sequence

from fedsim.reporting import grid_edges, labels
from fedsim.reporting.analysis import Analysis
from fedsim.reporting.drawing import Picture
from fedsim.reporting.metrics import Metric
from fedsim.reporting.reference import Reference
from fedsim.reporting.settings import Setting
from fedsim.reporting.statistics import Estimate
from fedsim.reporting.tables import Cell, Table


@dataclasses.dataclass(frozen=True)
class Section:
    """A titled part of the page. With neither tables nor pictures, only its warnings are shown."""

    title: str
    tables: Sequence[Table] = ()  # The page folds away all but the first.
    pictures: Sequence[Picture] = ()
    warnings: Sequence[str] = ()
    printed: bool = False  # Whether the terminal shows the first table.


def setting_tables(
    analysis: Analysis, name: str, description: str, value_cells: Callable[[Setting], list[Cell]]
) -> list[Table]:
    """Returns a table of the settings shown, and a second of all settings if some were tuned away.

    A row is a setting's `setting_cells`, and then its `value_cells`.
    """
    rows = [
        setting_cells(analysis, setting, mark_edges=True) + value_cells(setting)
        for setting in analysis.shown
    ]
    tables = [
        Table(name, caption(description, settings_note(analysis), _edge_note(analysis)), rows)
    ]
    if analysis.tuned_axes:
        rows = [
            setting_cells(analysis, setting) + value_cells(setting) for setting in analysis.settings
        ]
        tables.append(Table(f"{name}_all", f"Every setting. {description}", rows))
    return tables


def text_cell(heading: str, column: str, text: str) -> Cell:
    """Returns a cell of words, which the CSV file has unchanged in `column`."""
    return Cell(heading, text, {column: text}, is_number=False)


def setting_cells(analysis: Analysis, setting: Setting, *, mark_edges: bool = False) -> list[Cell]:
    """Returns the cells that begin a setting's row: one for each axis, or one with its label.

    With `mark_edges`, a tuned value that lies on the grid's edge is marked.
    """
    on_edge = []
    if mark_edges:
        group = next(group for group in analysis.tuning_groups if setting in group)
        on_edge = [
            axis for axis in analysis.tuned_axes if grid_edges.find_edge(analysis, axis, group)
        ]
    values = {axis: setting.values.get(axis) for axis in analysis.axes}

    if analysis.labels.is_sparse or not analysis.axes:
        label = analysis.labels.of(setting)
        text = label + grid_edges.MARK if on_edge else label
        return [Cell("Setting", text, {"setting": label, **values}, is_number=False)]

    cells = []
    for axis, value in values.items():
        text = analysis.labels.value(axis, setting)
        if axis in on_edge:
            text += grid_edges.MARK
        cells.append(Cell(labels.heading(axis), text, {axis: value}, is_number=False))
    return cells


def estimate_data(column: str, value: Estimate) -> dict[str, float]:
    """Returns the CSV file's columns for a mean and the ends of its interval."""
    return {column: value.mean, f"{column}/low": value.low, f"{column}/high": value.high}


def estimate_cell(metric: Metric, value: Estimate, heading: str | None = None) -> Cell:
    """Returns a cell with a mean and its margin, by default under the metric's label."""
    return Cell(heading or metric.label, metric.text(value), estimate_data(metric.column, value))


def status_cell(setting: Setting) -> Cell:
    """Returns a cell that counts the setting's unfinished runs, as in "1 diverged"."""
    counts = collections.Counter(run.status for run in setting.runs if not run.finished)
    text = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
    return Cell("Not finished", labels.plain(text), {"not_finished": text}, is_number=False)


def reference_cells(reference: Reference | None, setting: Setting, scale: int = 1) -> list[Cell]:
    """Returns a cell for the setting's published figure, or no cell without a reference."""
    if reference is None:
        return []
    value = reference.values.get(setting)
    text = "" if value is None else f"{value * scale:,g}"
    return [Cell(reference.label, text, {reference.heading: value})]


def caption(*sentences: str) -> str:
    """Joins the sentences that are not empty."""
    return " ".join(sentence for sentence in sentences if sentence)


def interval_note(analysis: Analysis, symbol: str = "±") -> str:
    """Explains the symbol for an interval, if any setting has several seeds."""
    if any(len(setting.runs) > 1 for setting in analysis.settings):
        return f"{symbol} is a 95% t interval over seeds."
    return ""


def stopping_note(analysis: Analysis) -> str:
    """Says which round gives the value of a run with early stopping, if there is such a run."""
    if any(run.best_round is not None for run in analysis.runs):
        return "A run with early stopping counts instead with its best round on validation data."
    return ""


def settings_note(analysis: Analysis) -> str:
    """Says what the labels of the settings leave out, and how those shown were chosen."""
    sentences = []
    if analysis.labels.usual:
        sentences.append(f"Unless stated or set by the algorithm, {analysis.labels.usual}.")
    if analysis.tuned_axes:
        tuned = " and ".join(labels.heading(axis) for axis in analysis.tuned_axes)
        if analysis.ranking_target:
            least = "least simulated time" if analysis.is_timed else "fewest rounds"
            criterion = f"{least} to the target"
        else:
            criterion = analysis.selection_metric.in_sentence
        sentences.append(f"Each setting is at its best {tuned}, chosen by {criterion}.")
    return caption(*sentences)


def _edge_note(analysis: Analysis) -> str:
    """Explains the mark of `setting_cells`, if a table has any."""
    if grid_edges.tuned_axis_warnings(analysis):
        return f"{grid_edges.MARK} marks a best value on the grid's edge."
    return ""


def top_note(analysis: Analysis, drawn: Sequence[Setting]) -> str:
    """Says that a figure has only the best settings, if it had no room for all."""
    if len(drawn) < len(analysis.shown):
        return f"The best {len(drawn)} are drawn."
    return ""
