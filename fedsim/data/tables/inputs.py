"""A table's input columns, of numbers and categories."""

import collections

import numpy as np

from fedsim.base.errors import InputError
from fedsim.data import limits
from fedsim.data.names import listed
from fedsim.data.reader_interface import Build
from fedsim.data.store.precision import Rounding
from fedsim.data.tables import cells
from fedsim.data.tables.categories import Categories, note_guesses
from fedsim.data.tables.chunks import Cursor
from fedsim.data.tables.decimal_marks import ParseNumbers
from fedsim.data.tables.roles import Roles
from fedsim.data.tables.spool import Spool

# Merging is not expected to join more spellings than this into one category, on average.
_MAX_SPELLINGS_PER_CATEGORY = 10
# Above this many categories, a column that is mostly distinct values is taken to hold ids or text.
_ALWAYS_ALLOWED_CATEGORIES = 50
_FIX = " Correct it, or put the column in --categorical_columns or --ignore_columns."


class Inputs:
    """Converts the inputs to a matrix, in which a category is its index and a gap is NaN."""

    def __init__(self, roles: Roles, build: Build, spool: Spool):
        self._names = roles.inputs
        self._build = build
        self._spool = spool
        self._categories = {
            name: Categories(name, build) for name in self._names if name in roles.categorical
        }
        # By the index of a categorical column: for each code, its category's index or NaN.
        self._category_of_code: dict[int, np.ndarray] = {}
        self._rounding = Rounding(len(self._names))
        self._dtype: type[np.floating] = np.float32
        self._missing_counts: collections.Counter[str] = collections.Counter()

    def add(self, cursor: Cursor, parse_numbers: ParseNumbers) -> range:
        """Converts a chunk's cells, and returns their place in the spool."""
        chunk = cursor.chunk
        by_column = np.empty((len(self._names), chunk.rows))
        for index, name in enumerate(self._names):
            with cursor.reading(name, _FIX) as column:
                if name in self._categories:
                    values = self._categories[name].add(column, typed=chunk.typed)
                else:
                    values = parse_numbers(name, column)
                    cells.check_digits(column, values)
                by_column[index] = values
        # A column of ids or of text is refused early, before its spellings fill the memory.
        for name, categories in self._categories.items():
            if len(categories.codes) > _MAX_SPELLINGS_PER_CATEGORY * limits.MAX_CATEGORIES:
                raise self._too_many_categories(name, f"over {limits.MAX_CATEGORIES:,} values")
        if chunk.source.split == "train":
            self._rounding.add(by_column.T)
        return self._spool.put(by_column.tobytes())

    def settle(self, num_rows: int) -> None:
        """Fixes each column's categories and the matrix's type, once all chunks are added."""
        columns: dict[str, list[str] | None] = dict.fromkeys(self._names)
        for index, name in enumerate(self._names):
            if name in self._categories:
                columns[name] = self._settle_categories(index, name, num_rows)
        note_guesses(self._categories.values(), self._build)
        self._build.traits["columns"] = columns
        need_float64 = [self._names[index] for index in np.flatnonzero(self._rounding.matters())]
        if need_float64:
            self._dtype = np.float64
            self._build.notes.append(
                f"Columns whose differences float32 would round away: {listed(need_float64)}. They "
                "are kept exact for --scaling=standard; --scaling=none rounds them."
            )

    def take(self, place: range, rows: np.ndarray) -> np.ndarray:
        """Returns some rows of the chunk that `add` put at `place`."""
        by_column = np.frombuffer(self._spool.get(place)).reshape(len(self._names), -1)
        x = by_column.astype(self._dtype).T[rows]
        for index, category_of_code in self._category_of_code.items():
            x[:, index] = category_of_code[x[:, index].astype(int)]
        missing_counts = np.isnan(x).sum(axis=0)
        for index in np.flatnonzero(missing_counts).tolist():
            self._missing_counts[self._names[index]] += missing_counts[index]
        return x

    def note_missing_values(self) -> None:
        """Notes how many values were missing from the rows that were taken."""
        numeric = [name for name in self._names if name not in self._categories]
        self._note_missing("Missing numbers, filled with their column's training mean", numeric)
        self._note_missing("Missing categories, encoded as all zeros", list(self._categories))

    def _note_missing(self, title: str, names: list[str]) -> None:
        missing = self._missing_counts
        counts = [f'{missing[name]:,} in "{name[:28]}"' for name in names if missing[name]]
        if counts:
            self._build.notes.append(f"{title}: {listed(counts)}.")

    def _settle_categories(self, index: int, name: str, num_rows: int) -> list[str]:
        categories, index_of_code = self._categories[name].settle()
        if len(categories) > limits.MAX_CATEGORIES:
            raise self._too_many_categories(name, f"over {limits.MAX_CATEGORIES:,} values")
        if len(categories) > max(_ALWAYS_ALLOWED_CATEGORIES, num_rows / 2):
            raise self._too_many_categories(name, f"{len(categories)} values in {num_rows} rows")
        self._category_of_code[index] = np.where(index_of_code < 0, np.nan, index_of_code)
        return categories

    def _too_many_categories(self, name: str, how_many: str) -> InputError:
        message = (
            f'The column "{name}" has {how_many}, too many for categories. Put it in '
            "--ignore_columns, or in --client_column if it names clients."
        )
        if self._build.config.label_column:
            message += " To classify its text, set --text_column."
        else:
            message += (
                " To learn its text, set --text_column, and to classify it, --label_column too."
            )
        return InputError(message)
