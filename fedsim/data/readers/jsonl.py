"""JSON Lines: an object a row."""

import io
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from fedsim.base.errors import InputError
from fedsim.data import limits
from fedsim.data.files import streams
from fedsim.data.reader_interface import Batch, Build, Example, Input, Options, Reader
from fedsim.data.tables import chunks, rows
from fedsim.data.tables.chunks import Chunk

# Numbers stay as they were written, so that a key may hold 7 in one row and "007" in the next.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)
_MOST_AXES = 4  # Of lists within lists.

_Record = dict[str, object]


class JsonLinesReader(Reader):
    """Cuts the files into chunks of columns, which `tables` makes into examples."""

    suffixes = (".jsonl", ".ndjson")
    options = rows.OPTIONS

    def read(self, build: Build) -> Iterator[Batch]:
        return rows.batches(build, read_chunks)

    def write_examples(self, folder: Path, examples: Sequence[Example]) -> Options:
        with (folder / "data.jsonl").open("w") as file:
            for client, value, label in examples:
                print(json.dumps({"who": client, "value": value, "label": label}), file=file)
        return {"client_column": "who"}


def read_chunks(file: Input) -> Iterator[Chunk]:
    """Yields the rows of one file."""
    limit = limits.MAX_ROW_BYTES
    records = []
    size = 0
    with (
        streams.reading(file.path, "JSON Lines"),
        io.TextIOWrapper(streams.open_bytes(file.path), "utf-8-sig") as stream,
    ):
        streams.check_unpacked(file.path)
        lines = iter(lambda: stream.readline(limit + 1), "")
        for number, line in enumerate(lines, 1):
            if len(line) > limit:
                raise InputError(f"{file.path}, line {number}: over {limit >> 20} MiB, the limit.")
            if line.strip():
                records.append(_parse_line(line, number))
            size += len(line)
            if size > limit:
                yield _as_chunk(records, file)
                records = []
                size = 0
        yield _as_chunk(records, file)


def _parse_line(line: str, number: int) -> _Record:
    try:
        record = _DECODER.decode(line)
    except json.JSONDecodeError as error:
        raise ValueError(f"line {number}: {error.msg}") from error
    if not isinstance(record, dict):
        raise ValueError(f"line {number} is not an object")
    return record


def _as_chunk(records: list[_Record], file: Input) -> Chunk:
    names = list(dict.fromkeys(name for record in records for name in record))
    chunks.check_width(len(names), file)
    columns = [_as_column([record.get(name) for record in records]) for name in names]
    return Chunk(file, chunks.named(names, columns, file), len(records), mark="point", sparse=True)


def _as_column(values: list[object]) -> pa.Array:
    """Returns a column of texts, or of lists of them as deeply nested as its first list is."""
    values = [str(value) if isinstance(value, bool) else value for value in values]
    column_type = pa.string()
    inner = next((value for value in values if isinstance(value, list)), None)
    for _ in range(_MOST_AXES):
        if isinstance(inner, list):
            column_type = pa.list_(column_type)
            inner = next(iter(inner), None)
    try:
        return pa.array(values, column_type)
    except pa.ArrowException:  # It is nested otherwise, which is an error only if it is used.
        return pa.nulls(len(values), pa.struct([]))
