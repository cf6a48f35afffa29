"""Finds out whether a text table's decimal mark is the point or the comma, from its numbers."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedsim.base.errors import InputError
from fedsim.data.reader_interface import Build, Input
from fedsim.data.tables import cells
from fedsim.data.tables.chunks import Chunk

_FIRST_ROWS = 100  # These usually tell, which spares a search of the rest.
_INTEGER_UNDER_1000 = r"^\s*[-+]?[1-9]\d{0,2}\s*$"

ParseNumbers = Callable[[str, pa.Array], np.ndarray]  # From a column's name and cells to numbers.


@dataclasses.dataclass
class _AmbiguousPoints:
    """What is known of one column's numbers such as 1.250, whose point may mark thousands."""

    examples: dict[Input, str] = dataclasses.field(default_factory=dict)  # One for each file.
    count: int = 0
    count_ending_in_zero: int = 0
    has_small_integers: bool = False  # Whether whole numbers under a thousand stand beside them.
    has_semicolons: bool = False  # Whether their file is separated by semicolons.

    @property
    def likely_mark_thousands(self) -> bool:
        # A program that writes 950 for 950.000 would not write 1.250 for 1.25.
        if self.has_small_integers:
            return self.has_semicolons or self.count_ending_in_zero > 0
        return self.has_semicolons and self.count_ending_in_zero == self.count


class _Doubt(NamedTuple):
    """A number that was read with a decimal point, although nothing proves that mark."""

    column_name: str
    source: Input
    cell: str


class DecimalMarks:
    """Remembers each file's decimal mark, and the numbers that were read before it was known."""

    def __init__(self, build: Build, earlier: Sequence[str] = ()):
        """`earlier` holds the marks of files that were read before, as `found` gave them."""
        self._build = build
        self._earlier = earlier
        self._mark_by_file: dict[Input, str] = {}
        self._points_by_column: dict[str, _AmbiguousPoints] = {}

    @property
    def found(self) -> list[str]:
        """The marks that the files have shown."""
        return sorted(set(self._mark_by_file.values()))

    def parser(self, chunk: Chunk, numeric_columns: list[pa.Array]) -> ParseNumbers:
        """Returns a function from the name and the cells of one of these columns to its numbers."""
        config = self._build.config
        mark = self._detect(chunk, numeric_columns) if numeric_columns else None

        def parse_numbers(name: str, column: pa.Array) -> np.ndarray:
            if mark is None:
                self._record_ambiguous_points(name, column, chunk)
            return cells.numbers(column, mark, config.decimal_mark, config.missing_values)

        return parse_numbers

    def _detect(self, chunk: Chunk, numeric_columns: list[pa.Array]) -> str | None:
        """Returns "point" or "comma" for a chunk, or None if nothing in its file has told yet."""
        if self._build.config.decimal_mark:
            return self._build.config.decimal_mark
        if chunk.typed:
            return chunk.mark
        if chunk.source in self._mark_by_file:
            return self._mark_by_file[chunk.source]
        mark = _mark_of(numeric_columns, chunk.separator)
        if mark is None:
            return None
        if mark == "comma" and "comma" not in self._mark_by_file.values():
            file_name = chunk.source.path.name
            self._build.notes.append(f"In {file_name}, the comma is the decimal mark.")
        self._mark_by_file[chunk.source] = mark
        return mark

    def _record_ambiguous_points(self, name: str, column: pa.Array, chunk: Chunk) -> None:
        """Keeps what `settle` needs of a column that is read although `_detect` found no mark."""
        if chunk.typed:
            return
        points = self._points_by_column.setdefault(name, _AmbiguousPoints())
        if not points.has_small_integers:
            points.has_small_integers = cells.any_match(column, _INTEGER_UNDER_1000)
        if not pc.any(pc.match_substring(column, ".")).as_py():
            return
        text = cells.trimmed(column)
        ambiguous = cells.matching(text, cells.AMBIGUOUS["point"])
        if len(ambiguous) == 0 or cells.proven_marks(text):
            return
        ending_in_zero = cells.matching(ambiguous, "0$")
        example = ending_in_zero[0] if len(ending_in_zero) else ambiguous[0]
        points.examples.setdefault(chunk.source, example.as_py())
        points.count += len(ambiguous)
        points.count_ending_in_zero += len(ending_in_zero)
        points.has_semicolons |= chunk.separator == ";"

    def settle(self) -> None:
        """Refuses a point that was read as decimal but is as likely to mark thousands."""
        marks = {*self._mark_by_file.values(), *self._earlier}
        if marks == {"point"}:  # The files that tell speak for those that do not.
            return
        doubts = [
            _Doubt(name, source, cell)
            for name, points in self._points_by_column.items()
            for source, cell in points.examples.items()
            if self._mark_by_file.get(source) != "point"
        ]
        for doubt in doubts:
            if "comma" in marks or self._points_by_column[doubt.column_name].likely_mark_thousands:
                raise InputError(
                    f'{doubt.source.path}, "{doubt.column_name}": {doubt.cell} can be read two '
                    "ways; set --decimal_mark to point or comma."
                )
        if doubts:
            doubt = doubts[0]
            self._build.notes.append(
                f'In "{doubt.column_name}", {doubt.cell} is read with a decimal point. If the '
                "point marks thousands, set --decimal_mark=comma."
            )


def _mark_of(columns: list[pa.Array], separator: str | None) -> str | None:
    """Returns the decimal mark that these numeric columns show, if they show just one."""
    first_cells = pa.chunked_array([column[:_FIRST_ROWS] for column in columns], pa.string())
    text = cells.trimmed(first_cells.combine_chunks())
    proven = cells.proven_marks(text)
    if not proven:
        all_cells = pa.chunked_array(columns, pa.string()).combine_chunks()
        has_mark = pc.or_(pc.match_substring(all_cells, "."), pc.match_substring(all_cells, ","))
        text = cells.trimmed(all_cells.filter(has_mark))
        proven = cells.proven_marks(text)
    if len(proven) == 1:
        return proven[0]
    # A sheet is saved with semicolons because its commas are taken.
    if not proven and separator == ";" and cells.any_match(text, cells.AMBIGUOUS["comma"]):
        return "comma"
    return None
