"""--client_ids: client ids from a table of their own, whose row i belongs to example i."""

import re
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from fedsim.base.errors import InputError
from fedsim.data import delimited, names
from fedsim.data.reader_interface import Build, Input
from fedsim.data.tables import cells

_USUAL_HEADER = re.compile("client|user|writer|id$")


def read(name: str, split: str, examples: int, build: Build) -> pa.Array:
    """Returns the ids in the named file, having checked that there is one for each example."""
    path = Path(name).expanduser()
    if not examples:
        raise InputError(f"--client_ids: {path} would be ignored: the data has no {split} part.")
    ids, header = _read_column(path, build)
    if header is not None and not build.config.client_column and _is_an_id(header, ids, examples):
        ids = pa.concat_arrays([pa.array([header]), ids])
    if len(ids) < examples or (len(ids) > examples and split == "train"):
        raise InputError(
            f"--client_ids: {path} has {len(ids):,} ids for {examples:,} {split} examples."
        )
    if len(ids) > examples:
        build.notes.append(f"{path.name} has {len(ids):,} ids; the first {examples:,} are used.")
    return ids


def _read_column(path: Path, build: Build) -> tuple[pa.Array, str | None]:
    """Returns the column of ids, and the cell above them if that was taken for a header."""
    wanted = build.config.client_column
    table = Input.named(path, path.name)
    parts: list[pa.Array] = []
    header = None
    # A bare list is one column, even if its ids hold spaces.
    for chunk in delimited.read_chunks(table, build, flagged=[wanted], may_be_spaced=bool(wanted)):
        columns = list(chunk.columns)
        if not wanted and len(columns) > 1:
            raise InputError(
                f"--client_ids: set --client_column to one of {path}'s: {names.listed(columns)}."
            )
        column = names.find("client_column", wanted or columns[0], columns, path)
        try:
            parts.append(cells.ids(chunk.columns[column]))
        except cells.BadCell as error:
            row = sum(map(len, parts)) + error.row + 1
            raise InputError(f"--client_ids: {path}, data row {row}: {error}.") from error
        header = None if chunk.headerless else column
    return pa.chunked_array(parts, pa.string()).combine_chunks(), header


def _is_an_id(first: str, rest: pa.Array, examples: int) -> bool:
    """Whether the first line of a bare list is an id like the rest, and no header."""
    if pc.index(rest, first).as_py() >= 0:
        return True
    return len(rest) == examples - 1 and not _USUAL_HEADER.search(first.lower())
