"""Which of the point and the comma is a file's decimal mark, by its columns of numbers alone."""

import dataclasses
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fedsim.base.errors import InputError
from fedsim.data.reader_interface import Build, Input
from fedsim.data.tables import cells
from fedsim.data.tables.chunks import Chunk

_FIRST_ROWS = 100  # These usually tell, which spares a search of the rest.


class Marks:
    def __init__(self, build: Build):
        self._build = build
        self._known: dict[Input, str] = {}
        self._points: dict[str, _Points] = {}

    def of(self, chunk: Chunk, columns: list[Any]) -> str | None:
        """Returns the mark for a chunk with these columns of numbers, or None if nothing tells."""
        if self._build.config.decimal_mark or chunk.typed:
            return self._build.config.decimal_mark or chunk.mark
        if chunk.source not in self._known and (mark := _shown(columns, chunk.separator)):
            if mark == "comma" and mark not in self._known.values():
                name = chunk.source.path.name
                self._build.notes.append(f"In {name}, the comma is the decimal mark.")
            self._known[chunk.source] = mark
        return self._known.get(chunk.source)

    def check_points(self, name: str, column: Any, chunk: Chunk) -> None:
        """Where nothing tells the mark, keeps what a column shows of its points, for `settle`."""
        if chunk.typed:
            return
        points = self._points.setdefault(name, _Points())
        if not points.has_small:
            points.has_small = len(cells.matching(column, r"^\s*[-+]?[1-9]\d{0,2}\s*$")) > 0
        if not pc.any(pc.match_substring(column, ".")).as_py():
            return
        text = cells.words(column)
        doubtful = cells.matching(text, cells.EITHER["point"])
        if not len(doubtful) or cells.marks_shown(text):
            return
        padded = cells.matching(doubtful, "0$")
        points.examples.setdefault(chunk.source, (padded or doubtful)[0].as_py())
        points.count += len(doubtful)
        points.padded += len(padded)
        points.has_semicolons |= chunk.separator == ";"

    def settle(self) -> None:
        """Refuses a point that was read as decimal but is as likely to mark thousands."""
        shown = set(self._known.values())
        doubts = [
            (name, source, example)
            for name, points in self._points.items()
            for source, example in points.examples.items()
            if "point" not in (self._known.get(source), *(shown if len(shown) == 1 else ()))
        ]
        for name, source, example in doubts:
            if "comma" in shown or self._points[name].may_mark_thousands:
                raise InputError(
                    f'{source.path}, "{name}": {example} can be read two ways; set --decimal_mark '
                    "to point or comma."
                )
        for name, _, example in doubts[:1]:
            self._build.notes.append(
                f'In "{name}", {example} is read with a decimal point. If the point marks '
                "thousands, set --decimal_mark=comma."
            )


@dataclasses.dataclass
class _Points:
    """A column's numbers such as 1.250, whose point may be either mark."""

    examples: dict[Input, str] = dataclasses.field(default_factory=dict)
    count: int = 0
    padded: int = 0  # Those that end in a zero.
    has_small: bool = False  # Whether whole numbers under a thousand stand beside them.
    has_semicolons: bool = False

    @property
    def may_mark_thousands(self) -> bool:
        # A program that writes 950 for 950.000 would not write 1.250 for 1.25.
        if self.has_small:
            return self.has_semicolons or self.padded > 0
        return self.has_semicolons and self.padded == self.count


def _shown(columns: list[Any], separator: str | None) -> str | None:
    first = pa.chunked_array([column[:_FIRST_ROWS] for column in columns], pa.string())
    text = cells.words(first.combine_chunks())
    if not (shown := cells.marks_shown(text)):
        whole = pa.chunked_array(columns, pa.string()).combine_chunks()
        marked = pc.or_(pc.match_substring(whole, "."), pc.match_substring(whole, ","))
        text = cells.words(whole.filter(marked))
        shown = cells.marks_shown(text)
    if len(shown) == 1:
        return shown[0]
    # A sheet is saved with semicolons because its commas are taken.
    if not shown and separator == ";" and len(cells.matching(text, cells.EITHER["comma"])):
        return "comma"
    return None
