"""NumPy's `.npz`: arrays such as `x`, `y` and `client`, or `x_train`, `y_train`, `x_test`, ..."""

import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fedsim.data import limits, names
from fedsim.data.arrays import conversion, pickles, roles
from fedsim.data.files import streams
from fedsim.data.layout.split_names import take_split_of_array
from fedsim.data.reader_interface import Batch, Build, Input

OPTIONS = ("client_column", *conversion.OPTIONS)


def matches(name: str) -> bool:
    return name.endswith(".npz")


def read(build: Build) -> Iterator[Batch]:
    converter = conversion.Converter(build)
    wanted = None if build.config.client_ids else build.config.client_column
    for one in build.inputs:
        for split, arrays in _parts(one, build).items():
            column = names.default_client(list(arrays))
            if wanted and (split == "train" or conversion.has(arrays, wanted)):
                column = names.find("client_column", wanted, list(arrays), one.path)
            clients: str | list[str] | None = one.client
            if column:
                build.found_in["clients"] = f'the array "{column}"'
                ids = np.atleast_1d(arrays.pop(column))
                clients = conversion.strings(ids, f'"{column}" in {one.path}')
            yield from converter.batches(arrays, clients, split, one.path)
    converter.finish()


def _parts(one: Input, build: Build) -> dict[str, dict[str, np.ndarray]]:
    """The arrays of each split in the file, by their names less the word for the split."""
    config = build.config
    parts: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    saved_as = defaultdict(list)
    ignored = set(map(names.fold, config.ignore_columns))
    for name, array in _load(one.path, build).items():
        is_flagged = names.fold(name) in (*ignored, names.fold(config.split_column or ""))
        split, rest = (None, name) if is_flagged else take_split_of_array(name)
        split = one.split if one.split != "train" else split or "train"
        parts[split][rest] = array
        saved_as[split].append(name)
    # Such as x_test without y_test, or the row numbers test_idx.
    unlabelled = [split for split in parts if not _has_label(parts[split], build)]
    if "train" in parts and "train" not in unlabelled:
        for split in unlabelled:
            build.note(f"Arrays left out, having no labels: {names.listed(saved_as[split])}.")
            del parts[split]
    return parts


def _has_label(arrays: conversion.Arrays, build: Build) -> bool:
    if wanted := build.config.label_column or build.config.text_column:
        return conversion.has(arrays, wanted)
    return roles.default_label(list(arrays)) is not None


def _load(path: Path, build: Build) -> dict[str, np.ndarray]:
    errors = (zipfile.BadZipFile, MemoryError, RuntimeError)  # The last, if it is encrypted.
    with streams.reading(path, "NumPy arrays", *errors), zipfile.ZipFile(path) as archive:
        entries = archive.infolist()
        limits.check_unpacked(path, path.stat().st_size, sum(e.file_size for e in entries))
        arrays = {}
        for entry in entries:
            name = entry.filename.removesuffix(".npy")
            with archive.open(entry) as file:
                pickles.refuse_objects(file, path, name, build.roots)
                arrays[name] = np.lib.format.read_array(file, allow_pickle=False)
        return arrays
