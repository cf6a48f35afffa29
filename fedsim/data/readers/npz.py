"""NumPy's `.npz`: arrays such as `x`, `y` and `client`, or `x_train`, `y_train`, `x_test`, ..."""

import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from fedsim.data import limits, names
from fedsim.data.arrays import conversion, pickles, roles
from fedsim.data.files import streams
from fedsim.data.layout.split_names import take_split_of_array
from fedsim.data.reader_interface import Batch, Build, Example, Input, Reader

_DAMAGE = (zipfile.BadZipFile, MemoryError, RuntimeError)  # The last is for an encrypted file.


class NpzReader(Reader):
    """Reads the named arrays of each split in a file."""

    suffixes = (".npz",)
    options = ("client_column", *conversion.OPTIONS)

    def read(self, build: Build) -> Iterator[Batch]:
        converter = conversion.Converter(build)
        for file in build.inputs:
            for split, arrays in _arrays_by_split(file, build).items():
                clients = _take_clients(arrays, split, file, build)
                yield from converter.batches(arrays, clients, split, file.path)
        converter.finish()

    def write_examples(self, folder: Path, examples: Sequence[Example]) -> None:
        np.savez(
            folder / "data.npz",
            x=np.array([[example.value] for example in examples], np.float32),
            y=[example.label for example in examples],
            client=[example.client for example in examples],
        )


def _take_clients(
    arrays: dict[str, np.ndarray], split: str, file: Input, build: Build
) -> conversion.Clients:
    """Removes the array of client ids and returns them. Without one, the file is the client."""
    wanted = build.config.own_client_column
    name = names.default_client(list(arrays))
    if wanted and (split == "train" or conversion.has(arrays, wanted)):
        name = names.find("client_column", wanted, list(arrays), file.path)
    if not name:
        return file.client
    build.found_in["clients"] = f'the array "{name}"'
    return conversion.strings(np.atleast_1d(arrays.pop(name)), f'"{name}" in {file.path}')


def _arrays_by_split(file: Input, build: Build) -> dict[str, dict[str, np.ndarray]]:
    """Returns the arrays of each split in the file, by their names less the word for the split."""
    config = build.config
    flagged = {names.fold(name) for name in (*config.ignore_columns, config.split_column or "")}
    splits: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    saved_names = defaultdict(list)
    for name, array in _load(file.path, build).items():
        said, rest = (None, name) if names.fold(name) in flagged else take_split_of_array(name)
        split = said if said and file.split == "train" else file.split
        splits[split][rest] = array
        saved_names[split].append(name)
    # Examples are x_test without y_test, and the row numbers test_idx.
    unlabelled = [split for split, arrays in splits.items() if not _has_label(arrays, build)]
    if "train" in splits and "train" not in unlabelled:
        for split in unlabelled:
            build.note(f"Arrays left out, having no labels: {names.listed(saved_names[split])}.")
            del splits[split]
    return splits


def _has_label(arrays: conversion.Arrays, build: Build) -> bool:
    if wanted := build.config.label_column or build.config.text_column:
        return any(conversion.has(arrays, name) for name in names.meant(wanted, list(arrays)))
    return roles.default_label(list(arrays)) is not None


def _load(path: Path, build: Build) -> conversion.Arrays:
    with streams.reading(path, "NumPy arrays", *_DAMAGE), zipfile.ZipFile(path) as archive:
        entries = archive.infolist()
        unpacked = sum(entry.file_size for entry in entries)
        limits.check_unpacked(path, path.stat().st_size, unpacked)
        arrays = {}
        for entry in entries:
            name = entry.filename.removesuffix(".npy")
            with archive.open(entry) as stream:
                pickles.refuse_objects(stream, path, name, build.roots)
                arrays[name] = np.lib.format.read_array(stream, allow_pickle=False)
        return arrays
