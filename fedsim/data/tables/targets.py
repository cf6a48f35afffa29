"""A table's label columns. Only the whole of one shows whether it holds classes or measurements."""

import functools
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fedsim.data import limits
from fedsim.data.names import quoted
from fedsim.data.reader_interface import Build, LabelValues
from fedsim.data.store import labels
from fedsim.data.tables import cells
from fedsim.data.tables.categories import Categories, note_guesses
from fedsim.data.tables.chunks import Cursor
from fedsim.data.tables.decimal_marks import ParseNumbers
from fedsim.data.tables.roles import Roles

# A column with one of these names holds the numbers of classes, however many never occur.
_CLASS_NUMBER_COLUMNS = ("label_id", "class_id")
_MAX_SPELLINGS_PER_CLASS = 2  # On average. A column with more is taken to hold measurements.


class Labels(NamedTuple):
    """The labels of all rows of a table."""

    y: np.ndarray | pa.Array  # Numbers, or class names.
    present: np.ndarray  # Whether each row has a label.


class Targets:
    """All the label columns. A row is used only if it has a label in each."""

    def __init__(self, roles: Roles, build: Build):
        self._build = build
        self._targets = {
            name: Target(name, name in roles.numeric_labels, build) for name in roles.labels
        }
        self._y: dict[str, np.ndarray | pa.Array] = {}

    def add(self, cursor: Cursor, parse_numbers: ParseNumbers) -> None:
        """Takes the labels of the next chunk."""
        for name, target in self._targets.items():
            with cursor.reading(name, " Correct it, or set --label_type=class.") as column:
                target.add(column, functools.partial(parse_numbers, name), typed=cursor.chunk.typed)

    def settle(self) -> dict[str, np.ndarray]:
        """Returns for each column which rows have a label."""
        settled = {name: target.settle() for name, target in self._targets.items()}
        self._y = {name: labels.y for name, labels in settled.items()}
        return {name: labels.present for name, labels in settled.items()}

    def take(self, rows: np.ndarray) -> "LabelValues | dict[str, LabelValues]":
        """Returns the `y` of a batch, whose rows are counted within the whole table."""
        taken = {name: y.take(rows) for name, y in self._y.items()}
        columns = list(taken.values())
        if len(columns) == 1:
            return columns[0]
        list_name = (self._build.config.label_column or "").strip()
        is_one_list = all(name.startswith(f"{list_name}[") for name in taken)
        if is_one_list and all(isinstance(column, np.ndarray) for column in columns):
            return np.stack(columns, axis=1)
        return taken


class Target:
    """Reads the labels both as numbers and as class names, for as long as they may be either."""

    def __init__(self, name: str, is_number: bool, build: Build):
        self._name = name
        self._build = build
        self._label_type = build.config.label_type
        self._categories = Categories(name, build, is_label=True)
        self._codes: list[np.ndarray] = []  # For each chunk, what `Categories.add` returned.
        self._numbers: list[np.ndarray] = []  # For each chunk, its labels as numbers.
        self._is_number = is_number
        self._may_be_classes = not (is_number and self._label_type == "number")

    def add(
        self, column: pa.Array, parse_numbers: Callable[[pa.Array], np.ndarray], *, typed: bool
    ) -> None:
        """Takes the labels of the next chunk."""
        if self._is_number:
            self._add_numbers(column, parse_numbers)
        if self._may_be_classes:
            self._codes.append(self._categories.add(column, typed=typed))

    def settle(self) -> Labels:
        """Returns the labels as numbers, unless that would lose a class or merge two."""
        if not self._is_number:
            return self._class_names()
        y = np.concatenate(self._numbers)
        as_numbers = Labels(y, present=~np.isnan(y))
        if not self._may_be_classes or not as_numbers.present.any():
            return as_numbers
        if self._name in _CLASS_NUMBER_COLUMNS and not self._label_type:
            return as_numbers._replace(y=np.nan_to_num(y).astype(np.int64))
        if not labels.are_classes(y[as_numbers.present], self._label_type):
            return as_numbers
        return self._settle_numeric_classes(as_numbers)

    def _add_numbers(
        self, column: pa.Array, parse_numbers: Callable[[pa.Array], np.ndarray]
    ) -> None:
        try:
            values = parse_numbers(column)
        except cells.BadCell:
            if self._label_type != "class":
                raise
            self._is_number = False
            return
        self._numbers.append(values)
        has_fractions = (values % 1 > 0).any()
        has_too_many = len(self._categories.codes) > _MAX_SPELLINGS_PER_CLASS * limits.MAX_CLASSES
        if (has_fractions or has_too_many) and self._label_type != "class":
            self._may_be_classes = False
        if not self._may_be_classes:
            cells.check_digits(column, values)

    def _class_names(self) -> Labels:
        names, index_of_code = self._categories.settle()
        note_guesses([self._categories], self._build)
        if as_written := self._categories.as_written:
            self._build.details.setdefault("spellings", {})[self._name] = as_written
        indices = index_of_code[np.concatenate(self._codes)]
        present = indices >= 0
        return Labels(pa.array(names, pa.string()).take(pa.array(indices, mask=~present)), present)

    def _settle_numeric_classes(self, as_numbers: Labels) -> Labels:
        """Keeps classes as written if two are one number, as 1.1 and 1.10 are, or one is a word."""
        # What each spelling was read as. Two files may read one two ways, by their decimal marks.
        codes = np.concatenate(self._codes)
        number_of_code = np.empty(len(self._categories.codes))
        number_of_code[codes] = as_numbers.y
        number_of = dict(zip(self._categories.codes, number_of_code.tolist(), strict=True))

        read_as_missing = [cell for cell, number in number_of.items() if cell and np.isnan(number)]
        if self._any_is_a_class(read_as_missing):
            return self._class_names()
        names = [_name_as_written(cell, number) for cell, number in number_of.items()]
        pair = _names_of_one_number(names, number_of_code)
        if not pair or self._build.config.spellings == "merge":
            return as_numbers
        self._build.notes.append(
            f'The labels in "{self._name}" are codes, so {quoted(pair)} are different classes. '
            "--spellings=merge reads them as numbers."
        )
        return as_numbers._replace(y=pa.array(names, pa.string()).take(codes))

    def _any_is_a_class(self, read_as_missing: list[str]) -> bool:
        """Returns whether one of these cells, such as "none", is a class and not missing."""
        if not read_as_missing or self._build.config.missing_values is not None:
            return False
        if self._categories.typed:
            return True
        has_none = any(cell.strip().lower() == "none" for cell in read_as_missing)
        return has_none and self._label_type == "class"


def _name_as_written(cell: str, number: float) -> str:
    """Returns a class's name, with the zeros and digits that reading it as a number would lose."""
    cell = cell.strip()
    is_plain = re.fullmatch(r"-?\d+(\.\d+)?", cell) and not cell.startswith("-0")
    if is_plain and float(cell) == number:
        return re.sub(r"\.0+$", "", cell)
    return labels.name_of(number)


def _names_of_one_number(names: list[str], numbers: np.ndarray) -> list[str]:
    """Returns the first two names that stand for the same number, or none if no two do."""
    first_name_of: dict[float, str] = {}
    for name, number in zip(names, numbers.tolist(), strict=True):
        if np.isnan(number):
            continue
        first_name = first_name_of.setdefault(number, name)
        if first_name != name:
            return [first_name, name]
    return []
