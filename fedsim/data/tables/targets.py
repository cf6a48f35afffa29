"""A table's label column, which the whole of it shows to be class names, codes or measurements."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fedsim.data import limits
from fedsim.data.names import quoted
from fedsim.data.reader_interface import Build
from fedsim.data.store import labels
from fedsim.data.tables import cells
from fedsim.data.tables.words import Words, note

_CLASS_NUMBERS = ("label_id", "class_id")


class Labels(NamedTuple):
    y: Any  # Of every row: an array of numbers, or an Arrow array of class names.
    present: np.ndarray


class Target:
    def __init__(self, name: str, is_number: bool, build: Build):
        self._name = name
        self._build = build
        self._label_type = build.config.label_type
        self._words = Words(name, build, is_label=True)
        self._codes: list[np.ndarray] = []
        self._numbers: list[np.ndarray] = []
        self._is_number = is_number
        self._may_be_classes = not (is_number and self._label_type == "number")

    def add(self, column: Any, numbers: Callable[[Any], np.ndarray], *, typed: bool) -> None:
        if self._is_number:
            self._add_numbers(column, numbers)
        if self._may_be_classes:
            self._codes.append(self._words.add(column, typed=typed))

    def _add_numbers(self, column: Any, numbers: Callable[[Any], np.ndarray]) -> None:
        try:
            values = numbers(column)
        except cells.BadCell:
            if self._label_type != "class":
                raise
            self._is_number = False
            return
        self._numbers.append(values)
        is_measured = (values % 1 > 0).any() or len(self._words.codes) > 2 * limits.MAX_CLASSES
        if is_measured and self._label_type != "class":
            self._may_be_classes = False
        if not self._may_be_classes:
            cells.check_digits(column, values)

    def settle(self) -> Labels:
        if not self._is_number:
            return self._names()
        y = np.concatenate(self._numbers)
        present = ~np.isnan(y)
        if not (self._may_be_classes and present.any()):
            return Labels(y, present)
        if self._name in _CLASS_NUMBERS and not self._label_type:
            return Labels(np.nan_to_num(y).astype(np.int64), present)
        if not labels.are_classes(y[present], self._label_type):
            return Labels(y, present)
        # What each spelling was read as. Two files may read one two ways, by their decimal marks.
        codes = np.concatenate(self._codes)
        values = np.empty(len(self._words.codes))
        values[codes] = y
        value_of = dict(zip(self._words.codes, values.tolist(), strict=True))
        gaps = [cell for cell in value_of if cell and np.isnan(value_of[cell])]
        if self._hold_a_class(gaps):
            return self._names()
        names = [self._code(cell, value) for cell, value in value_of.items()]
        rivals = _rivals(names, values)
        if not rivals or self._build.config.spellings == "merge":
            return Labels(y, present)
        self._build.notes.append(
            f'The labels in "{self._name}" are codes, so {quoted(rivals)} are different classes. '
            "--spellings=merge reads them as numbers."
        )
        return Labels(pa.array(names, pa.string()).take(codes), present)

    def _names(self) -> Labels:
        words, places = self._words.settle()
        note([self._words], self._build)
        places = places[np.concatenate(self._codes)]
        present = places >= 0
        return Labels(pa.array(words, pa.string()).take(pa.array(places, mask=~present)), present)

    def _hold_a_class(self, gaps: list[str]) -> bool:
        """Whether some of these cells, which are no numbers, are classes and not missing."""
        if not gaps or self._build.config.missing_values is not None:
            return False
        if self._words.typed:
            return True
        return self._label_type == "class" and "none" in (gap.strip().lower() for gap in gaps)

    @staticmethod
    def _code(cell: str, value: float) -> str:
        """A number as written, with the zeros and digits that reading it would lose."""
        cell = cell.strip()
        if re.fullmatch(r"-?\d+(\.\d+)?", cell) and float(cell) == value and cell[:2] != "-0":
            return re.sub(r"\.0+$", "", cell)
        return labels.name_of(value)


def _rivals(names: list[str], values: np.ndarray) -> list[str]:
    """The first two names, if any, that stand for the same number."""
    first: dict[float, str] = {}
    for name, value in zip(names, values.tolist(), strict=True):
        if not np.isnan(value) and first.setdefault(value, name) != name:
            return [first[value], name]
    return []
