"""TFF's SQLite client data: a `tf.train.Example` a row, with its client and split."""

import contextlib
import itertools
import json
import sqlite3
import urllib.parse
from collections.abc import Iterator
from typing import Any

import numpy as np

from fedsim.base.errors import InputError
from fedsim.data import names
from fedsim.data.arrays import conversion
from fedsim.data.files import streams
from fedsim.data.layout import split_names
from fedsim.data.reader_interface import Batch, Build, Input

OPTIONS = (*conversion.OPTIONS, "split_prefix")

_BATCH_ROWS = 1024


def matches(name: str) -> bool:
    return name.endswith((".sqlite", ".sqlite3", ".db"))


def read(build: Build) -> Iterator[Batch]:
    from google.protobuf.message import DecodeError

    converter = conversion.Converter(build)
    build.found_in["clients"] = 'the column "client_id"'
    for one in build.inputs:
        address = f"{one.path.resolve().as_uri()}?mode=ro"
        with (
            streams.reading(one.path, "TFF's SQLite data", sqlite3.Error, DecodeError, TypeError),
            contextlib.closing(sqlite3.connect(address, uri=True)) as database,
        ):
            yield from _batches(database, one, converter, build)
    converter.finish()


def _batches(
    database: sqlite3.Connection, one: Input, converter: conversion.Converter, build: Build
) -> Iterator[Batch]:
    tables = {
        name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
    }
    if not {"examples", "client_metadata"} <= tables:
        raise ValueError("it lacks the tables examples and client_metadata")
    # The format keeps no shapes. These are CIFAR's; an export by fedsim says its own.
    shapes, unquote = {"image": {3072: [32, 32, 3]}}, str
    if "fedsim_features" in tables:
        forms = database.execute("SELECT name, shape FROM fedsim_features")
        shapes = {name: {np.prod(json.loads(shape)): json.loads(shape)} for name, shape in forms}
        unquote = urllib.parse.unquote  # type: ignore[assignment]
    members = database.execute("SELECT split_name, client_id FROM client_metadata").fetchall()
    for name, split in _splits(sorted({name for name, _ in members}), one, build).items():
        for client in (client for member, client in members if member == name):
            yield Batch([], None, unquote(str(client)), split)
        query = "SELECT client_id, serialized_example_proto FROM examples WHERE split_name = ?"
        cursor = database.execute(f"{query} ORDER BY rowid", (name,))
        while rows := list(itertools.islice(cursor, _BATCH_ROWS)):
            clients = [unquote(str(client)) for client, _ in rows]
            arrays = _stack([serialized for _, serialized in rows], shapes)
            yield from converter.batches(arrays, clients, split, one.path)


def _stack(protos: list[bytes], shapes: dict[str, Any]) -> dict[str, np.ndarray]:
    from fedsim.data import tff_example

    examples = [tff_example.parse(proto) for proto in protos]
    if len({frozenset((n, a.size) for n, a in example.items()) for example in examples}) > 1:
        raise ValueError("its examples differ in their features or sizes")
    return {
        name: np.stack([example[name] for example in examples]).reshape(
            len(examples), *shapes.get(name, {}).get(first.size, [first.size])
        )
        for name, first in sorted(examples[0].items())
    }


def _splits(found: list[str], one: Input, build: Build) -> dict[str, str]:
    """Maps the names of the file's splits to fedsim's."""
    sets: dict[str, dict[str, str]] = {}
    for name in found:
        split, prefix = split_names.take_split(name)
        sets.setdefault(prefix, {})[name] = one.split if one.split != "train" else split or "train"
    prefix = build.config.split_prefix or ("" if "" in sets else next(iter(sets), ""))
    if prefix not in sets or (len(sets) > 1 and prefix and not build.config.split_prefix):
        raise InputError(
            f"{one.path} has the splits {names.listed(found)}. "
            f"Set --split_prefix to one of: {names.listed(list(filter(None, sets)))}."
        )
    if left := [name for name in found if name not in sets[prefix]]:
        build.note(f"Splits left out: {names.listed(left)}.")
    return sets[prefix]
