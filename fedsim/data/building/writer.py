"""Writing a reader's batches to SQLite as they come, so that no build holds all the inputs."""

import hashlib
import json
import sqlite3
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fedsim.base.errors import InputError
from fedsim.data import limits
from fedsim.data.building import client_ids
from fedsim.data.building.owners import NOBODY, Owners
from fedsim.data.reader_interface import Batch, Build
from fedsim.data.store import arrays, labels
from fedsim.data.store.stored import Stored


class Writer:
    def __init__(self, build: Build):
        self._build, self._owners = build, Owners()
        self._rows = self._bytes = 0
        self._labels: list[Any] = []
        self._shapes: dict[str, tuple[str, list[int]]] = {}
        self._hashes: dict[str, Any] = {}
        build.database.execute(arrays.SCHEMA)

    def add(self, batch: Batch) -> None:
        rows = range(self._rows, self._rows + len(batch.x))
        self._owners.add(batch.split, rows, batch.clients)
        if not rows:
            return
        if batch.y is None:
            self._append_texts("x", batch.x)
        else:
            self._append("x", batch.x)
            numbers = isinstance(batch.y, np.ndarray)
            self._labels.append(batch.y if numbers else pa.array(batch.y, pa.string()))
        self._rows = rows.stop
        if self._rows > limits.MAX_ROWS or self._bytes > limits.MAX_BYTES:
            raise InputError(
                f"The data is over the limit of {limits.MAX_ROWS:,} examples or "
                f"{limits.MAX_BYTES >> 30} GiB. Use a part of it."
            )

    def finish(self, source: str, data_format: str, options: dict[str, Any]) -> Stored:
        build, owners = self._build, self._owners
        if not owners.count("train"):
            raise InputError(" ".join([f"{source} holds no training examples.", *build.notes]))
        for split, path in zip(("train", "test"), build.config.client_ids, strict=False):
            owners.replace(split, client_ids.read(path, split, owners.count(split), build))
            build.found_in["clients"] = f"the table {Path(build.config.client_ids[0]).name}"
        kind, classes = "text", list[str]()
        if self._labels:
            kind, y, classes, note = labels.settle(self._labels, build.config.label_type)
            build.notes += [note] if note else []
            self._labels.clear()
            self._append("y", y)
        ids, groups = owners.finish()
        self._append_texts("ids", ids)
        splits = {}
        for split, group in groups.items():
            for name, array in group._asdict().items():
                self._append(f"{split}/{name}", array)
            clients = 0 if ids[group.clients[0]] == NOBODY else len(group.clients)
            splits[split] = {"examples": len(group.rows), "clients": clients}
        content = {name: hashed.hexdigest() for name, hashed in self._hashes.items()}
        # What the columns are called changes no result.
        meaning = build.traits | {"columns": list(build.traits.get("columns", {}).values())}
        digest = hash_json([content, self._shapes, classes, meaning])
        corpus_id = hash_json([digest, options, _hash_tables(build.database)])[:16]
        described = (source, data_format, options, kind, classes, splits, self._shapes)
        stored = Stored(corpus_id, digest, *described, build.traits, build.notes, build.found_in)
        stored.save(build.database)
        return stored

    def _append_texts(self, name: str, texts: Any) -> None:
        content, lengths = arrays.pack(texts)
        self._append(name, content)
        self._append(f"{name}/lengths", lengths)

    def _append(self, name: str, array: np.ndarray) -> None:
        dtype, shape = self._shapes.setdefault(name, (array.dtype.name, [0, *array.shape[1:]]))
        if (dtype, tuple(shape[1:])) != (array.dtype.name, array.shape[1:]):
            raise InputError(
                f"The examples differ in form: some are {dtype} {shape[1:]} and some "
                f"{array.dtype} {list(array.shape[1:])}. Save them all alike."
            )
        shape[0] += len(array)
        content = array.tobytes()
        self._bytes += len(content)
        self._hashes.setdefault(name, hashlib.sha256()).update(content)
        arrays.append(self._build.database, name, content)


def hash_json(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _hash_tables(database: sqlite3.Connection) -> str:
    """Hashes the reader's own tables."""
    hashed = hashlib.sha256()
    query = "SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY name"
    for (name,) in database.execute(query).fetchall():
        if name != "arrays" and not name.startswith("cached_"):
            for row in database.execute(f'SELECT * FROM "{name}"'):
                hashed.update(repr(row).encode())
    return hashed.hexdigest()
