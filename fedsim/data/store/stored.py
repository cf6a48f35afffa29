"""A stored corpus: the parsed examples, before any seed has divided them."""

import contextlib
import dataclasses
import hashlib
import json
import math
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import numpy as np

from fedsim.base.errors import InputError
from fedsim.base.task import Kind
from fedsim.data.groups import Groups
from fedsim.data.store import arrays, cache, derived

VERSION = 1  # The version of the file's layout.
# Raise it when code that the readers share starts to parse the same file differently, so that files
# are read again. A change in the folder `readers` is noticed without it.
READERS_VERSION = 3

_SMALLEST_MAPPED_BYTES = 1 << 20


class SplitCounts(TypedDict):
    """The size of a split, as it was read."""

    examples: int
    clients: int  # 0 if the split names none.


class StoredTarget(TypedDict):
    """One of several targets. They lie side by side in `y`."""

    name: str
    classes: list[str]  # Empty for a regression.
    width: int  # The numbers that it has in a row of `y`.


class Traits(TypedDict, total=False):
    """What a reader says about its examples. The keys and their values count in the digest."""

    columns: dict[str, list[str] | None]  # A table's inputs: their categories, or None for numbers.
    atomizer: str  # The default of --atomizer.
    last_label_only: bool  # Whether only each text's last character is predicted, as in LEAF.
    targets: list[StoredTarget]  # Those of a multi_output task.


class TableDetails(TypedDict):
    """How the first file of a table was laid out."""

    columns: list[str]  # All of them, whatever their roles.
    has_header: bool
    separator: str | None  # Only a text table has one.
    decimal_marks: list[str]  # Those that any of the files showed.


class Details(TypedDict, total=False):
    """How the data names and writes its parts. Nothing here counts in the digest or the id."""

    table: TableDetails
    text: str  # The column or array of the texts that have labels.
    image: str  # A table's column of images.
    labels: list[str]  # The columns or arrays that hold the labels.
    spellings: dict[str, dict[str, str]]  # For a label, how the data writes each of its classes.
    answers: dict[str, list[str]]  # For a label of a multi_label task, its words for 0 and 1.
    arrays: list[tuple[str, list[int], str]]  # Each array of inputs: its name, shape and form.


class StoredText(NamedTuple):
    """One example of a corpus of text."""

    split: str
    client: str  # Empty if the split names no clients.
    text: str


@dataclasses.dataclass(frozen=True)
class Stored:
    """Describes a corpus's file, and reads arrays from it. The fields are saved there as JSON.

    The arrays are `x`, `y` unless it is text, any `weights`, the clients' `ids`, and the `Groups`
    of each split.
    """

    id: str
    digest: str  # Covers the examples and their clients alone; the id also covers the options.
    source: str  # The path that it was read from.
    format: str  # The reader's name.
    options: dict[str, Any]  # The reading options that were set.
    kind: Kind
    classes: list[str]
    splits: dict[str, SplitCounts]
    shapes: dict[str, tuple[str, list[int]]]  # The dtype and shape of each array.
    traits: Traits
    notes: list[str]
    # Where the "inputs", the "label" and the "clients" were found, in words.
    found_in: dict[str, str] = dataclasses.field(default_factory=dict)
    details: Details = dataclasses.field(default_factory=lambda: Details())

    @classmethod
    def open(cls, corpus_id: str) -> "Stored":
        """Reads a corpus's description from the cache, and refuses one that is damaged."""
        with _connect(corpus_id) as database:
            meta = dict(database.execute("SELECT name, value FROM meta"))
            if meta.get("version") != str(VERSION):
                raise sqlite3.DataError(f"its format is {meta.get('version')}, not {VERSION}")
            if _checksum(str(meta.get("corpus"))) != meta.get("sha256"):
                raise sqlite3.DataError("its metadata has changed")
            stored = cls(**json.loads(meta["corpus"]))
            if stored.id != corpus_id:
                raise sqlite3.DataError(f"it was built as {stored.id}")
        return stored

    def save(self, database: sqlite3.Connection) -> None:
        """Writes this description into the database of a corpus that is being built."""
        text = json.dumps(dataclasses.asdict(self))
        meta = {"version": str(VERSION), "corpus": text, "sha256": _checksum(text)}
        database.execute("CREATE TABLE meta (name TEXT PRIMARY KEY, value TEXT NOT NULL)")
        database.executemany("INSERT INTO meta VALUES (?, ?)", meta.items())

    @property
    def path(self) -> Path:
        """The corpus's SQLite file."""
        return cache.path_of(self.id)

    @property
    def has_texts(self) -> bool:
        """Whether `x` holds texts, with labels or without."""
        return "x/lengths" in self.shapes

    def connect(self) -> contextlib.AbstractContextManager[sqlite3.Connection]:
        """Opens the file for reading. An error of SQLite becomes a message for the user."""
        return _connect(self.id)

    def array(self, name: str) -> np.ndarray:
        """Returns a read-only array. A large one is mapped, from a copy that lies in one piece."""
        dtype, shape = self.shapes[name]
        num_bytes = math.prod(shape) * np.dtype(dtype).itemsize

        def chunks() -> Iterator[bytes]:
            with self.connect() as database:
                yield from arrays.read(database, name, num_bytes)

        if num_bytes < _SMALLEST_MAPPED_BYTES:
            return np.frombuffer(b"".join(chunks()), dtype).reshape(shape)
        return derived.array(self.id, ["array", name], dtype, chunks).reshape(shape)

    def strings(self, name: str) -> arrays.Texts:
        """Reads an array of texts: `ids`, or the `x` of a corpus of text."""
        return arrays.Texts.unpack(self.array(name), self.array(f"{name}/lengths"))

    def groups(self, split: str) -> Groups:
        """Reads which rows of a split belong to which client."""
        return Groups(*(self.array(f"{split}/{name}") for name in Groups._fields))

    def texts(self) -> Iterator[StoredText]:
        """Yields every example of a corpus of text."""
        ids = self.strings("ids")
        texts = self.strings("x")
        for split in self.splits:
            groups = self.groups(split)
            for client, row in zip(groups.owners(), groups.rows, strict=True):
                yield StoredText(split, ids[client], texts[row])


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


@contextlib.contextmanager
def _connect(corpus_id: str) -> Iterator[sqlite3.Connection]:
    address = f"{cache.path_of(corpus_id).as_uri()}?immutable=1&mode=ro"
    try:
        with contextlib.closing(sqlite3.connect(address, uri=True)) as database:
            yield database
    except sqlite3.Error as error:
        raise InputError(
            f"The stored corpus {corpus_id} cannot be used: {error}. "
            f"Run `fedsim corpus remove {corpus_id}` and build it again."
        ) from error
    except MemoryError as error:
        raise InputError(f"The corpus {corpus_id} does not fit in memory. Use a part.") from error
