"""A stored corpus: the parsed examples, before any seed has divided them."""

import contextlib
import dataclasses
import hashlib
import json
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fedsim.base.errors import InputError
from fedsim.data.groups import Groups
from fedsim.data.store import arrays, cache

VERSION = 1  # Of the layout.
# Raise it when a reader starts to parse the same file differently, so that files are read again.
READERS_VERSION = 2


@dataclasses.dataclass(frozen=True)
class Stored:
    id: str
    digest: str  # Of the examples and their clients alone.
    source: str
    format: str
    options: dict[str, Any]
    kind: str
    classes: list[str]
    splits: dict[str, dict[str, int]]  # The examples and clients of each; 0 if it names none.
    shapes: dict[str, tuple[str, list[int]]]  # The dtype and shape of each array.
    # From the reader: a table's `columns`, a default `atomizer`, `last_label_only` for LEAF.
    traits: dict[str, Any]
    notes: list[str]
    # Where the "inputs", the "label" and the "clients" were found, in words.
    found_in: dict[str, str] = dataclasses.field(default_factory=dict)

    @classmethod
    def open(cls, corpus_id: str) -> "Stored":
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
        text = json.dumps(dataclasses.asdict(self))
        meta = {"version": str(VERSION), "corpus": text, "sha256": _checksum(text)}
        database.execute("CREATE TABLE meta (name TEXT PRIMARY KEY, value TEXT NOT NULL)")
        database.executemany("INSERT INTO meta VALUES (?, ?)", meta.items())

    @property
    def path(self) -> Path:
        return cache.path_of(self.id)

    def connect(self) -> contextlib.AbstractContextManager[sqlite3.Connection]:
        return _connect(self.id)

    def array(self, name: str) -> np.ndarray:
        with self.connect() as database:
            return arrays.read(database, name, *self.shapes[name])

    def strings(self, name: str) -> arrays.Texts:
        return arrays.Texts.unpack(self.array(name), self.array(f"{name}/lengths"))

    def groups(self, split: str) -> Groups:
        return Groups(*(self.array(f"{split}/{name}") for name in Groups._fields))

    def texts(self) -> Iterator[tuple[str, str, str]]:
        """The split, client and text of every example. A split without clients has the id ""."""
        ids, texts = self.strings("ids"), self.strings("x")
        for split in self.splits:
            groups = self.groups(split)
            for client, row in zip(groups.owners(), groups.rows, strict=True):
                yield split, ids[client], texts[row]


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
