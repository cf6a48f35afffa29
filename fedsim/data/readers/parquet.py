"""Parquet tables, with Spark's partition folders and Hugging Face's class labels."""

import dataclasses
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedsim.base.errors import InputError
from fedsim.data import limits, names
from fedsim.data.file_finder import Input, Root
from fedsim.data.files import streams
from fedsim.data.layout import partition_folders
from fedsim.data.parse_config import ParseConfig
from fedsim.data.reader_interface import Batch, Build, Example, Options, Reader
from fedsim.data.tables import chunks, rows
from fedsim.data.tables.chunks import Chunk

if TYPE_CHECKING:
    from pyarrow.parquet import FileMetaData

_BATCH_ROWS = 16_384
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"  # The folder of the rows that lack the key.
_PANDAS_INDEX = "__index_level_"
_UNLABELLED = -1  # Hugging Face's class for the rows of a test part whose labels are secret.
_LFS_POINTER = b"version https://git-lfs"


class ParquetReader(Reader):
    """Cuts the files into chunks of columns, which `tables` makes into examples."""

    suffixes = (".parquet", ".pq")
    options = rows.OPTIONS

    def adjust(
        self, root: Root, inputs: list[Input], config: ParseConfig, notes: list[str]
    ) -> list[Input]:
        if any("_delta_log" in file.name.split("/") for file in root.files):
            raise InputError(
                f"{root.given} is a Delta table, whose files may hold rows that were since changed "
                "or deleted. Write its current rows as plain Parquet."
            )
        return partition_folders.take(inputs, config, notes)

    def read(self, build: Build) -> Iterator[Batch]:
        class_labels = _ClassLabels(build)
        filled_splits = set()
        for batch in rows.batches(build, lambda file: _read_chunks(file, class_labels)):
            if len(batch.x):
                filled_splits.add(batch.split)
            if class_labels.include_the_label and isinstance(batch.y, np.ndarray):
                # As integers they are class numbers, however many classes never occur.
                batch = dataclasses.replace(batch, y=batch.y.astype(np.int64))
            yield batch
        for split in sorted(class_labels.unlabelled_splits - filled_splits):
            build.note(f"The {split} part is left out, since its labels are all -1, for unknown.")

    def write_examples(self, folder: Path, examples: Sequence[Example]) -> Options:
        from pyarrow.parquet import write_table

        records = [{"who": e.client, "value": e.value, "label": e.label} for e in examples]
        write_table(pa.Table.from_pylist(records), folder / "data.parquet")
        return {"client_column": "who"}


class _ClassLabels:
    """The columns of numbers that Hugging Face's metadata gives class names for."""

    def __init__(self, build: Build):
        self._build = build
        self._class_names: dict[str, list[str]] = {}
        self.include_the_label = False
        self.unlabelled_splits: set[str] = set()  # Those that have rows without a label.

    def columns_in(self, schema: pa.Schema, file: Input) -> set[str]:
        """Returns such columns of one file, and refuses names that differ from an earlier one's."""
        found = _class_names(schema)
        for column, classes in found.items():
            if self._class_names.setdefault(column, classes) != classes:
                raise InputError(
                    f'{file.path} numbers the classes of "{column}" otherwise than the first file. '
                    "Give one data set, or one of its configs, as --data."
                )
        return set(found)

    def decode(self, column: str, numbers: pa.Array, columns: list[str], file: Input) -> pa.Array:
        """The label and the clients keep the publisher's numbers. Other columns get words."""
        config = self._build.config
        classes = self._class_names[column]
        numbers = pc.if_else(pc.equal(numbers, _UNLABELLED), None, numbers)
        client = config.client_column or names.default_client(columns) or ""
        labels = names.meant(config.label_column or names.default_label(columns) or "", columns)
        if names.fold(column) == names.fold(client):
            return numbers
        is_label = names.fold(column) in map(names.fold, labels)
        if not is_label or (config.text_column and not config.label_column):
            return pa.array(classes, pa.string()).take(numbers)
        if numbers.null_count:
            self.unlabelled_splits.add(file.split)
        if len(labels) > 1:  # Names say that it is a class, whatever the other labels are.
            return pa.array(classes, pa.string()).take(numbers)
        if config.label_type != "number":
            self.include_the_label = True
            self._build.note(f"The classes 0 to {len(classes) - 1} are {names.listed(classes)}.")
        return numbers


def read_chunks(file: Input, build: Build) -> Iterator[Chunk]:
    """Yields the rows of a file that is read by itself."""
    return _read_chunks(file, _ClassLabels(build))


def _read_chunks(file: Input, class_labels: _ClassLabels) -> Iterator[Chunk]:
    from pyarrow.parquet import ParquetFile

    _refuse_lfs_pointer(file.path)
    with streams.reading(file.path, "Parquet", pa.ArrowException), ParquetFile(file.path) as table:
        _check_size(table.metadata, file.path)
        schema = table.schema_arrow
        wanted = [name for name in schema.names if not name.startswith(_PANDAS_INDEX)]
        class_columns = class_labels.columns_in(schema, file)
        from_folders = _partition_columns(file, wanted)
        for batch in table.iter_batches(_BATCH_ROWS, columns=wanted, use_threads=False):
            column_names = [*batch.schema.names, *from_folders]
            columns = []
            for name, column in zip(batch.schema.names, batch.columns, strict=True):
                if name in class_columns:
                    column = class_labels.decode(name, column, column_names, file)
                columns.append(column)
            columns += [pa.repeat(value, len(batch)) for value in from_folders.values()]
            yield Chunk(file, chunks.named(column_names, columns, file), len(batch))


def _check_size(metadata: "FileMetaData", path: Path) -> None:
    row_groups = map(metadata.row_group, range(metadata.num_row_groups))
    unpacked = sum(group.total_byte_size for group in row_groups)
    # Runs of one value take next to no bytes, even before compression.
    num_cells = metadata.num_rows * metadata.num_columns
    limits.check_unpacked(path, path.stat().st_size, max(unpacked, num_cells))


def _partition_columns(file: Input, stored: list[str]) -> dict[str, pa.Scalar]:
    """Returns the columns that only the folders hold. Some programs also keep them in the file."""
    return {
        key: pa.scalar(None if value == _NO_VALUE else value, pa.string())
        for key, value in file.partition
        if key not in stored
    }


def _class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """For each column that Hugging Face's metadata calls a ClassLabel, the names of its numbers."""
    metadata = schema.metadata or {}
    match json.loads(metadata.get(b"huggingface", b"{}")):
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


def _refuse_lfs_pointer(path: Path) -> None:
    with streams.reading(path, "Parquet"), path.open("rb") as stream:
        if stream.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise InputError(f"{path} only points to its data. Fetch that with `git lfs pull`.")
