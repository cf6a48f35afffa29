"""From a table's chunks to batches, in two passes: what a cell means can depend on a later one."""

import collections
import functools
import itertools
import math
import tempfile
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tqdm

from fedsim.base.errors import InputError
from fedsim.data import limits
from fedsim.data.names import fold, listed
from fedsim.data.reader_interface import Batch, Build, Input
from fedsim.data.tables import cells, roles, splits
from fedsim.data.tables.chunks import Chunk, ChunkReader, Cursor
from fedsim.data.tables.clients import Clients
from fedsim.data.tables.images import Images
from fedsim.data.tables.inputs import Inputs
from fedsim.data.tables.marks import Marks
from fedsim.data.tables.spool import Spool
from fedsim.data.tables.targets import Target

OPTIONS = (
    *("client_column", "label_column", "text_column", "image_column", "label_type"),
    *("ignore_columns", "categorical_columns", "decimal_mark", "missing_values", "spellings"),
    *splits.OPTIONS,
)

_SPLITS = ("train", "validation", "test")
_IN_MEMORY_BYTES = 16 << 20  # Of the spool, and of a batch of images.


def batches(build: Build, read: ChunkReader) -> Iterator[Batch]:
    stream = (chunk for one in build.inputs for chunk in read(one) if chunk.rows)
    sample: list[Chunk] = []
    rows = 0
    while rows < roles.SAMPLE_ROWS and (chunk := next(stream, None)):
        sample.append(chunk)
        rows += chunk.rows
    if not sample:
        return
    assigned = roles.assign(sample, build)
    _say_where(assigned, build)
    progress = tqdm.tqdm(unit=" rows", unit_scale=True, delay=0.5, leave=False, disable=None)
    with tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=str(build.scratch)) as file:
        table = _Table(assigned, build, Spool(file, build.scratch))
        with progress:
            for chunk in itertools.chain(sample, stream):
                table.add(chunk)
                progress.update(chunk.rows)
        yield from table.batches()
    if assigned.client is None:  # A file without rows is still a client.
        empty = (one for one in build.inputs if one.client and not table.rows[one])
        yield from (Batch([], None, one.client, one.split) for one in empty)


def _say_where(assigned: roles.Roles, build: Build) -> None:
    inputs = assigned.inputs or [assigned.image or assigned.target]
    if len(inputs) == 1:
        build.found_in["inputs"] = f'the column "{inputs[0]}"'
    else:
        build.found_in["inputs"] = f"the {len(inputs):,} columns {listed(inputs, most=8)}"
    if not build.config.text_column:
        build.found_in["label"] = f'the column "{assigned.target}"'
    files_are_clients = any(one.client for one in build.inputs)
    if assigned.client:
        build.found_in["clients"] = f'the column "{assigned.client}"'
    elif files_are_clients:
        build.found_in.setdefault("clients", "the names of the files or their folders")
    if assigned.client and files_are_clients and not build.config.client_column:
        build.notes.append(
            f'The column "{assigned.client}" names the clients. To make each file a client '
            "instead, put it in --ignore_columns."
        )


class _Part(NamedTuple):
    """What the first pass keeps of a chunk."""

    source: Input
    rows: range  # Among those of the whole table.
    clients: Any  # What `Clients.add` gave, or None.
    splits: np.ndarray | None  # For each row, a place in _SPLITS.
    place: range  # Of its inputs or texts in the spool.


