"""Decides whether the first row of a text table names its columns."""

import itertools
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from fedsim.data import names
from fedsim.data.tables import cells

_MIN_ROWS = 6  # Fewer rows cannot show what is usual in a column.
_MANY_COLUMNS = 5  # So many numbers do not count up by chance.
_MOSTLY_FRACTIONS = 0.7  # Above this share of fractions, a row of whole numbers stands out.
_MAX_NUMBER_CHARACTERS = 100
_PLAIN_NUMBER = re.compile(r"-?\d{1,15}(\.\d+)?")
_FRACTION = re.compile(r"[.,]\d")


class Hints(NamedTuple):
    """What the flags say of the first row."""

    header: bool | None = None  # The value of --header, if it was given.
    named: frozenset[str] = frozenset()  # The columns that the flags name, folded.
    # Whether the flags give the columns names or refer to them by number, as for a table without
    # a header.
    numbered: bool = False


def is_header(first: list[str], below: list[list[str]], hints: Hints) -> bool:
    """Returns whether the row `first` is a header, judging by the flags and the rows below it."""
    if hints.header is not None:
        return hints.header
    if hints.named.intersection(map(names.fold, first)):
        return True
    columns = [
        _Column(cell, [row[index] for row in below if index < len(row)])
        for index, cell in enumerate(first)
    ]
    numeric = [column for column in columns if is_number(column.first)]
    if len({column.first for column in numeric}) < len(numeric):
        return False  # Names do not repeat, so this is data, perhaps with a bad cell.
    if any(column.is_clearly_named for column in columns):
        return True
    if numeric:
        return _numbers_are_names(columns, numeric)
    return _words_are_names(columns, hints)


def is_number(cell: str) -> bool:
    """Returns whether a cell looks like a number, in any locale and with any currency sign."""
    return re.match(cells.NUMBER, cell[:_MAX_NUMBER_CHARACTERS]) is not None


class _Column(NamedTuple):
    """A cell of the first row, and the cells below it."""

    first: str
    below: list[str]

    @property
    def starts_with_word(self) -> bool:
        return not is_number(self.first) and self.first.lower() not in cells.MISSING

    @property
    def is_clearly_named(self) -> bool:
        """Whether the first cell is a word above numbers, or a usual name such as `label`."""
        if not self.starts_with_word:
            return False
        if sum(map(is_number, self.below)) > len(self.below) / 2:
            return True
        is_usual_name = names.default_label([self.first]) or names.default_client([self.first])
        # The letter y may be a vote. Files that were joined have their header again, but seldom.
        is_value = len(self.first) == 1 or self.below.count(self.first) > len(self.below) / 10
        return bool(is_usual_name) and not is_value

    @property
    def repeats_values(self) -> bool:
        return len(self.below) >= _MIN_ROWS and len(set(self.below)) <= len(self.below) / 2

    @property
    def has_few_values(self) -> bool:
        return len(set(self.below)) <= len(self.below) / 10

    @property
    def first_recurs(self) -> bool:
        """Whether the first cell occurs again below, as a value would and a name would not."""
        return bool(self.first) and self.first in self.below

    @property
    def numbers_below(self) -> list[float]:
        return [float(cell) for cell in self.below if _PLAIN_NUMBER.fullmatch(cell)]

    @property
    def is_counter(self) -> bool:
        """Whether the next two numbers go on from the first in even steps."""
        match self.numbers_below:
            case [second, third, *_]:
                return math.isclose(second - float(self.first), third - second)
        return False

    @property
    def first_is_outlier(self) -> bool:
        """Whether the first number is further from those below than they are from each other."""
        values = self.numbers_below
        if len(values) < _MIN_ROWS:
            return False
        spread = max(values) - min(values)
        return not min(values) - spread <= float(self.first) <= max(values) + spread


def _words_are_names(columns: Sequence[_Column], hints: Hints) -> bool:
    """Judges a first row without numbers, by whether its words recur in columns of categories."""
    categorical = [column for column in columns if column.repeats_values]
    recurring = sum(column.first_recurs for column in categorical)
    if categorical and recurring == 0:
        return True
    if hints.numbered:
        return False
    return recurring <= len(categorical) / 2


def _numbers_are_names(columns: Sequence[_Column], numeric: Sequence[_Column]) -> bool:
    """Judges whether a first row's numbers are names, such as pandas' 0, 1, 2, or years.

    `numeric` are those of the `columns` that start with a number.
    """
    if len(numeric) < 2 or not all(_PLAIN_NUMBER.fullmatch(column.first) for column in numeric):
        return False
    values = [float(column.first) for column in numeric]
    steps = [after - before for before, after in itertools.pairwise(values)]
    is_monotonic = min(steps) > 0 or max(steps) < 0
    if not is_monotonic or all(column.is_counter for column in numeric):
        return False

    counts_up = all(column.first.isdigit() for column in numeric) and set(steps) == {1}
    is_default_numbering = counts_up and values[0] in (0, 1)
    has_many_columns = len(numeric) >= _MANY_COLUMNS
    has_nameless_index = not columns[0].first
    if is_default_numbering and (has_many_columns or has_nameless_index):
        return True

    are_outliers = all(column.first_is_outlier for column in numeric)
    categorical = [
        column for column in columns if column.starts_with_word and column.repeats_values
    ]
    if categorical:
        if any(column.first_recurs for column in categorical):
            return False
        is_evenly_spaced = len(steps) > 1 and math.isclose(min(steps), max(steps))
        return is_default_numbering or is_evenly_spaced or are_outliers
    if counts_up and len(numeric[0].below) >= _MIN_ROWS:
        return _whole_numbers_stand_out(numeric)
    return are_outliers and has_many_columns


def _whole_numbers_stand_out(numeric: Sequence[_Column]) -> bool:
    """Returns whether a first row of consecutive whole numbers is unlike the rows below it."""
    is_fraction = [bool(_FRACTION.search(cell)) for column in numeric for cell in column.below]
    if sum(is_fraction) > len(is_fraction) * _MOSTLY_FRACTIONS:
        return True
    # If the first row were data, a column of a few labels would have that row's label again.
    lacks_own_label = any(column.has_few_values and not column.first_recurs for column in numeric)
    return len(numeric) > 2 and lacks_own_label
