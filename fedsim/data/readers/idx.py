"""MNIST's IDX files, plain or gzipped: an images file with its labels file beside it."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from fedsim.base.errors import InputError
from fedsim.data.file_finder import matching_name
from fedsim.data.files import streams
from fedsim.data.files.folders import File, existing
from fedsim.data.reader_interface import Batch, Build, Example, Options, Reader, write_client_ids

# A file of bytes begins with these, then the number of its axes, then the size of each.
_MAGIC = b"\0\0\x08"
_SIZE = np.dtype(">u4")


class IdxReader(Reader):
    """Finds the images files, and reads each with its labels."""

    def matches(self, name: str) -> bool:
        return "images" in name and "idx3" in name

    def companions(self, path: Path) -> list[File]:
        if path.is_file() and self.matches(matching_name(path)):
            return existing([_labels_file(path)])
        return []

    def read(self, build: Build) -> Iterator[Batch]:
        first = build.inputs[0].path
        build.found_in["inputs"] = f"the file {first.name}"
        build.found_in["label"] = f"the file {_labels_file(first).name}"
        for file in build.inputs:
            labels = _labels_file(file.path)
            x = read_array(file.path)
            y = read_array(labels)
            if y.shape != x.shape[:1] or labels == file.path:
                raise InputError(
                    f"{file.path} has {len(x)} images but {labels} has {y.size} labels."
                )
            yield Batch(x, y, file.client, file.split)

    def write_examples(self, folder: Path, examples: Sequence[Example]) -> Options:
        images = np.array([[[example.value]] for example in examples], np.uint8)
        labels = np.array([example.label for example in examples], np.uint8)
        for name, array in (("images-idx3-ubyte", images), ("labels-idx1-ubyte", labels)):
            header = _MAGIC + bytes([array.ndim]) + np.array(array.shape, _SIZE).tobytes()
            (folder / name).write_bytes(header + array.tobytes())
        return write_client_ids(folder, examples)


def _labels_file(images: Path) -> Path:
    return images.with_name(images.name.replace("images", "labels").replace("idx3", "idx1"))


def read_array(path: Path) -> np.ndarray:
    """Returns the bytes of one IDX file, in their shape."""
    with streams.reading(path, "IDX", IndexError), streams.open_bytes(path) as file:
        start = file.read(len(_MAGIC) + 1)
        num_axes = start[len(_MAGIC)] if start.startswith(_MAGIC) else 0
        if not num_axes:
            raise ValueError("it does not begin as a file of bytes does")
        shape = np.frombuffer(file.read(num_axes * _SIZE.itemsize), _SIZE).tolist()
        values = np.frombuffer(file.read(), np.uint8)
        if math.prod(shape) != len(values):
            raise ValueError("its header does not describe its content. Download it again")
    return values.reshape(shape)
