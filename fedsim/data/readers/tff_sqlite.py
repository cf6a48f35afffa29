"""TFF's SQLite client data: a `tf.train.Example` a row, with its client and split."""

import contextlib
import itertools
import json
import sqlite3
import urllib.parse
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from fedsim.base.errors import InputError
from fedsim.data import names
from fedsim.data.arrays import conversion
from fedsim.data.files import streams
from fedsim.data.layout.split_names import take_split
from fedsim.data.reader_interface import Batch, Build, Example, Input, Reader, by_client

_BATCH_ROWS = 1024
# The format keeps no shapes. An export by fedsim says its own, and otherwise CIFAR's is tried.
_CIFAR_SHAPES = {"image": [32, 32, 3]}
_EXAMPLES = (
    "SELECT client_id, serialized_example_proto FROM examples WHERE split_name = ? ORDER BY rowid"
)


class TffSqliteReader(Reader):
    """Reads the examples' features as named arrays."""

    suffixes = (".sqlite", ".sqlite3", ".db")
    options = (*conversion.OPTIONS, "split_prefix")
    has_shards = False

    def read(self, build: Build) -> Iterator[Batch]:
        from google.protobuf.message import DecodeError

        damage = (sqlite3.Error, DecodeError, TypeError)
        converter = conversion.Converter(build)
        build.found_in["clients"] = 'the column "client_id"'
        for file in build.inputs:
            address = f"{file.path.resolve().as_uri()}?mode=ro"
            with (
                streams.reading(file.path, "TFF's SQLite data", *damage),
                contextlib.closing(sqlite3.connect(address, uri=True)) as database,
            ):
                yield from _batches(database, file, converter, build)
        converter.finish()

    def write_examples(self, folder: Path, examples: Sequence[Example]) -> None:
        from fedsim.data import tff_example

        with contextlib.closing(sqlite3.connect(folder / "data.sqlite")) as database:
            database.executescript(
                "CREATE TABLE examples (split_name, client_id, serialized_example_proto);"
                "CREATE TABLE client_metadata (client_id, split_name, num_examples);"
            )
            for client, own in by_client(examples).items():
                row = (client, len(own))
                database.execute("INSERT INTO client_metadata VALUES (?, 'train', ?)", row)
            for client, value, label in examples:
                proto = tff_example.serialize({"x": np.float32(value), "label": np.int64(label)})
                database.execute("INSERT INTO examples VALUES ('train', ?, ?)", (client, proto))
            database.commit()


def _batches(
    database: sqlite3.Connection, file: Input, converter: conversion.Converter, build: Build
) -> Iterator[Batch]:
    query = "SELECT name FROM sqlite_master WHERE type = 'table'"
    tables = {name for (name,) in database.execute(query)}
    if not {"examples", "client_metadata"} <= tables:
        raise ValueError("it lacks the tables examples and client_metadata")
    is_fedsim_export = "fedsim_features" in tables
    shapes = _CIFAR_SHAPES
    if is_fedsim_export:
        features = database.execute("SELECT name, shape FROM fedsim_features")
        shapes = {name: json.loads(shape) for name, shape in features}

    def client_id(stored: object) -> str:
        return urllib.parse.unquote(str(stored)) if is_fedsim_export else str(stored)

    members = database.execute("SELECT split_name, client_id FROM client_metadata").fetchall()
    split_names = sorted({name for name, _ in members})
    for split_name, split in _choose_splits(split_names, file, build).items():
        for name, client in members:
            if name == split_name:
                yield Batch.empty(client_id(client), split)
        cursor = database.execute(_EXAMPLES, (split_name,))
        while rows := list(itertools.islice(cursor, _BATCH_ROWS)):
            clients = [client_id(client) for client, _ in rows]
            arrays = _stack([proto for _, proto in rows], shapes)
            yield from converter.batches(arrays, clients, split, file.path)


def _stack(protos: list[bytes], shapes: dict[str, list[int]]) -> conversion.Arrays:
    """Parses examples into an array for each feature, in its known shape if that fits."""
    from fedsim.data import tff_example

    examples = [tff_example.parse(proto) for proto in protos]
    sizes = [{name: values.size for name, values in example.items()} for example in examples]
    if any(other != sizes[0] for other in sizes):
        raise ValueError("its examples differ in their features or sizes")
    arrays = {}
    for name, size in sorted(sizes[0].items()):
        shape = shapes[name] if name in shapes and np.prod(shapes[name]) == size else [size]
        stacked = np.stack([example[name] for example in examples])
        arrays[name] = stacked.reshape(len(examples), *shape)
    return arrays


def _choose_splits(split_names: list[str], file: Input, build: Build) -> dict[str, str]:
    """Maps the file's names of splits to fedsim's. Only those of one prefix are read."""
    by_prefix: dict[str, dict[str, str]] = {}
    for name in split_names:
        split, prefix = take_split(name)
        if file.split != "train":
            split = file.split
        by_prefix.setdefault(prefix, {})[name] = split or "train"
    prefix = build.config.split_prefix or ""
    if not prefix and len(by_prefix) == 1:
        (prefix,) = by_prefix
    if prefix not in by_prefix:
        raise InputError(
            f"{file.path} has the splits {names.listed(split_names)}. "
            f"Set --split_prefix to one of: {names.listed(list(filter(None, by_prefix)))}."
        )
    chosen = by_prefix[prefix]
    if left_out := [name for name in split_names if name not in chosen]:
        build.note(f"Splits left out: {names.listed(left_out)}.")
    return chosen
