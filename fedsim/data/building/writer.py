"""Writing a reader's batches to SQLite as they come, so that no build holds all the inputs."""

import hashlib
import json
import sqlite3
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from fedsim.base.errors import InputError
from fedsim.base.task import Kind
from fedsim.data import limits
from fedsim.data.building import client_ids
from fedsim.data.building.label_collector import LabelCollector
from fedsim.data.building.owners import NOBODY, Owners
from fedsim.data.reader_interface import Batch, Build
from fedsim.data.store import arrays
from fedsim.data.store.stored import SplitCounts, Stored

_ID_CHARACTERS = 16


class Writer:
    """Stores the inputs of each batch at once, and the labels and clients at the end."""

    def __init__(self, build: Build):
        self._build = build
        self._owners = Owners()
        self._labels = LabelCollector(build)
        self._num_rows = 0
        self._num_bytes = 0
        self._shapes: dict[str, tuple[str, list[int]]] = {}
        self._hashes: dict[str, hashlib._Hash] = {}
        build.database.execute(arrays.SCHEMA)

    def add(self, batch: Batch) -> None:
        """Adds a batch's examples after all the earlier ones."""
        rows = range(self._num_rows, self._num_rows + len(batch.x))
        self._owners.add(batch.split, rows, batch.clients)
        if not rows:
            return
        if isinstance(batch.x[0], str):
            self._append_texts("x", batch.x)
        else:
            self._append("x", np.asarray(batch.x))
        if batch.y is not None:
            self._labels.add(batch.y)
        if self._build.config.weight_column:  # A held-out file needs no weights.
            weights = np.ones(len(rows), np.float32) if batch.weights is None else batch.weights
            self._append("weights", weights)
        self._num_rows = rows.stop
        if self._num_rows > limits.MAX_ROWS or self._num_bytes > limits.MAX_BYTES:
            raise InputError(
                f"The data is over the limit of {limits.MAX_ROWS:,} examples or "
                f"{limits.MAX_BYTES >> 30} GiB. Use a part of it."
            )

    def finish(self, source: str, data_format: str, options: dict[str, object]) -> Stored:
        """Writes the labels, the clients and the description, and returns that."""
        build = self._build
        if not self._owners.count("train"):
            raise InputError(" ".join([f"{source} holds no training examples.", *build.notes]))
        self._apply_client_ids()
        kind, classes = self._write_labels()
        splits = self._write_clients()
        digest = self._digest(classes)
        stored = Stored(
            id=hash_json([digest, options, _hash_tables(build.database)])[:_ID_CHARACTERS],
            digest=digest,
            source=source,
            format=data_format,
            options=options,
            kind=kind,
            classes=classes,
            splits=splits,
            shapes=self._shapes,
            traits=build.traits,
            notes=build.notes,
            found_in=build.found_in,
            details=build.details,
        )
        stored.save(build.database)
        return stored

    def _apply_client_ids(self) -> None:
        build = self._build
        tables = build.config.client_ids
        for split, table in zip(("train", "test"), tables, strict=False):
            ids = client_ids.read(table, split, self._owners.count(split), build)
            self._owners.replace(split, ids)
        if tables:
            build.found_in["clients"] = f"the table {Path(tables[0]).name}"

    def _write_labels(self) -> tuple[Kind, list[str]]:
        """Returns the kind of task, and the names of its classes."""
        settled = self._labels.settle()
        if settled is None:
            return "text", []
        del self._labels  # Its memory is needed for the clients.
        self._append("y", settled.y)
        if settled.note:
            self._build.notes.append(settled.note)
        return settled.kind, settled.classes

    def _write_clients(self) -> dict[str, SplitCounts]:
        ids, splits = self._owners.finish()
        self._append_texts("ids", ids)
        counts = {}
        for split, groups in splits.items():
            for name, array in groups._asdict().items():
                self._append(f"{split}/{name}", array)
            num_clients = 0 if ids[groups.clients[0]] == NOBODY else len(groups.clients)
            counts[split] = SplitCounts(examples=len(groups.rows), clients=num_clients)
        return counts

    def _digest(self, classes: list[str]) -> str:
        contents = {name: hashed.hexdigest() for name, hashed in self._hashes.items()}
        traits = self._build.traits
        # What the columns are called changes no result, so only their categories count.
        categories = list(traits.get("columns", {}).values())
        return hash_json([contents, self._shapes, classes, {**traits, "columns": categories}])

    def _append_texts(self, name: str, texts: Iterable[str]) -> None:
        content, lengths = arrays.pack(texts)
        self._append(name, content)
        self._append(f"{name}/lengths", lengths)

    def _append(self, name: str, array: np.ndarray) -> None:
        dtype, shape = self._shapes.setdefault(name, (array.dtype.name, [0, *array.shape[1:]]))
        if array.dtype.name != dtype or list(array.shape[1:]) != shape[1:]:
            raise InputError(
                f"The examples differ in form: some are {dtype} {shape[1:]} and some "
                f"{array.dtype} {list(array.shape[1:])}. Save them all alike."
            )
        shape[0] += len(array)
        content = array.tobytes()
        self._num_bytes += len(content)
        self._hashes.setdefault(name, hashlib.sha256()).update(content)
        arrays.append(self._build.database, name, content)


def hash_json(value: object) -> str:
    """Returns the SHA-256 of a value's JSON, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _hash_tables(database: sqlite3.Connection) -> str:
    """Hashes the tables that the reader added, except those that only speed up the next build."""
    hashed = hashlib.sha256()
    query = "SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY name"
    for (name,) in database.execute(query).fetchall():
        if name != "arrays" and not name.startswith("cached_"):
            for row in database.execute(f'SELECT * FROM "{name}"'):
                hashed.update(repr(row).encode())
    return hashed.hexdigest()
