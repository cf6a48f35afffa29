"""A corpus in TFF's SQLite format, as `tff.simulation.datasets.SqlClientData` reads it."""

import collections
import contextlib
import json
import os
import sqlite3
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fedsim.base.errors import InputError
from fedsim.base.files import creating
from fedsim.data import tff_example
from fedsim.data.config import CorpusConfig
from fedsim.data.corpus import without_weights
from fedsim.data.division import divide
from fedsim.data.loading import open_corpus
from fedsim.data.store.arrays import Texts
from fedsim.data.store.stored import Stored

_VERSION = 1
_SCHEMA = """
PRAGMA journal_mode = OFF;
CREATE TABLE examples (
  split_name TEXT NOT NULL, client_id TEXT NOT NULL, serialized_example_proto BLOB NOT NULL);
CREATE TABLE client_metadata (
  client_id TEXT NOT NULL, split_name TEXT NOT NULL, num_examples INTEGER NOT NULL);
CREATE TABLE fedsim_features (version INTEGER, name TEXT, dtype TEXT, shape TEXT);
"""


class _Client(NamedTuple):
    split: str
    id: str
    features: Mapping[str, np.ndarray | Texts]  # Each has a row for each example.


def export(stored: Stored, output: Path, config: CorpusConfig) -> str:
    """Writes the corpus, as `config` divides it, to a new file. Returns what to tell the user."""
    if os.path.lexists(output):
        raise InputError(f"{output} exists. Choose another --output, or remove it.")
    if stored.kind == "text":
        clients = _text_clients(stored, config)
    else:
        clients = _numeric_clients(stored, config)
    try:
        with creating(output) as draft, contextlib.closing(sqlite3.connect(draft)) as database:
            summary = _fill(database, clients)
    except sqlite3.OperationalError as error:
        raise InputError(f"Cannot write {output}: {error}.") from error
    return f"Wrote {output}: {summary}."


def _fill(database: sqlite3.Connection, clients: Iterator[_Client]) -> str:
    """Writes all the tables, and returns a summary of them."""
    database.executescript(_SCHEMA)
    totals: collections.Counter[str] = collections.Counter()
    for client in clients:
        totals[client.split] += _insert_client(database, client)
    # All clients have the same features, so the last one's will do.
    features = [_insert_feature(database, name, rows) for name, rows in client.features.items()]
    database.execute("CREATE INDEX examples_by_client ON examples (client_id, split_name)")
    database.commit()
    splits = [f"{count:,} in {split}" for split, count in totals.items()]
    return f"{', '.join(splits)}; features {', '.join(features)}"


def _insert_client(database: sqlite3.Connection, client: _Client) -> int:
    """Returns the number of the client's examples."""
    # TFF pastes the id into its query unescaped.
    client_id = client.id.replace("%", "%25").replace("'", "%27").replace("\0", "%00")
    examples = []
    for values in zip(*client.features.values(), strict=True):
        serialized = tff_example.serialize(dict(zip(client.features, values, strict=True)))
        examples.append((client.split, client_id, serialized))
    database.executemany("INSERT INTO examples VALUES (?, ?, ?)", examples)
    database.execute(
        "INSERT INTO client_metadata VALUES (?, ?, ?)", (client_id, client.split, len(examples))
    )
    return len(examples)


def _insert_feature(database: sqlite3.Connection, name: str, rows: np.ndarray | Texts) -> str:
    """Records a feature's type and shape, which TFF's format lacks, and returns them in words."""
    dtype = "string"
    shape = []
    if isinstance(rows, np.ndarray):
        dtype = rows.dtype.name
        shape = list(rows.shape[1:])
    database.execute(
        "INSERT INTO fedsim_features VALUES (?, ?, ?, ?)",
        (_VERSION, name, dtype, json.dumps(shape)),
    )
    return f"{name} {dtype} {shape}"


def _numeric_clients(stored: Stored, config: CorpusConfig) -> Iterator[_Client]:
    corpus = open_corpus(stored, config)
    feature = "image" if corpus.task.input_dtype == "uint8" else "x"
    for name, split in corpus.splits().items():
        for index, client in enumerate(split.ids):
            x, y = split.load(np.array([index]))
            features = {feature: x, "label": y}
            if name == "train" and corpus.task.weighted:
                features |= {"label": without_weights(y, corpus.task), "sample_weight": y[:, -1]}
            elif corpus.task.weighted:  # All splits of the file have the same features.
                features["sample_weight"] = np.ones(len(y), np.float32)
            yield _Client(name, client, features)


def _text_clients(stored: Stored, config: CorpusConfig) -> Iterator[_Client]:
    division = divide(stored, None, config)
    texts = stored.strings("x")
    feature = "snippets" if stored.traits.get("atomizer") == "shakespeare" else "text"
    for name, groups in division.splits.items():
        for client, rows in zip(groups.clients, groups.by_client(), strict=True):
            yield _Client(name, division.ids[client], {feature: texts[rows]})
