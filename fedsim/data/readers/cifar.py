"""The binary batches of CIFAR-10 and CIFAR-100 (Krizhevsky 2009).

A record is a byte for each label, and then 32 rows of 32 bytes for each of red, green and blue.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fedsim.base.errors import InputError
from fedsim.data import names
from fedsim.data.files import streams
from fedsim.data.reader_interface import Batch, Build

OPTIONS = ("label_column",)

_PIXELS = 3 * 32 * 32
_BATCH_RECORDS = 4096


class _Label(NamedTuple):
    place: int  # In the record.
    classes: int
    names_file: str


# The first label is the default.
_CIFAR_10 = {"label": _Label(0, 10, "batches.meta.txt")}
_CIFAR_100 = {
    "fine_label": _Label(1, 100, "fine_label_names.txt"),
    "coarse_label": _Label(0, 20, "coarse_label_names.txt"),
}


def matches(name: str) -> bool:
    return bool(re.fullmatch(r"(data_batch_\d+|test_batch|train|test)\.bin", name))


def is_likely(path: Path) -> bool:
    """Other programs also write a train.bin."""
    if _labels(path) is _CIFAR_10 or names_files(path):
        return True
    return path.stat().st_size % (len(_CIFAR_100) + _PIXELS) == 0


def names_files(path: Path) -> list[Path]:
    files = (path.with_name(label.names_file) for label in _labels(path).values())
    return [file for file in files if file.is_file()]


def read(build: Build) -> Iterator[Batch]:
    build.found_in["inputs"] = "CIFAR's binary records"
    first = build.inputs[0].path
    labels = _labels(first)
    column = _column(build.config.label_column, list(labels), first)
    build.found_in["label"] = f"each record's {column}"
    if labels is _CIFAR_100 and not build.config.label_column:
        build.note("CIFAR-100's coarse label is left out. --label_column=coarse_label learns it.")
    label = labels[column]
    class_names = _class_names(first.with_name(label.names_file), label.classes)
    for one in build.inputs:
        if _labels(one.path) is not labels:
            raise InputError(f"{first} and {one.path} mix CIFAR-10 and CIFAR-100. Give one alone.")
        for records in _records(one.path, len(labels) + _PIXELS):
            y = records[:, label.place].astype(np.int64)
            if y.max() >= label.classes:
                raise InputError(
                    f"{one.path} is not CIFAR's: it has the {column} {y.max()}, where "
                    f"{label.classes - 1} is the highest. Download it again."
                )
            x = records[:, len(labels) :].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
            named = [class_names[number] for number in y] if class_names else y
            yield Batch(x, named, one.client, one.split)


def _labels(path: Path) -> dict[str, _Label]:
    return _CIFAR_10 if "batch" in path.name.lower() else _CIFAR_100


def _column(wanted: str | None, known: list[str], path: Path) -> str:
    if wanted is None or names.fold(wanted) == "label":  # TFF's name for the fine label.
        return known[0]
    in_full = f"{names.fold(wanted)}_label"
    return in_full if in_full in known else names.find("label_column", wanted, known, path)


def _class_names(path: Path, count: int) -> list[str]:
    if not path.is_file():
        return []
    with streams.reading(path, "class names"):
        lines = [line.strip() for line in streams.read_text(path).splitlines() if line.strip()]
    if len(lines) != count:
        raise InputError(f"{path} names {len(lines)} classes, not {count}. Restore or remove it.")
    return lines


def _records(path: Path, size: int) -> Iterator[np.ndarray]:
    with streams.reading(path, "CIFAR's binary records"), streams.open_bytes(path) as file:
        while content := file.read(_BATCH_RECORDS * size):
            if len(content) % size:
                raise ValueError(f"it ends within a record of {size:,} bytes. Download it again")
            yield np.frombuffer(content, np.uint8).reshape(-1, size)
