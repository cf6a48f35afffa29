"""Whether the first row of a text table names its columns."""

import itertools
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from fedsim.data import names
from fedsim.data.tables import cells

_FEW_ROWS = 6  # Fewer cannot show that a column repeats its values.
_MANY_COLUMNS = 5  # So many numbers do not count up by chance.
_PLAIN = re.compile(r"-?\d{1,15}(\.\d+)?")


class Hints(NamedTuple):
    """What the flags say of the first row."""

    header: bool | None = None
    named: frozenset[str] = frozenset()  # The columns that they name, folded.
    numbered: bool = False  # Whether they name or number the columns, as for a table without one.


def is_header(first: list[str], below: list[list[str]], hints: Hints) -> bool:
    if hints.header is not None:
        return hints.header
    if hints.named.intersection(map(names.fold, first)):
        return True
    columns = [
        _Column(cell, [row[index] for row in below if index < len(row)])
        for index, cell in enumerate(first)
    ]
    numbers = [column for column in columns if is_number(column.first)]
    if len({column.first for column in numbers}) < len(numbers):
        return False  # Names do not repeat: this is data, perhaps with a bad cell.
    if any(column.is_plainly_named for column in columns):
        return True
    return _are_numbers_names(columns, numbers) if numbers else _are_words_names(columns, hints)


def is_number(cell: str) -> bool:
    return re.match(cells.NUMBER, cell[:100]) is not None


class _Column(NamedTuple):
    first: str
    below: list[str]

    @property
    def is_word(self) -> bool:
        return not is_number(self.first) and self.first.lower() not in cells.MISSING

    @property
    def is_plainly_named(self) -> bool:
        """A word stands above numbers, or it is one such as `label` and no value."""
        if not self.is_word:
            return False
        if sum(map(is_number, self.below)) > len(self.below) / 2:
            return True
        is_role = names.default_label([self.first]) or names.default_client([self.first])
        # y may be a vote. Files that were joined have their header again, but not often.
        is_value = len(self.first) == 1 or self.below.count(self.first) > len(self.below) / 10
        return bool(is_role) and not is_value

    @property
    def repeats(self) -> bool:
        return len(self.below) >= _FEW_ROWS and len(set(self.below)) <= len(self.below) / 2

    @property
    def recurs(self) -> bool:
        return bool(self.first) and self.first in self.below

    @property
    def has_few_values(self) -> bool:
        return len(set(self.below)) <= len(self.below) / 10

    @property
    def values(self) -> list[float]:
        return [float(cell) for cell in self.below if _PLAIN.fullmatch(cell)]

    @property
    def continues(self) -> bool:
        """Whether the rows below go on from the first in even steps, as a counter's do."""
        values = [float(self.first), *self.values[:2]]
        return len(values) == 3 and math.isclose(values[1] - values[0], values[2] - values[1])

    @property
    def stands_apart(self) -> bool:
        """Whether the first number is further from those below than they are from each other."""
        if len(values := self.values) < _FEW_ROWS:
            return False
        spread = max(values) - min(values)
        return not min(values) - spread <= float(self.first) <= max(values) + spread


def _are_words_names(columns: Sequence[_Column], hints: Hints) -> bool:
    repeating = [column for column in columns if column.repeats]
    if repeating and not any(column.recurs for column in repeating):
        return True
    if hints.numbered:
        return False
    return not repeating or sum(column.recurs for column in repeating) <= len(repeating) / 2


def _are_numbers_names(columns: Sequence[_Column], numbers: Sequence[_Column]) -> bool:
    """Whether these are names such as pandas' 0, 1, 2, or years, or wavelengths."""
    if len(numbers) < 2 or not all(_PLAIN.fullmatch(column.first) for column in numbers):
        return False
    values = [float(column.first) for column in numbers]
    steps = [after - before for before, after in itertools.pairwise(values)]
    is_rising = min(steps) > 0
    if not (is_rising or max(steps) < 0) or all(column.continues for column in numbers):
        return False
    counts_up = all(column.first.isdigit() for column in numbers) and set(steps) == {1}
    is_default = counts_up and values[0] in (0, 1)
    if is_default and (len(numbers) >= _MANY_COLUMNS or not columns[0].first):
        return True
    stand_apart = all(column.stands_apart for column in numbers)
    words = [column for column in columns if column.is_word and column.repeats]
    if words:
        is_regular = len(steps) > 1 and math.isclose(min(steps), max(steps))
        return (is_default or is_regular or stand_apart) and not any(c.recurs for c in words)
    if not counts_up or len(numbers[0].below) < _FEW_ROWS:
        return stand_apart and len(numbers) >= _MANY_COLUMNS
    fractions = [re.search(r"[.,]\d", cell) for column in numbers for cell in column.below]
    if sum(map(bool, fractions)) > len(fractions) * 0.7:
        return True
    # A column of a few labels would have the first row's again.
    return len(numbers) > 2 and any(c.has_few_values and not c.recurs for c in numbers)
