"""A table's column of client ids, which are text even where they look numeric or missing."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedsim.data.names import quoted
from fedsim.data.reader_interface import Build
from fedsim.data.tables import cells


class Clients:
    """Reads the ids, and decides whether the spaces around them matter."""

    def __init__(self, build: Build):
        self._build = build
        self._spellings: list[pa.Array] = []  # The distinct ids of each chunk, as written.
        self._typed = False
        self._keeps_spaces = build.config.spellings == "keep"

    def add(self, column: pa.Array, *, typed: bool) -> pa.DictionaryArray:
        """Returns a chunk's ids as they were written, for `take`."""
        self._typed = typed
        ids = cells.as_text(column)
        cells.require_ids(ids if typed else cells.trimmed(ids))
        encoded = ids.dictionary_encode()
        self._spellings.append(encoded.dictionary)
        return encoded

    def settle(self, column_name: str | None) -> None:
        """Decides to drop spaces around ids, unless a typed format tells two ids apart by them."""
        written = pa.chunked_array(self._spellings, pa.string())
        trimmed = _trim_unless_blank(written)
        self._note_lookalikes(column_name, pc.unique(trimmed))
        if self._build.config.spellings or written.equals(trimmed):
            return
        pair = _pair_differing_in_spacing(pc.unique(written).to_pylist())
        if not pair:
            return
        self._keeps_spaces = self._typed
        outcome = "two clients" if self._keeps_spaces else "one client"
        other_choice = "merge" if self._keeps_spaces else "keep"
        self._build.notes.append(
            f'In "{column_name}", ids that differ only in spacing, such as {quoted(pair)}, are '
            f"{outcome}. --spellings={other_choice} changes that."
        )

    def take(self, ids: pa.DictionaryArray, rows: np.ndarray) -> pa.Array:
        """Returns the final ids of some rows of a chunk, given what `add` returned for it."""
        distinct = ids.dictionary if self._keeps_spaces else _trim_unless_blank(ids.dictionary)
        return distinct.take(ids.indices.take(rows))

    def _note_lookalikes(self, column_name: str | None, distinct_ids: pa.Array) -> None:
        """Points out ids that differ only in letter case or Unicode form.

        They are never merged, since many real ids differ in just that way.
        """
        folded = pc.utf8_lower(pc.utf8_normalize(distinct_ids, "NFD"))
        counts = pc.value_counts(folded)
        repeated = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
        if len(repeated):
            examples = distinct_ids.filter(pc.equal(folded, repeated[0])).to_pylist()
            self._build.notes.append(
                f'In "{column_name}", ids that differ only in letter case or Unicode form, such as '
                f"{quoted(examples)}, are different clients. If they are one, spell them alike."
            )


def _trim_unless_blank(ids: pa.Array) -> pa.Array:
    trimmed = pc.utf8_trim_whitespace(ids)
    return pc.if_else(pc.equal(trimmed, ""), ids, trimmed)


def _pair_differing_in_spacing(distinct_ids: list[str]) -> list[str]:
    """Returns the first two ids that trimming would make one, or none if there are no such two."""
    first_spelling: dict[str, str] = {}
    for spelling in distinct_ids:
        trimmed = spelling.strip() or spelling
        if trimmed in first_spelling:
            return [first_spelling[trimmed], spelling]
        first_spelling[trimmed] = spelling
    return []