class _Table:
    def __init__(self, assigned: roles.Roles, build: Build, spool: Spool):
        self.rows: collections.Counter[Input] = collections.Counter()
        self._roles = assigned
        self._build = build
        self._spool = spool
        self._parts: list[_Part] = []
        self._total = 0
        self._marks = Marks(build)
        self._clients = Clients(build)
        self._splitter = splits.Splitter(build, assigned.split or "")
        self._target = Target(assigned.target, assigned.target_is_number, build)
        self._inputs = Inputs(assigned, build, spool)
        self._images = Images(build, spool)
        self._has_text: list[np.ndarray] = []

    def add(self, chunk: Chunk) -> None:
        cursor = Cursor(chunk, self.rows[chunk.source])
        client, split = self._check_columns(cursor)
        clients = row_splits = None
        if client:
            with cursor.reading(client) as column:
                clients = self._clients.add(column, typed=chunk.typed)
        if split:
            with cursor.reading(split) as column:
                names = self._splitter.assign(cells.words(column))
            row_splits = np.argmax(names[:, None] == np.array(_SPLITS), axis=1).astype(np.int8)
        place = self._add_text(cursor) if self._build.config.text_column else self._add(cursor)
        rows = range(self._total, self._total + chunk.rows)
        self._parts.append(_Part(chunk.source, rows, clients, row_splits, place))
        self.rows[chunk.source] += chunk.rows
        self._total = rows.stop
        if self._total > limits.MAX_ROWS:
            raise InputError(
                f"The data is over the limit of {limits.MAX_ROWS:,} examples. Use a part of it."
            )

    def _check_columns(self, cursor: Cursor) -> tuple[str | None, str | None]:
        """Returns the columns of clients and of splits, as far as this chunk's file uses them."""
        assigned = self._roles
        source = cursor.chunk.source
        # A test file needs no clients and no splits, and no file needs a column that is not used.
        client = assigned.client
        split = assigned.split
        if source.split != "train":
            client = client if client and fold(client) in cursor.columns else None
            split = None
        used = (assigned.target, assigned.image, client, split, *assigned.inputs)
        needed = {fold(name) for name in used if name}
        odd = set() if cursor.chunk.sparse else needed - cursor.columns.keys()
        if assigned.inputs:
            odd |= cursor.columns.keys() - assigned.known
        if odd:
            header = "" if cursor.chunk.typed else ", or set --header if one file's was mistaken"
            raise InputError(
                f"{source.path} differs from the first rows in the columns {listed(sorted(odd))}. "
                f"Give all the data the same columns{header}."
            )
        return client, split

    def _add_text(self, cursor: Cursor) -> range:
        with cursor.reading(self._roles.target) as column:
            texts = pc.replace_substring_regex(column.cast(pa.string()), "\r\n?", "\n")
        self._has_text.append(pc.binary_length(texts).fill_null(0).to_numpy() > 0)
        return self._spool.put(pa.record_batch({"text": texts}).serialize().to_pybytes())

    def _add(self, cursor: Cursor) -> range:
        assigned = self._roles
        config = self._build.config
        numeric = [name for name in assigned.inputs if name not in assigned.categorical]
        numeric += [assigned.target] * assigned.target_is_number
        mark = self._marks.of(cursor.chunk, list(map(cursor.column, numeric)))

        def numbers(name: str, column: Any) -> np.ndarray:
            if mark is None:
                self._marks.check_points(name, column, cursor.chunk)
            return cells.numbers(column, mark, config.decimal_mark, config.missing_values)

        with cursor.reading(assigned.target, " Correct it, or set --label_type=class.") as column:
            as_numbers = functools.partial(numbers, assigned.target)
            self._target.add(column, as_numbers, typed=cursor.chunk.typed)
        if not assigned.image:
            return self._inputs.add(cursor, numbers)
        fix = " Correct it, or put the column in --ignore_columns."
        with cursor.reading(assigned.image, fix) as column:
            self._images.add(column, cursor.chunk.source, cursor.rows_before)
        return range(0)

    def batches(self) -> Iterator[Batch]:
        assigned = self._roles
        if assigned.split:
            self._splitter.finish()
        self._marks.settle()
        self._clients.settle(assigned.client)
        if assigned.inputs:
            self._inputs.settle(self._total)
        if self._build.config.text_column:
            y, present = None, np.concatenate(self._has_text)
        else:
            y, present = self._target.settle()
        if left_out := np.count_nonzero(~present):
            self._build.notes.append(
                f'Rows left out because "{assigned.target}" is missing: {left_out:,}.'
            )
        filled = set()
        for split, part, rows in self._selections(present):
            if len(rows):
                filled.add(split)
            clients = None if assigned.client else part.source.client
            if part.clients is not None:
                clients = self._clients.take(part.clients, rows)
            labels = None if y is None else y.take(part.rows.start + rows)
            yield Batch(self._take(part, rows), labels, clients, split)
        self._inputs.note_gaps()
        for split in sorted(self._splits_named() - filled - {"train"}):
            self._build.notes.append(f"The {split} part is left out, since no row has a label.")

    def _splits_named(self) -> set[str]:
        """Those of --split_column that have rows, with a label or not."""
        codes = (np.unique(part.splits) for part in self._parts if part.splits is not None)
        return {_SPLITS[code] for some in codes for code in some}

    def _selections(self, present: np.ndarray) -> Iterator[tuple[str, _Part, np.ndarray]]:
        """Yields the split, the part and the rows within it of each batch."""
        # A split at a time, so that the order does not depend on where a format's chunks end.
        for code in range(len(_SPLITS) if self._roles.split else 1):
            for part in self._parts:
                split = part.source.split
                chosen = present[part.rows.start : part.rows.stop]
                if part.splits is not None:
                    split = _SPLITS[code]
                    chosen = chosen & (part.splits == code)
                elif code != (_SPLITS.index(split) if self._roles.split else 0):
                    continue
                rows = np.flatnonzero(chosen)
                size = len(rows) * math.prod(self._images.shape) if self._roles.image else 0
                for some in np.array_split(rows, 1 + size // _IN_MEMORY_BYTES):
                    yield split, part, some

    def _take(self, part: _Part, rows: np.ndarray) -> Any:
        if self._roles.image:
            return self._images.pixels(part.rows.start + rows)
        if self._roles.inputs:
            return self._inputs.take(part.place, rows)
        schema = pa.schema({"text": pa.string()})
        waiting = pa.ipc.read_record_batch(pa.py_buffer(self._spool.get(part.place)), schema)
        return waiting["text"].take(rows).to_pylist()
