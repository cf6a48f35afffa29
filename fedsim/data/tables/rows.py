"""Turns a table's chunks into batches of examples.

It takes two passes, since what a cell means can depend on a later one. The first converts each
chunk as far as it can, and the second yields the rows once everything is settled.
"""

import collections
import itertools
import math
import tempfile
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tqdm

from fedsim.base.errors import InputError
from fedsim.data import limits, sample_weights
from fedsim.data.names import fold, listed
from fedsim.data.reader_interface import Batch, Build, Input
from fedsim.data.store.stored import TableDetails
from fedsim.data.tables import cells, splits
from fedsim.data.tables.chunks import Chunk, ChunkReader, Cursor
from fedsim.data.tables.clients import Clients
from fedsim.data.tables.decimal_marks import DecimalMarks, ParseNumbers
from fedsim.data.tables.images import Images
from fedsim.data.tables.inputs import Inputs
from fedsim.data.tables.roles import SAMPLE_ROWS, Roles, assign
from fedsim.data.tables.splits import SPLITS
from fedsim.data.tables.spool import Spool
from fedsim.data.tables.targets import Targets

# The options that every reader of tables uses.
OPTIONS = (
    "client_column",
    "label_column",
    "text_column",
    "image_column",
    "weight_column",
    "label_type",
    "input_columns",
    "ignore_columns",
    "categorical_columns",
    "decimal_mark",
    "missing_values",
    "spellings",
    *splits.OPTIONS,
)

_IN_MEMORY_BYTES = 16 << 20  # The most that the spool, or a batch of images, holds in memory.
_TEXT_SCHEMA = pa.schema({"text": pa.string()})


def batches(build: Build, read: ChunkReader) -> Iterator[Batch]:
    """Yields the examples in all of the build's files, which `read` cuts into chunks."""
    chunks = (chunk for source in build.inputs for chunk in read(source) if chunk.rows)
    first_chunks = _take_sample(chunks)
    if not first_chunks:
        return
    roles = assign(first_chunks, build)
    _describe_roles(roles, build)
    first = first_chunks[0]
    build.details["table"] = TableDetails(
        columns=list(first.columns),
        has_header=not first.headerless,
        separator=first.separator,
        decimal_marks=[],
    )
    progress = tqdm.tqdm(unit=" rows", unit_scale=True, delay=0.5, leave=False, disable=None)
    with tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=str(build.scratch)) as file:
        table = _Table(roles, build, Spool(file, build.scratch))
        with progress:
            for chunk in itertools.chain(first_chunks, chunks):
                table.add(chunk)
                progress.update(chunk.rows)
        yield from table.batches()
    if roles.client is None:
        for source in build.inputs:
            if source.client and not table.rows_by_file[source]:  # An empty file is still a client.
                yield Batch.empty(source.client, source.split)


def _take_sample(chunks: Iterator[Chunk]) -> list[Chunk]:
    """Consumes as many chunks as it takes to decide the columns' roles."""
    sample = []
    num_rows = 0
    for chunk in chunks:
        sample.append(chunk)
        num_rows += chunk.rows
        if num_rows >= SAMPLE_ROWS:
            break
    return sample


def _in_words(columns: list[str]) -> str:
    if len(columns) == 1:
        return f'the column "{columns[0]}"'
    return f"the {len(columns):,} columns {listed(columns, most=8)}"


def _describe_roles(roles: Roles, build: Build) -> None:
    """Tells the user where the inputs, the label and the clients come from."""
    build.found_in["inputs"] = _in_words(roles.inputs or [str(roles.image or roles.text)])
    if roles.labels:
        build.found_in["label"] = _in_words(roles.labels)
        build.details["labels"] = roles.labels
    if roles.labels and roles.text:
        build.details["text"] = roles.text
    if roles.image:
        build.details["image"] = roles.image
    files_are_clients = any(source.client for source in build.inputs)
    if roles.client:
        build.found_in["clients"] = f'the column "{roles.client}"'
    elif files_are_clients:
        build.found_in.setdefault("clients", "the names of the files or their folders")
    if roles.client and files_are_clients and not build.config.client_column:
        build.notes.append(
            f'The column "{roles.client}" names the clients. To make each file a client '
            "instead, put it in --ignore_columns."
        )


def _read_weights(cursor: Cursor, name: str, parse_numbers: ParseNumbers) -> np.ndarray:
    with cursor.reading(name, " Correct it, or remove the row.") as column:
        try:
            return sample_weights.checked(parse_numbers(name, column))
        except sample_weights.BadWeight as error:
            raise cells.BadCell(error.row, str(error)) from error


