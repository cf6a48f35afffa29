"""A table's columns of numbers and categories. A category is a code, and a missing value NaN."""

import collections
from collections.abc import Callable
from typing import Any

import numpy as np

from fedsim.base.errors import InputError
from fedsim.data import limits
from fedsim.data.names import listed
from fedsim.data.reader_interface import Build
from fedsim.data.store.precision import Rounding
from fedsim.data.tables import cells
from fedsim.data.tables.chunks import Cursor
from fedsim.data.tables.roles import Roles
from fedsim.data.tables.spool import Spool
from fedsim.data.tables.words import Words, note

_SPELLINGS = 10  # Of one category on average, beyond which the limit is surely passed.
_FIX = " Correct it, or put the column in --categorical_columns or --ignore_columns."


class Inputs:
    def __init__(self, roles: Roles, build: Build, spool: Spool):
        self._names = roles.inputs
        self._build = build
        self._spool = spool
        self._words = {
            name: Words(name, build) for name in self._names if name in roles.categorical
        }
        self._places: dict[int, np.ndarray] = {}  # For a column of categories, each code's place.
        self._rounding = Rounding(len(self._names))
        self._dtype: Any = np.float32
        self._gaps: collections.Counter[str] = collections.Counter()

    def add(self, cursor: Cursor, numbers: Callable[[str, Any], np.ndarray]) -> range:
        """Converts a chunk's cells, and returns where they wait."""

        def convert(name: str, column: Any) -> np.ndarray:
            if name in self._words:
                return self._words[name].add(column, typed=cursor.chunk.typed)
            values = numbers(name, column)
            cells.check_digits(column, values)
            return values

        x = np.empty((len(self._names), cursor.chunk.rows))
        for index, name in enumerate(self._names):
            with cursor.reading(name, _FIX) as column:
                x[index] = convert(name, column)
        for name, words in self._words.items():
            if len(words.codes) > _SPELLINGS * limits.MAX_CATEGORIES:
                raise self._too_many(name, f"over {limits.MAX_CATEGORIES:,} values")
        if cursor.chunk.source.split == "train":
            self._rounding.add(x.T)
        return self._spool.put(x.tobytes())

    def settle(self, rows: int) -> None:
        columns: dict[str, list[str] | None] = dict.fromkeys(self._names)
        for index, name in enumerate(self._names):
            if name not in self._words:
                continue
            words, places = self._words[name].settle()
            if len(words) > limits.MAX_CATEGORIES:
                raise self._too_many(name, f"over {limits.MAX_CATEGORIES:,} values")
            if len(words) > max(50, rows / 2):
                raise self._too_many(name, f"{len(words)} values in {rows} rows")
            columns[name] = words
            self._places[index] = np.where(places < 0, np.nan, places)
        note(self._words.values(), self._build)
        self._build.traits["columns"] = columns
        if fine := [self._names[index] for index in np.flatnonzero(self._rounding.matters())]:
            self._dtype = np.float64
            self._build.notes.append(
                f"Columns whose differences float32 would round away: {listed(fine)}. They are "
                "kept exact for --scaling=standard; --scaling=none rounds them."
            )

    def take(self, place: range, rows: np.ndarray) -> np.ndarray:
        """Returns these rows of the chunk that waits at `place`."""
        waiting = np.frombuffer(self._spool.get(place)).reshape(len(self._names), -1)
        x = waiting.astype(self._dtype).T[rows]
        for index, places in self._places.items():
            x[:, index] = places[x[:, index].astype(int)]
        gaps = np.isnan(x).sum(axis=0)
        self._gaps.update({self._names[index]: gaps[index] for index in np.flatnonzero(gaps)})
        return x

    def note_gaps(self) -> None:
        for is_category, title in (
            (False, "Missing numbers, filled with their column's training mean"),
            (True, "Missing categories, encoded as all zeros"),
        ):
            names = [name for name in self._names if (name in self._words) == is_category]
            if counts := [f'{self._gaps[n]:,} in "{n[:28]}"' for n in names if self._gaps[n]]:
                self._build.notes.append(f"{title}: {listed(counts)}.")

    def _too_many(self, name: str, values: str) -> InputError:
        # With --label_column, --text_column is refused.
        text = "" if self._build.config.label_column else " To learn its text, set --text_column."
        return InputError(
            f'The column "{name}" has {values}, too many for categories. Put it in '
            f"--ignore_columns, or in --client_column if it names clients.{text}"
        )
