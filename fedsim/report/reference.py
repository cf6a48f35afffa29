"""Published figures, from a small table with a column for each axis and one of values."""

import csv
import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from fedsim.base.errors import InputError, did_you_mean
from fedsim.data.files import streams
from fedsim.data.names import fold, listed
from fedsim.data.tables import cells, dialect
from fedsim.report import selection
from fedsim.report.settings import Setting
from fedsim.report.study import Study

_MOST_BYTES = 64 << 10
_REMARKS = ("source", "note", "notes", "comment", "comments")


class _Row(NamedTuple):
    conditions: dict[str, tuple[str, float]]  # As text and as a number.
    value: float


class Reference(NamedTuple):
    heading: str
    values: dict[Setting, float]
    unmatched: int


def load(path: Path, study: Study) -> Reference:
    heading, rows = _read(path, selection.known_names(study.runs))
    too_high = [row.value for row in rows if row.value > 1]
    if too_high and study.metric.percent and not study.race:
        raise InputError(f"{path}: write {too_high[0]:g} as a fraction, or with a % sign.")
    values: dict[Setting, float] = {}
    used: set[int] = set()
    for setting in study.settings:
        hparams = selection.hparams_of(setting.runs[0])
        if study.race:  # A count of rounds holds for the target reported, not where runs stopped.
            hparams["target_accuracy"] = study.race.value
        found = {index: row.value for index, row in enumerate(rows) if _holds(row, hparams)}
        if len(set(found.values())) > 1:
            raise InputError(
                f"{path} has different values for {study.labels.of(setting)}: "
                f"{listed([f'{value:g}' for value in found.values()])}. Remove a row, or add a "
                "column that tells them apart."
            )
        if found:
            values[setting] = next(iter(found.values()))
        used |= found.keys()
    return Reference(heading, values, len(rows) - len(used))


def _holds(row: _Row, hparams: dict[str, Any]) -> bool:
    return all(
        name in hparams and any(selection.is_same(name, hparams[name], form) for form in forms)
        for name, forms in row.conditions.items()
    )


def _read(path: Path, known: Sequence[str]) -> tuple[str, list[_Row]]:
    header, lines, mark = _table(path)
    by_folded = {fold(name): name for name in known}
    header = ["" if fold(name) in _REMARKS else name for name in header]
    others = [name for name in header if name and fold(name) not in by_folded]
    if len(others) != 1:
        raise InputError(
            f"{path} needs columns named as hyperparameters, and one other for the values. "
            f"It has {len(others)} others: {listed(others) or 'add one'}."
            + next(filter(None, (did_you_mean(name, known) for name in others)), "")
        )
    rows = []
    for line in lines:
        given = {name: text for name, text in zip(header, line, strict=False) if name and text}
        if any(line[len(header) :]) or len(line) < header.index(others[0]) + 1:
            raise InputError(f"{path}: the row {listed(line)} does not fit the header. Correct it.")
        if (text := given.pop(others[0], "")).lower() in cells.MISSING:
            continue
        if math.isnan(value := _number(text, mark)):
            raise InputError(
                f'{path}: "{text}" in "{others[0]}" is no number, or can be read two ways. '
                "Write it plainly, as 1468 or 0.97."
            )
        conditions = {by_folded[fold(n)]: (t, _number(t, mark)) for n, t in given.items()}
        rows.append(_Row(conditions, value))
    return others[0], rows


def _table(path: Path) -> tuple[list[str], list[list[str]], str | None]:
    with streams.reading(path, "a table", csv.Error), path.open("rb") as file:
        if len(content := file.read(_MOST_BYTES + 1)) > _MOST_BYTES:
            raise InputError(f"{path} is over {_MOST_BYTES >> 10} KiB, the limit. Use a part.")
        form = dialect.sniff(path, content, set())
        if form is None or form.header is None:
            raise InputError(f"{path} has no header. Name its columns in the first row.")
        text = io.StringIO(content[form.start :].decode(), newline="")
        lines = [[c.strip() for c in line] for line in csv.reader(text, delimiter=form.separator)]
    names = [fold(name) for name in form.header if name]
    if len(set(names)) < len(names):
        raise InputError(f"{path} has two columns with one name. Rename or remove one.")
    return form.header, list(filter(any, lines)), form.mark


def _number(text: str, mark: str | None) -> float:
    try:
        value = cells.numbers(pa.array([text.removesuffix("%").strip()]), mark, None)[0]
    except cells.BadCell:
        return math.nan
    return float(value) / (100 if text.endswith("%") else 1)
