"""Published figures, from a small table with a column for each axis and one of values."""

import csv
import io
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from fedsim.base.errors import InputError, did_you_mean
from fedsim.data.files import streams
from fedsim.data.names import fold, listed
from fedsim.data.tables import cells, dialect
from fedsim.reporting import selection
from fedsim.reporting.analysis import Analysis
from fedsim.reporting.run_files import HparamValue
from fedsim.reporting.settings import Setting, hparams_of

_MAX_KIB = 64
_MAX_BYTES = _MAX_KIB * 1024
_IGNORED_COLUMNS = ("source", "note", "notes", "comment", "comments")


class Reference(NamedTuple):
    """The published figures that a report shows beside its own."""

    heading: str  # The name of the column of values.
    values: dict[Setting, float]
    num_unmatched: int  # The rows that fit no setting.

    @property
    def label(self) -> str:
        """The heading as tables and legends show it."""
        return self.heading.replace("_", " ")


class _Condition(NamedTuple):
    """A hyperparameter's value that a figure holds for."""

    name: str
    text: str
    number: float  # NaN if the text is no number.


class _Row(NamedTuple):
    conditions: list[_Condition]
    value: float


class _TextTable(NamedTuple):
    header: list[str]
    lines: list[list[str]]
    decimal_mark: str | None


def load(path: Path, analysis: Analysis) -> Reference:
    """Reads the table, and gives each setting the figure of the rows that fit it."""
    heading, rows = _read_rows(path, selection.known_names(analysis.runs))
    if analysis.metric.percent and not analysis.ranking_target:
        for row in rows:
            if row.value > 1:
                raise InputError(f"{path}: write {row.value:g} as a fraction, or with a % sign.")

    values: dict[Setting, float] = {}
    used_rows: set[int] = set()
    for setting in analysis.settings:
        hparams = hparams_of(setting.runs[0])
        if analysis.ranking_target:
            # A count of rounds holds for the target that is reported, not where the runs stopped.
            hparams["target_accuracy"] = analysis.ranking_target.value
        matching = [index for index, row in enumerate(rows) if _fits(row, hparams)]
        figures = [rows[index].value for index in matching]
        if len(set(figures)) > 1:
            raise InputError(
                f"{path} has different values for {analysis.labels.of(setting)}: "
                f"{listed([f'{figure:g}' for figure in figures])}. Remove a row, or add a "
                "column that tells them apart."
            )
        if figures:
            values[setting] = figures[0]
        used_rows.update(matching)
    return Reference(heading, values, num_unmatched=len(rows) - len(used_rows))


def _fits(row: _Row, hparams: Mapping[str, HparamValue]) -> bool:
    for name, text, number in row.conditions:
        if name not in hparams:
            return False
        if not any(selection.matches(name, hparams[name], typed) for typed in (text, number)):
            return False
    return True


def _read_rows(path: Path, hparam_names: Sequence[str]) -> tuple[str, list[_Row]]:
    """Returns the name of the column of values, and the rows that have a value."""
    table = _read_table(path)
    header = ["" if fold(name) in _IGNORED_COLUMNS else name for name in table.header]
    value_column = _find_value_column(path, header, hparam_names)
    hparam_by_folded = {fold(name): name for name in hparam_names}
    rows = []
    for line in table.lines:
        is_too_long = any(line[len(header) :])
        is_too_short = len(line) <= header.index(value_column)
        if is_too_long or is_too_short:
            raise InputError(f"{path}: the row {listed(line)} does not fit the header. Correct it.")
        given = {name: text for name, text in zip(header, line, strict=False) if name and text}
        value_text = given.pop(value_column, "")
        if value_text.lower() in cells.MISSING:
            continue
        value = _parse_number(value_text, table.decimal_mark)
        if math.isnan(value):
            raise InputError(
                f'{path}: "{value_text}" in "{value_column}" is no number, or can be read two '
                "ways. Write it plainly, as 1468 or 0.97."
            )
        conditions = [
            _Condition(hparam_by_folded[fold(name)], text, _parse_number(text, table.decimal_mark))
            for name, text in given.items()
        ]
        rows.append(_Row(conditions, value))
    return value_column, rows


def _find_value_column(path: Path, header: Sequence[str], hparam_names: Sequence[str]) -> str:
    """Returns the one column that is not named for a hyperparameter."""
    folded_names = {fold(name) for name in hparam_names}
    others = [name for name in header if name and fold(name) not in folded_names]
    if len(others) == 1:
        return others[0]
    hints = (did_you_mean(name, hparam_names) for name in others)
    first_hint = next((hint for hint in hints if hint), "")
    raise InputError(
        f"{path} needs columns named as hyperparameters, and one other for the values. "
        f"It has {len(others)} others: {listed(others) or 'add one'}.{first_hint}"
    )


def _read_table(path: Path) -> _TextTable:
    with streams.reading(path, "a table", csv.Error), path.open("rb") as file:
        content = file.read(_MAX_BYTES + 1)
        if len(content) > _MAX_BYTES:
            raise InputError(f"{path} is over {_MAX_KIB} KiB, the limit. Use a part.")
        form = dialect.sniff(path, content, set())
        if form is None or form.header is None:
            raise InputError(f"{path} has no header. Name its columns in the first row.")
        body = io.StringIO(content[form.start :].decode(), newline="")
        reader = csv.reader(body, delimiter=form.separator)
        lines = [[text.strip() for text in line] for line in reader]
    names = [fold(name) for name in form.header if name]
    if len(set(names)) < len(names):
        raise InputError(f"{path} has two columns with one name. Rename or remove one.")
    return _TextTable(form.header, [line for line in lines if any(line)], form.mark)


def _parse_number(text: str, decimal_mark: str | None) -> float:
    """Returns the number or percentage that the text holds, or else NaN."""
    digits = text.removesuffix("%").strip()
    try:
        value = float(cells.numbers(pa.array([digits]), decimal_mark, None)[0])
    except cells.BadCell:
        return math.nan
    return value / 100 if text.endswith("%") else value
