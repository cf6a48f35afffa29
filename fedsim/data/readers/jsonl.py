"""JSON Lines: an object a row."""

import io
import json
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from fedsim.base.errors import InputError
from fedsim.data import limits
from fedsim.data.files import streams
from fedsim.data.reader_interface import Batch, Build, Input
from fedsim.data.tables import chunks, rows
from fedsim.data.tables.chunks import Chunk

OPTIONS = rows.OPTIONS

# Numbers stay as they were written, so that a key may hold 7 in one row and "007" in the next.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)
_MOST_AXES = 4  # Of lists within lists.


def matches(name: str) -> bool:
    return name.endswith((".jsonl", ".ndjson"))


def read(build: Build) -> Iterator[Batch]:
    return rows.batches(build, read_chunks)


def read_chunks(one: Input) -> Iterator[Chunk]:
    limit, records, size = limits.MAX_ROW_BYTES, [], 0
    with (
        streams.reading(one.path, "JSON Lines"),
        io.TextIOWrapper(streams.open_bytes(one.path), "utf-8-sig") as file,
    ):
        streams.check_unpacked(one.path)
        for number, line in enumerate(iter(lambda: file.readline(limit + 1), ""), 1):
            if len(line) > limit:
                raise InputError(f"{one.path}, line {number}: over {limit >> 20} MiB, the limit.")
            if line.strip():
                records.append(_record(line, number))
            if (size := size + len(line)) > limit:
                yield _chunk(records, one)
                records, size = [], 0
        yield _chunk(records, one)


def _record(line: str, number: int) -> dict[str, Any]:
    try:
        record = _DECODER.decode(line)
    except json.JSONDecodeError as error:
        raise ValueError(f"line {number}: {error.msg}") from error
    if not isinstance(record, dict):
        raise ValueError(f"line {number} is not an object")
    return record


def _chunk(records: list[dict[str, Any]], one: Input) -> Chunk:
    names = list(dict.fromkeys(name for record in records for name in record))
    chunks.check_width(len(names), one)
    arrays = [_array([record.get(name) for record in records]) for name in names]
    return Chunk(one, chunks.named(names, arrays, one), len(records), mark="point", sparse=True)


def _array(values: list[Any]) -> Any:
    values = [str(value) if isinstance(value, bool) else value for value in values]
    kind = pa.string()
    inner = next((value for value in values if isinstance(value, list)), None)
    for _ in range(_MOST_AXES):
        if isinstance(inner, list):
            kind = pa.list_(kind)
            inner = next(iter(inner), None)
    try:
        return pa.array(values, kind)
    except pa.ArrowException:  # Nested: an error only if the column is used.
        return pa.nulls(len(values), pa.struct([]))
