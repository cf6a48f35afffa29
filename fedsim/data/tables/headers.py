"""Whether the first row of a text table names its columns."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from fedsim.data.readers import names
from fedsim.data.tables import cells

_FEW_ROWS = 6  # Fewer cannot show that a column repeats its values.
_MANY_COLUMNS = 5  # So many numbers do not count up by chance.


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
    return _are_numbered(columns, numbers) if numbers else _are_words_names(columns, hints)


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


def _are_words_names(columns: Sequence[_Column], hints: Hints) -> bool:
    repeating = [column for column in columns if column.repeats]
    if repeating and not any(column.recurs for column in repeating):
        return True
    if hints.numbered:
        return False
    return not repeating or sum(column.recurs for column in repeating) <= len(repeating) / 2


def _are_numbered(columns: Sequence[_Column], numbers: Sequence[_Column]) -> bool:
    """Whether these are names such as pandas gives by default: 0, 1, 2 and so on."""
    written = [column.first for column in numbers]
    counts = ([str(start + index) for index in range(len(written))] for start in (0, 1))
    if written not in counts or len(written) < 2:
        return False
    if len(written) >= _MANY_COLUMNS or not columns[0].first:
        return True
    words = [column for column in columns if column.is_word and column.repeats]
    if words:
        return not any(column.recurs for column in words)
    fractions = [re.search(r"[.,]\d", cell) for column in numbers for cell in column.below]
    return len(numbers[0].below) >= _FEW_ROWS and sum(map(bool, fractions)) > len(fractions) * 0.7
