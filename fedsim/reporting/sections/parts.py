"""What a section is made of, and the cells and the sentences of captions that several share.

A function that gives a sentence returns "" where it does not apply. `caption` joins them.
"""

import collections
import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

from fedsim.reporting import tuning_warnings
from fedsim.reporting.analysis import Analysis
from fedsim.reporting.commands import Script
from fedsim.reporting.drawing import Picture
from fedsim.reporting.metrics import Metric
from fedsim.reporting.names import plain
from fedsim.reporting.ranking import Choice
from fedsim.reporting.reference import Reference
from fedsim.reporting.searches import Search
from fedsim.reporting.settings import Setting, sort_key
from fedsim.reporting.statistics import Estimate
from fedsim.reporting.tables import Cell, Table

EDGE_MARK = "†"  # Follows a value that was tuned to the grid's edge, or its result.
MEGABYTE = 1e6


class Setup(NamedTuple):
    """How the experiment was made."""

    paragraph: str
    script: Script | None  # What repeats it.


@dataclasses.dataclass(frozen=True)
class Section:
    """A titled part of the page. If it has nothing else, only its warnings are shown."""

    title: str
    tables: Sequence[Table] = ()  # The page folds away all but the first.
    pictures: Sequence[Picture] = ()
    warnings: Sequence[str] = ()
    printed: bool = False  # Whether the terminal shows the first table.
    for_paper: bool = False  # Whether its pictures, or else its first table, are in section.tex.
    setup: Setup | None = None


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
    tables = [Table(name, caption(description, settings_note(analysis), edge_note(analysis)), rows)]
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
    on_edge = tuning_warnings.axes_on_edge(analysis, setting) if mark_edges else []
    values = {axis: setting.values.get(axis) for axis in analysis.axes}

    if analysis.labels.is_sparse or not analysis.axes:
        text = analysis.labels.of(setting) + (EDGE_MARK if on_edge else "")
        data = {"setting": analysis.labels.for_csv(setting), **values}
        return [Cell("Setting", text, data, is_number=False)]

    cells = []
    for axis, value in values.items():
        text = analysis.labels.value(axis, setting) + (EDGE_MARK if axis in on_edge else "")
        cells.append(Cell(analysis.names.heading(axis), text, {axis: value}, is_number=False))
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
    return Cell("Not finished", plain(text), {"not_finished": text}, is_number=False)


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


def only_if(applies: bool, sentence: str) -> str:
    """Returns the sentence, or "" if it does not apply."""
    return sentence if applies else ""


def in_words(items: Sequence[str], conjunction: str) -> str:
    """Returns a list as a sentence has it, as in "1, 5 or 20"."""
    if len(items) < 2:
        return "".join(items)
    return f"{', '.join(items[:-1])} {conjunction} {items[-1]}"


def interval_note(analysis: Analysis, symbol: str = "±") -> str:
    """Explains the symbol for an interval, if any setting has several seeds."""
    if any(len(setting.runs) > 1 for setting in analysis.settings):
        return f"{symbol} is a 95% t interval over seeds."
    return ""


def settings_note(analysis: Analysis) -> str:
    """Says what the labels of the settings leave out, and how those shown were chosen."""
    usual = analysis.labels.usual
    left_out = f"Unless stated or set by the algorithm, {usual}." if usual else ""
    return caption(left_out, tuning_note(analysis))


def tuning_note(analysis: Analysis) -> str:
    """Says how the settings that are shown were chosen, if any axis is tuned."""
    if not analysis.tuned_axes:
        return ""
    return f"Each setting is at its best {tuned_names(analysis)}, {how_chosen(analysis)}."


def tuned_names(analysis: Analysis) -> str:
    """Returns the tuned axes, as in "client learning rate and batch size"."""
    return in_words([analysis.names.axis(axis) for axis in analysis.tuned_axes], "and")


def how_chosen(analysis: Analysis) -> str:
    """Returns words such as "chosen by validation loss in the last round, with seed 0"."""
    choices = [choice for choice in analysis.choices if len(choice.settings) > 1]
    return f"chosen by {basis(choices or analysis.choices)}"


def basis(choices: Sequence[Choice]) -> str:
    """Returns what some choices went by, and with which seeds if any of them left some out."""
    names_seeds = any(choice.seeds for choice in choices)
    ways = []
    for choice in choices:
        runs = [run for setting in choice.settings for run in choice.as_compared(setting).runs]
        way = choice.criterion.text(runs)
        if names_seeds:
            seeds = sorted({run.seed for run in runs}, key=lambda seed: sort_key("seed", seed))
            noun = "seeds" if len(seeds) > 1 else "seed"
            way += f" with {noun} {in_words(list(map(str, seeds)), 'and')}"
        ways.append(way)
    return ", or by ".join(dict.fromkeys(ways))


def sweep_winner(analysis: Analysis, search: Search) -> str:
    """Says which trial a sweep has chosen, if it is among the report's runs."""
    criterion = search.criterion(analysis.runs)
    for setting in analysis.settings:
        for run in setting.runs:
            if criterion and run.name in search.chosen:
                axes = [axis for axis in analysis.axes if axis in search.axes]
                values = f" ({analysis.labels.of(setting, axes)})" if axes else ""
                return (
                    f"The best of {len(search.runs)} trials, by {criterion.text([run])}, is "
                    f"{run.name}{values}."
                )
    return ""


def edge_note(analysis: Analysis) -> str:
    """Explains `EDGE_MARK`, if a table has any."""
    if any(tuning_warnings.axes_on_edge(analysis, setting) for setting in analysis.shown):
        return f"With {EDGE_MARK}, the best value is the highest or lowest that was tried."
    return ""


def top_note(analysis: Analysis, drawn: Sequence[Setting]) -> str:
    """Says that a figure has only the best settings, if it had no room for all."""
    if len(drawn) < len(analysis.shown):
        return f"The best {len(drawn)} are drawn."
    return ""
