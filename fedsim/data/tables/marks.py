"""Which of the point and the comma is a file's decimal mark, by its columns of numbers alone."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fedsim.data.readers.interface import Build, Input
from fedsim.data.tables import cells
from fedsim.data.tables.chunks import Chunk

_FIRST_ROWS = 100  # These usually tell, which spares a search of the rest.


class Marks:
    def __init__(self, build: Build):
        self._build = build
        self._known: dict[Input, str] = {}
        self._noted: set[str] = set()

    def of(self, chunk: Chunk, columns: list[Any]) -> str | None:
        """Returns the mark for a chunk with these columns of numbers, or None if nothing tells."""
        if self._build.config.decimal_mark or chunk.typed:
            return self._build.config.decimal_mark or chunk.mark
        if chunk.source not in self._known and (mark := _shown(columns, chunk.separator)):
            self._known[chunk.source] = mark
            if mark == "comma":
                self._note("comma", f"In {chunk.source.path.name}, the comma is the decimal mark.")
        return self._known.get(chunk.source)

    def check_points(self, name: str, column: Any, chunk: Chunk) -> None:
        """Where nothing tells the mark, refuses a point that is as likely to mark thousands."""
        if chunk.typed or not pc.any(pc.match_substring(column, ".")).as_py():
            return
        text = cells.words(column)
        doubtful = cells.matching(text, cells.EITHER["point"])
        if not len(doubtful) or cells.marks_shown(text):
            return
        # A program that writes 950 for 950.000 would not write 1.250 for 1.25.
        padded = cells.matching(doubtful, "0$")
        is_mixed = len(padded) and len(cells.matching(text, r"^[-+]?[1-9]\d{0,2}$"))
        if chunk.separator == ";" or is_mixed:
            raise cells.two_ways(text, (padded or doubtful)[0].as_py())
        self._note(
            "point",
            f'In "{name}", {doubtful[0]} is read with a decimal point. If the point marks '
            "thousands, set --decimal_mark=comma.",
        )

    def _note(self, mark: str, note: str) -> None:
        if mark not in self._noted:
            self._noted.add(mark)
            self._build.notes.append(note)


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
