"""Client ids from a table of their own, whose row i belongs to example i."""

import re
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fedsim.base.errors import InputError
from fedsim.data import names
from fedsim.data.reader_interface import Build, Input
from fedsim.data.readers import csv
from fedsim.data.tables import cells


def read(name: str, split: str, examples: int, build: Build) -> Any:
    path, wanted, parts = Path(name).expanduser(), build.config.client_column, []
    if not examples:
        raise InputError(f"--client_ids: {path} would be ignored: the data has no {split} part.")
    column, headed = "", False
    table = Input(path, split, None, path.name)
    # A bare list is one column, even if its ids hold spaces.
    for chunk in csv.read_chunks(table, build, [wanted], may_be_spaced=bool(wanted)):
        known = list(chunk.columns)
        if not wanted and len(known) > 1:
            raise InputError(
                f"--client_ids: set --client_column to one of {path}'s: {names.listed(known)}."
            )
        column = names.find("client_column", wanted or known[0], known, path)
        try:
            parts.append(cells.ids(chunk.columns[column]))
        except cells.BadCell as error:
            row = sum(map(len, parts)) + error.row + 1
            raise InputError(f"--client_ids: {path}, data row {row}: {error}.") from error
        headed = not chunk.headerless
    ids = pa.chunked_array(parts, pa.string()).combine_chunks()
    if headed and not wanted and _is_an_id(column, ids, examples):
        ids = pa.concat_arrays([pa.array([column]), ids])
    if len(ids) < examples or (len(ids) > examples and split == "train"):
        raise InputError(
            f"--client_ids: {path} has {len(ids):,} ids for {examples:,} {split} examples."
        )
    if len(ids) > examples:
        build.notes.append(f"{path.name} has {len(ids):,} ids; the first {examples:,} are used.")
    return ids


def _is_an_id(first: str, rest: Any, examples: int) -> bool:
    """Whether the first line of a bare list is an id like the rest, and no header."""
    if pc.index(rest, first).as_py() >= 0:
        return True
    return len(rest) == examples - 1 and not re.search("client|user|writer|id$", first.lower())
