"""Tables about clients, such as their devices' speeds, which are read as tables of examples are."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedsim.base.errors import InputError
from fedsim.data import delimited, names
from fedsim.data.file_finder import Input, matching_name
from fedsim.data.files import streams
from fedsim.data.parse_config import ParseConfig
from fedsim.data.reader_interface import without_corpus
from fedsim.data.readers import jsonl, parquet
from fedsim.data.tables import cells
from fedsim.data.tables.chunks import Chunk, Cursor

NO_CLIENT = -1
_PICKLE_START = b"\x80"  # No UTF-8 text begins with this byte.


class SideTable(NamedTuple):
    """Each array has an entry for each row."""

    where: str  # The flag and the file, for messages.
    ids: pa.Array
    clients: np.ndarray  # The number of the row's client, or `NO_CLIENT` if there is no such one.
    columns: dict[str, np.ndarray]  # Finite numbers.
    notes: list[str]  # What was inferred or left out.

    def refuse_first(self, is_bad: np.ndarray, problem: str) -> None:
        """Refuses the first row that is bad. `problem` may name its columns, in braces."""
        if is_bad.any():
            row = int(is_bad.argmax())
            values = {name: f"{column[row]:g}" for name, column in self.columns.items()}
            client = names.quoted([self.ids[row].as_py()])
            raise InputError(
                f"{self.where}, data row {row + 1} (client {client}): {problem.format(**values)}"
            )

    def unknown_ids(self) -> list[str]:
        """Returns the ids in the table that are no client's."""
        return list(pc.unique(self.ids.filter(self.clients == NO_CLIENT)).to_pylist())


def read(
    flag: str, path: Path, columns: Mapping[str, Sequence[str]], client_ids: Sequence[str]
) -> SideTable:
    """Reads a column of clients and these columns of numbers, each with its other names."""
    where = f"--{flag}: {path}"
    spellings: dict[str, Sequence[str]] = {"client": names.CLIENT_COLUMNS}
    spellings |= {name: (name, *others) for name, others in columns.items()}
    notes: list[str] = []
    ids = []
    numbers: dict[str, list[np.ndarray]] = {name: [] for name in columns}
    unused: dict[str, None] = {}
    num_rows = 0
    for chunk in _chunks(
        where, path, [name for each in spellings.values() for name in each], notes
    ):
        if not chunk.rows:
            continue
        found = {
            name: _find(each, chunk, where, list(spellings)) for name, each in spellings.items()
        }
        unused |= dict.fromkeys(name for name in chunk.columns if name not in found.values())
        cursor = Cursor(chunk, num_rows)
        with cursor.reading(found["client"]) as column:
            ids.append(cells.ids(column))
        for name in columns:
            with cursor.reading(found[name], " Correct it.") as column:
                numbers[name].append(_numbers(column, chunk.mark))
        num_rows += chunk.rows
    if not num_rows:
        raise InputError(f"{where} has no rows. It needs the columns {', '.join(spellings)}.")
    if unused:
        notes.append(f"These columns of {path.name} are not used: {names.listed(list(unused))}.")

    all_ids = pa.concat_arrays(ids)
    known = cells.trimmed(pa.array(list(client_ids), pa.string()))
    clients = pc.index_in(all_ids, known).fill_null(NO_CLIENT).to_numpy().astype(np.int64)
    joined = {name: np.concatenate(parts) for name, parts in numbers.items()}
    table = SideTable(where, all_ids, clients, joined, notes)
    if (clients == NO_CLIENT).any():
        is_near = pc.is_in(_loosely(all_ids), _loosely(known)).to_numpy(zero_copy_only=False)
        problem = "no client has this id, but one is spelt nearly so. Spell it as the data does."
        table.refuse_first(is_near & (clients == NO_CLIENT), problem)
    return table


def _loosely(ids: pa.Array) -> pa.Array:
    """Returns ids without what typing and sheets change: case, a last point and leading zeros."""
    folded = pc.utf8_lower(pc.utf8_normalize(ids, "NFKC"))
    return pc.replace_substring_regex(folded, r"^0+|\.0*$", "")


def _chunks(where: str, path: Path, flagged: Sequence[str], notes: list[str]) -> Iterator[Chunk]:
    """Yields the rows, by the reader that the file's suffix calls for."""
    file = Input.named(path, path.name)
    name = matching_name(path)
    with streams.reading(path, "a table"), path.open("rb") as content:
        is_pickle = content.read(1) == _PICKLE_START
    if is_pickle:
        raise InputError(f"{where} is a pickle, which could run any code. Convert it to CSV.")
    with without_corpus(ParseConfig()) as build:
        build.inputs = [file]
        build.notes = notes
        if name.endswith(parquet.ParquetReader.suffixes):
            yield from parquet.read_chunks(file, build)
        elif name.endswith(jsonl.JsonLinesReader.suffixes):
            yield from jsonl.read_chunks(file)
        else:
            remarks: delimited.Remarks = {}
            yield from delimited.read_chunks(file, build, flagged=flagged, remarks=remarks)
            notes += [f"In {path.name}, {remark}" for remark in remarks]


def _find(spellings: Sequence[str], chunk: Chunk, where: str, needed: Sequence[str]) -> str:
    """Returns the chunk's name for a column."""
    by_folded = {names.fold(name): name for name in chunk.columns}
    for spelling in spellings:
        if spelling in by_folded:
            return by_folded[spelling]
    has = "no header" if chunk.headerless else names.listed(list(chunk.columns))
    raise InputError(
        f'{where} has no column "{spellings[0]}". It needs {", ".join(needed)}, and has {has}.'
    )


def _numbers(column: pa.Array, mark: str | None) -> np.ndarray:
    if pa.types.is_temporal(column.type):
        raise cells.BadCell(0, "the column holds dates or durations", " Save it as plain seconds.")
    try:
        values = cells.numbers(column, mark, forced=None)
    except cells.BadCell as error:  # The usual advice is a flag, which is for the examples alone.
        problem = str(error).partition(";")[0]
        fix = " Write it plainly, as 1250 or 1.25." if error.fix == "" else error.fix
        raise cells.BadCell(error.row, problem, fix) from error
    if np.isnan(values).any():
        raise cells.BadCell(int(np.isnan(values).argmax()), "there is no number", " Fill it in.")
    return values
