"""A table's column of client ids, which are text even where they look like numbers or gaps."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedsim.data.names import quoted
from fedsim.data.reader_interface import Build
from fedsim.data.tables import cells


class Clients:
    def __init__(self, build: Build):
        self._build = build
        self._spellings: list[Any] = []
        self._typed = False
        self._exact = build.config.spellings == "keep"

    def add(self, column: Any, *, typed: bool) -> Any:
        """Returns the ids as they were written, for `take`."""
        self._typed = typed
        ids = column.cast(pa.string()).fill_null("")
        cells.require_ids(ids if typed else cells.words(ids))
        encoded = ids.dictionary_encode()
        self._spellings.append(encoded.dictionary)
        return encoded

    def settle(self, name: str | None) -> None:
        """Spaces around an id are dropped, unless a typed format tells two ids apart by them."""
        written = pa.chunked_array(self._spellings, pa.string())
        trimmed = _trimmed(written)
        self._note_lookalikes(name, pc.unique(trimmed))
        if self._build.config.spellings or written.equals(trimmed):
            return
        first: dict[str, str] = {}
        for spelling in pc.unique(written).to_pylist():
            if (rival := first.setdefault(spelling.strip() or spelling, spelling)) != spelling:
                self._exact = self._typed
                outcome = "two clients" if self._exact else "one client"
                self._build.notes.append(
                    f'In "{name}", ids that differ only in spacing, such as '
                    f"{quoted([rival, spelling])}, are {outcome}. "
                    f"--spellings={'merge' if self._exact else 'keep'} changes that."
                )
                return

    def _note_lookalikes(self, name: str | None, ids: Any) -> None:
        """Ids are never merged by letter case or Unicode form, since many real ids differ so."""
        folded = pc.utf8_lower(pc.utf8_normalize(ids, "NFD"))
        counts = pc.value_counts(folded)
        shared = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
        if len(shared):
            rivals = ids.filter(pc.equal(folded, shared[0])).to_pylist()
            self._build.notes.append(
                f'In "{name}", ids that differ only in letter case or Unicode form, such as '
                f"{quoted(rivals)}, are different clients. If they are one, spell them alike."
            )

    def take(self, ids: Any, rows: np.ndarray) -> Any:
        distinct = ids.dictionary if self._exact else _trimmed(ids.dictionary)
        return distinct.take(ids.indices.take(rows))


def _trimmed(ids: Any) -> Any:
    trimmed = pc.utf8_trim_whitespace(ids)
    return pc.if_else(pc.equal(trimmed, ""), ids, trimmed)
