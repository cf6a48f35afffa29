"""A set of named arrays, as in one `.npz`. Their names may give splits, and one may be clients."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from fedsim.data import names
from fedsim.data.arrays import conversion, roles
from fedsim.data.layout.split_names import take_split_of_array
from fedsim.data.reader_interface import Batch, Build, Input

OPTIONS = ("client_column", *conversion.OPTIONS)


def batches(
    arrays: conversion.Arrays, file: Input, converter: conversion.Converter, build: Build
) -> Iterator[Batch]:
    """Yields the examples of each split in the set."""
    for split, own in _arrays_by_split(arrays, file, build).items():
        clients = take_clients(own, split, file, build)
        yield from converter.batches(own, clients, split, file.path)


def take_clients(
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


def _arrays_by_split(
    arrays: conversion.Arrays, file: Input, build: Build
) -> dict[str, dict[str, np.ndarray]]:
    """Returns the arrays of each split in the file, by their names less the word for the split."""
    config = build.config
    whole_names = (*config.ignore_columns, *config.input_columns, config.split_column or "")
    flagged = set(map(names.fold, whole_names))
    splits: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    saved_names = defaultdict(list)
    for name, array in arrays.items():
        said, rest = (None, name) if names.fold(name) in flagged else take_split_of_array(name)
        split = said if said and file.split == "train" else file.split
        splits[split][rest] = array
        saved_names[split].append(name)
    # Examples are x_test without y_test, and the row numbers test_idx.
    unlabelled = [split for split, own in splits.items() if not _has_label(own, build)]
    if "train" in splits and "train" not in unlabelled:
        for split in unlabelled:
            build.note(f"Arrays left out, having no labels: {names.listed(saved_names[split])}.")
            del splits[split]
    return splits


def _has_label(arrays: conversion.Arrays, build: Build) -> bool:
    if wanted := build.config.label_column or build.config.text_column:
        return any(conversion.has(arrays, name) for name in names.meant(wanted, list(arrays)))
    return roles.default_label(list(arrays)) is not None
