"""Building a corpus from Python's objects. Its id is a digest of their content, as for files."""

import dataclasses
import itertools
import uuid
from collections.abc import Iterable, Iterator
from typing import Any

from fedsim.base import user_code
from fedsim.base.errors import InputError
from fedsim.data import names
from fedsim.data.arrays import conversion, named_sets
from fedsim.data.building import builder
from fedsim.data.config import ReadConfig
from fedsim.data.memory import frames, parts, tff_clients
from fedsim.data.memory.examples import Examples
from fedsim.data.memory.parts import Part
from fedsim.data.parse_config import ParseConfig
from fedsim.data.reader_interface import Batch, Build, Root
from fedsim.data.store import cache
from fedsim.data.store.stored import Stored
from fedsim.data.tables import rows


def holds_objects(config: ReadConfig) -> bool:
    """Returns whether `data` or `test_data` is a Python object, or was one in another program."""
    return any(
        user_code.is_object_reference(text or "") for text in (config.data, config.test_data)
    )


def build_corpus(config: ReadConfig) -> Stored:
    """Stores the objects in `data` and `test_data`. They may change, so each call reads them."""
    objects = {"train": _object_in(config.data, "data")}
    if config.test_data is not None:
        objects["test"] = _object_in(config.test_data, "test_data")
    is_client_data = tff_clients.is_client_data(objects["train"])

    def read(build: Build) -> Iterator[Batch]:
        found = (part for split, data in objects.items() for part in parts.of(data, split, build))
        for part in found:
            if part.examples is None:
                yield Batch.empty(part.source.client, part.source.split)
                continue
            is_table = frames.is_frame(part.examples.content)
            _refuse_unused(config, is_table, is_client_data)
            build.config = _with_roles(build.config, part.examples)
            remaining = itertools.chain([part], found)
            if is_table:
                yield from _read_frames(remaining, build)
            else:
                yield from _read_arrays(remaining, build, is_client_data)

    data_format = "client_data" if is_client_data else "python"
    with cache.draft(uuid.uuid4().hex) as draft:
        source = f"Python's {type(objects['train']).__name__}"
        return builder.store(config, draft, data_format, source, read, repeat_notes=False)


def _object_in(value: str | None, flag: str) -> Any:
    if isinstance(value, user_code.ObjectReference):
        return value.target
    if value and user_code.is_object_reference(value):
        raise InputError(
            f"--{flag}={value} was a Python object in the program that gave it, and is not at hand "
            "here. Give it again, or its corpus's id from `fedsim corpus list`."
        )
    raise InputError("Give data and test_data both as Python objects, or both as paths.")


def _refuse_unused(config: ReadConfig, is_table: bool, is_client_data: bool) -> None:
    used = {"test_data", "client_ids"}
    if is_table:
        builder.refuse_unused(config, used.union(rows.OPTIONS), "for a DataFrame")
    elif is_client_data:
        builder.refuse_unused(config, used.union(conversion.OPTIONS), "for ClientData")
    else:
        builder.refuse_unused(config, used.union(named_sets.OPTIONS), "for arrays")


def _with_roles(config: ParseConfig, first: Examples) -> ParseConfig:
    """Returns the config with the options that a pair (x, y) stands for."""
    if not first.labels:
        return config
    given = names.meant(config.label_column, first.labels) if config.label_column else first.labels
    if set(map(names.fold, given)) != set(map(names.fold, first.labels)):
        raise InputError(
            f"--label_column: the pair's y is the label already ({names.listed(first.labels)}). "
            "Remove the flag."
        )
    options: dict[str, Any] = {"label_column": config.label_column or first.labels}
    if first.are_binary_columns and not config.label_type:
        options["label_type"] = "multi_label"
    if not (config.input_columns or config.text_column or config.image_column):
        client = config.own_client_column or names.default_client(first.inputs)
        others = [client, config.split_column, config.weight_column, *config.ignore_columns]
        has_role = {names.fold(name) for name in others if name}
        options["input_columns"] = [
            name for name in first.inputs if names.fold(name) not in has_role
        ]
    return dataclasses.replace(config, **options)


def _read_frames(found: Iterable[Part], build: Build) -> Iterator[Batch]:
    tables = {}
    for source, examples in found:
        if examples is None or not frames.is_frame(examples.content):
            raise InputError(
                f"The first examples are a DataFrame, so {source.path} must be one too."
            )
        tables[source] = examples.content
    build.inputs = list(tables)
    first = build.inputs[0].path  # It lies in the working folder, where images are looked for.
    build.roots = [Root(first, first, "train", [])]
    return rows.batches(build, lambda source: frames.read_chunks(tables[source], source, build))


def _read_arrays(found: Iterable[Part], build: Build, is_client_data: bool) -> Iterator[Batch]:
    converter = conversion.Converter(build)
    for source, examples in found:
        if examples is None:
            yield Batch.empty(source.client, source.split)
        elif not isinstance(examples.content, dict):
            raise InputError(f"The first examples are arrays, so {source.path} must be arrays too.")
        elif is_client_data or examples.labels:  # These names say nothing of splits.
            arrays = examples.content
            clients: conversion.Clients = source.client
            if not is_client_data:
                clients = named_sets.take_clients(arrays, source.split, source, build)
            yield from converter.batches(arrays, clients, source.split, source.path)
        else:
            yield from named_sets.batches(examples.content, source, converter, build)
    converter.finish()
