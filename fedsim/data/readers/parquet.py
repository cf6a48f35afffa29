"""Parquet tables, with Spark's partition folders and Hugging Face's class labels."""

import dataclasses
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedsim.base.errors import InputError
from fedsim.data import limits, names
from fedsim.data.files import streams
from fedsim.data.reader_interface import Batch, Build, Input
from fedsim.data.tables import chunks, rows
from fedsim.data.tables.chunks import Chunk

OPTIONS = rows.OPTIONS

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"  # The folder of the rows that lack the key.
_UNLABELLED = -1  # Hugging Face's class for the rows of a test part whose labels are secret.
_LFS_POINTER = b"version https://git-lfs"


def matches(name: str) -> bool:
    return name.endswith((".parquet", ".pq"))


def read(build: Build) -> Iterator[Batch]:
    files = _Files(build)
    filled = set()
    for batch in rows.batches(build, files.read_chunks):
        if len(batch.x):
            filled.add(batch.split)
        if files.has_numbered_label and isinstance(batch.y, np.ndarray):
            # As integers they are class numbers, however many classes never occur.
            batch = dataclasses.replace(batch, y=batch.y.astype(np.int64))
        yield batch
    for split in sorted(files.unlabelled - filled):
        build.note(f"The {split} part is left out, since its labels are all -1, for unknown.")


class _Files:
    def __init__(self, build: Build):
        self._build = build
        self._class_names: dict[str, list[str]] = {}
        self.has_numbered_label = False
        self.unlabelled: set[str] = set()  # The splits that have rows without a label.

    def read_chunks(self, one: Input) -> Iterator[Chunk]:
        from pyarrow.parquet import ParquetFile

        _refuse_pointer(one)
        with streams.reading(one.path, "Parquet", pa.ArrowException), ParquetFile(one.path) as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            unpacked = sum(group.total_byte_size for group in groups)
            # Runs of one value take next to no bytes, even before compression.
            unpacked = max(unpacked, file.metadata.num_rows * file.metadata.num_columns)
            limits.check_unpacked(one.path, one.path.stat().st_size, unpacked)
            schema = file.schema_arrow
            wanted = [name for name in schema.names if not name.startswith("__index_level_")]
            class_names = self._agreed_class_names(schema, one)
            partition = _partition(one, wanted)
            for batch in file.iter_batches(16_384, columns=wanted, use_threads=False):
                known = [*batch.schema.names, *partition]
                arrays = [
                    self._classes(name, array, known, one) if name in class_names else array
                    for name, array in zip(batch.schema.names, batch.columns, strict=True)
                ]
                arrays += [pa.repeat(value, len(batch)) for value in partition.values()]
                yield Chunk(one, chunks.named(known, arrays, one), len(batch))

    def _agreed_class_names(self, schema: Any, one: Input) -> dict[str, list[str]]:
        found = _class_names(schema)
        for column, classes in found.items():
            if self._class_names.setdefault(column, classes) != classes:
                raise InputError(
                    f'{one.path} numbers the classes of "{column}" otherwise than the first file. '
                    "Give one data set, or one of its configs, as --data."
                )
        return found

    def _classes(self, column: str, numbers: Any, known: list[str], one: Input) -> Any:
        """The label and the clients keep the publisher's numbers. Other columns get words."""
        config = self._build.config
        classes = self._class_names[column]
        numbers = pc.if_else(pc.equal(numbers, _UNLABELLED), None, numbers)
        client = config.client_column or names.default_client(known) or ""
        label = config.label_column or names.default_label(known) or ""
        if names.fold(column) == names.fold(client):
            return numbers
        if names.fold(column) != names.fold(label) or config.text_column:
            return pa.array(classes, pa.string()).take(numbers)
        if numbers.null_count:
            self.unlabelled.add(one.split)
        if config.label_type != "number":
            self.has_numbered_label = True
            self._build.note(f"The classes 0 to {len(classes) - 1} are {names.listed(classes)}.")
        return numbers


def _partition(one: Input, stored: list[str]) -> dict[str, Any]:
    """The columns that only the folders hold. Some programs also keep them in the file."""
    return {
        key: pa.scalar(None if value == _NO_VALUE else value, pa.string())
        for key, value in one.partition
        if key not in stored
    }


def _class_names(schema: Any) -> dict[str, list[str]]:
    """For each column that Hugging Face's metadata calls a ClassLabel, the names of its numbers."""
    match json.loads((schema.metadata or {}).get(b"huggingface", b"{}")):
        case {"info": {"features": dict(features)}}:
            pass
        case _:
            return {}
    found = {}
    for field in schema:
        match features.get(field.name):
            case {"names": [_, *_] as classes} if pa.types.is_integer(field.type):
                found[field.name] = list(map(str, classes))
    return found


def _refuse_pointer(one: Input) -> None:
    with streams.reading(one.path, "Parquet"), one.path.open("rb") as file:
        if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise InputError(f"{one.path} only points to its data. Fetch that with `git lfs pull`.")