class _ConvertedChunk(NamedTuple):
    """What the first pass keeps of a chunk."""

    source: Input
    rows: range  # Its rows among those of the whole table.
    clients: pa.DictionaryArray | None  # What `Clients.add` returned, if a column has the ids.
    split_indices: np.ndarray | None  # Each row's index in SPLITS, if a column has the splits.
    weights: np.ndarray | None
    place: range  # Where its inputs or its texts are in the spool.


class _Selection(NamedTuple):
    """The rows of one batch."""

    split: str
    chunk: _ConvertedChunk
    rows: np.ndarray  # They are counted within the chunk.


class _Table:
    """All files of a corpus as one table. `add` is the first pass, and `batches` the second."""

    def __init__(self, roles: Roles, build: Build, spool: Spool):
        self.rows_by_file: collections.Counter[Input] = collections.Counter()
        self._roles = roles
        self._build = build
        self._spool = spool
        self._chunks: list[_ConvertedChunk] = []
        self._num_rows = 0
        self._decimal_marks = DecimalMarks(build)
        self._clients = Clients(build)
        self._splitter = splits.Splitter(build, roles.split or "")
        self._targets = Targets(roles, build)
        self._inputs = Inputs(roles, build, spool)
        self._images = Images(build, spool)
        self._has_text: list[np.ndarray] = []  # For each chunk, which rows have a text.

    def add(self, chunk: Chunk) -> None:
        """Converts the next chunk as far as is possible before the rest has been seen."""
        cursor = Cursor(chunk, self.rows_by_file[chunk.source])
        client_column = self._roles.client
        split_column = self._roles.split
        weight_column = self._roles.weight
        # A held-out file is one split, and needs no clients and no weights.
        if chunk.source.split != "train":
            split_column = None
            weight_column = None
            if client_column and fold(client_column) not in cursor.columns:
                client_column = None
        self._check_columns(cursor, [client_column, split_column, weight_column])

        clients = self._add_clients(cursor, client_column) if client_column else None
        split_indices = self._add_splits(cursor, split_column) if split_column else None
        parse_numbers = self._number_parser(cursor, weight_column)
        weights = _read_weights(cursor, weight_column, parse_numbers) if weight_column else None
        self._targets.add(cursor, parse_numbers)
        if self._roles.text:
            place = self._add_texts(cursor, self._roles.text)
        else:
            place = self._add_inputs(cursor, parse_numbers)

        rows = range(self._num_rows, self._num_rows + chunk.rows)
        converted = _ConvertedChunk(chunk.source, rows, clients, split_indices, weights, place)
        self._chunks.append(converted)
        self.rows_by_file[chunk.source] += chunk.rows
        self._num_rows = rows.stop
        if self._num_rows > limits.MAX_ROWS:
            raise InputError(
                f"The data is over the limit of {limits.MAX_ROWS:,} examples. Use a part of it."
            )

    def batches(self) -> Iterator[Batch]:
        """Settles what the cells mean, and yields the rows that have a label or a text."""
        self._settle_columns()
        has_target = self._settle_targets()
        splits_with_examples = set()
        for split, chunk, rows in self._selections(has_target):
            if len(rows):
                splits_with_examples.add(split)
            clients = self._take_clients(chunk, rows)
            labels = None if not self._roles.labels else self._targets.take(chunk.rows.start + rows)
            weights = None if chunk.weights is None else chunk.weights[rows]
            yield Batch(self._take_inputs(chunk, rows), labels, clients, split, weights)
        self._inputs.note_missing_values()
        for split in sorted(self._splits_in_column() - splits_with_examples - {"train"}):
            self._build.notes.append(f"The {split} part is left out, since no row has a label.")

    def _check_columns(self, cursor: Cursor, others: list[str | None]) -> None:
        """Refuses a chunk that lacks a column in use, or has one that might have been an input."""
        roles = self._roles
        chunk = cursor.chunk
        differing = set()
        if not chunk.sparse:
            used = (roles.text, roles.image, *others, *roles.labels, *roles.inputs)
            differing |= {fold(name) for name in used if name} - cursor.columns.keys()
        if roles.inputs:
            differing |= cursor.columns.keys() - roles.folded_names
        if differing:
            other_fix = "" if chunk.typed else ", or set --header if one file's was mistaken"
            raise InputError(
                f"{chunk.source.path} differs from the first rows in the columns "
                f"{listed(sorted(differing))}. Give all the data the same columns{other_fix}."
            )

    def _add_clients(self, cursor: Cursor, name: str) -> pa.DictionaryArray:
        with cursor.reading(name) as column:
            return self._clients.add(column, typed=cursor.chunk.typed)

    def _add_splits(self, cursor: Cursor, name: str) -> np.ndarray:
        """Returns each row's index in SPLITS."""
        with cursor.reading(name) as column:
            row_splits = self._splitter.assign(cells.trimmed(column))
        return np.argmax(row_splits[:, None] == np.array(SPLITS), axis=1).astype(np.int8)

    def _add_texts(self, cursor: Cursor, name: str) -> range:
        """Returns the place of the chunk's texts in the spool."""
        with cursor.reading(name) as column:
            texts = pc.replace_substring_regex(column.cast(pa.string()), "\r\n?", "\n")
        self._has_text.append(pc.binary_length(texts).fill_null(0).to_numpy() > 0)
        return self._spool.put(pa.record_batch({"text": texts}).serialize().to_pybytes())

    def _number_parser(self, cursor: Cursor, weight_column: str | None) -> ParseNumbers:
        roles = self._roles
        numeric = [name for name in roles.inputs if name not in roles.categorical]
        numeric += filter(None, [*roles.numeric_labels, weight_column])
        return self._decimal_marks.parser(cursor.chunk, [cursor.column(name) for name in numeric])

    def _add_inputs(self, cursor: Cursor, parse_numbers: ParseNumbers) -> range:
        """Returns the place of the chunk's inputs in the spool. Images keep track of their own."""
        roles = self._roles
        if not roles.image:
            return self._inputs.add(cursor, parse_numbers)
        fix = " Correct it, or put the column in --ignore_columns."
        with cursor.reading(roles.image, fix) as column:
            self._images.add(column, cursor.chunk.source, cursor.rows_before)
        return range(0)

    def _settle_columns(self) -> None:
        if self._roles.split:
            self._splitter.finish()
        self._decimal_marks.settle()
        self._build.details["table"]["decimal_marks"] = self._decimal_marks.found
        self._clients.settle(self._roles.client)
        if self._roles.inputs:
            self._inputs.settle(self._num_rows)

    def _settle_targets(self) -> np.ndarray:
        """Returns which rows have all their labels, or else a text to learn."""
        if self._roles.labels:
            present = self._targets.settle()
        else:
            present = {str(self._roles.text): np.concatenate(self._has_text)}
        for name, is_present in present.items():
            if num_missing := np.count_nonzero(~is_present):
                self._build.notes.append(
                    f'Rows left out because "{name}" is missing: {num_missing:,}.'
                )
        return np.logical_and.reduce(list(present.values()))

    def _selections(self, has_target: np.ndarray) -> Iterator[_Selection]:
        """Yields the rows of each batch."""
        for split, chunk in self._chunks_by_split():
            is_selected = has_target[chunk.rows.start : chunk.rows.stop]
            if chunk.split_indices is not None:
                is_selected = is_selected & (chunk.split_indices == SPLITS.index(split))
            rows = np.flatnonzero(is_selected)
            image_bytes = len(rows) * math.prod(self._images.shape) if self._roles.image else 0
            num_batches = 1 + image_bytes // _IN_MEMORY_BYTES
            for batch_rows in np.array_split(rows, num_batches):
                yield _Selection(split, chunk, batch_rows)

    def _chunks_by_split(self) -> list[tuple[str, _ConvertedChunk]]:
        """Pairs each chunk with every split of which it may hold rows."""
        if not self._roles.split:
            return [(chunk.source.split, chunk) for chunk in self._chunks]
        # A split at a time, so that the order does not depend on where a format's chunks end.
        return [
            (split, chunk)
            for split in SPLITS
            for chunk in self._chunks
            if chunk.split_indices is not None or chunk.source.split == split
        ]

    def _take_clients(self, chunk: _ConvertedChunk, rows: np.ndarray) -> pa.Array | str | None:
        if chunk.clients is not None:
            return self._clients.take(chunk.clients, rows)
        if self._roles.client:  # A held-out file lacks the column, and its name is no client's.
            return None
        return chunk.source.client

    def _take_inputs(self, chunk: _ConvertedChunk, rows: np.ndarray) -> np.ndarray | list[str]:
        if self._roles.image:
            return self._images.take(chunk.rows.start + rows)
        if self._roles.inputs:
            return self._inputs.take(chunk.place, rows)
        serialized = pa.py_buffer(self._spool.get(chunk.place))
        texts = pa.ipc.read_record_batch(serialized, _TEXT_SCHEMA)["text"]
        return texts.fill_null("").take(rows).to_pylist()

    def _splits_in_column(self) -> set[str]:
        """Returns the splits that the column of splits gives to any row, with a label or not."""
        found: set[str] = set()
        for chunk in self._chunks:
            if chunk.split_indices is not None:
                found.update(SPLITS[index] for index in np.unique(chunk.split_indices))
        return found
