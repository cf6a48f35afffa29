"""MNIST's IDX files, plain or gzipped: an images file with its labels file beside it."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fedsim.base.errors import InputError
from fedsim.data.files import streams
from fedsim.data.reader_interface import Batch, Build

OPTIONS = ()


def matches(name: str) -> bool:
    return "images" in name and "idx3" in name


def labels_of(path: Path) -> Path:
    return path.with_name(path.name.replace("images", "labels").replace("idx3", "idx1"))


def read(build: Build) -> Iterator[Batch]:
    first = build.inputs[0].path
    build.found_in["inputs"] = f"the file {first.name}"
    build.found_in["label"] = f"the file {labels_of(first).name}"
    for one in build.inputs:
        labels = labels_of(one.path)
        x, y = _array(one.path), _array(labels)
        if y.shape != x.shape[:1] or labels == one.path:
            raise InputError(f"{one.path} has {len(x)} images but {labels} has {y.size} labels.")
        yield Batch(x, y, one.client, one.split)


def _array(path: Path) -> np.ndarray:
    with streams.reading(path, "IDX", IndexError), streams.open_bytes(path) as file:
        start = file.read(4)
        if start[:3] != b"\0\0\x08" or not start[3]:
            raise ValueError("it does not begin as a file of bytes does")
        shape = np.frombuffer(file.read(4 * start[3]), ">u4").tolist()
        values = np.frombuffer(file.read(), np.uint8)
        if math.prod(shape) != len(values):
            raise ValueError("its header does not describe its content. Download it again")
    return values.reshape(shape)
