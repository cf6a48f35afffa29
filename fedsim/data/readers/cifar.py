"""The binary batches of CIFAR-10 and CIFAR-100 (Krizhevsky 2009).

A record is a byte for each label, and then 32 rows of 32 bytes for each of red, green and blue.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fedsim.base.errors import InputError
from fedsim.data import names
from fedsim.data.file_finder import Input, Root, matching_name
from fedsim.data.files import streams
from fedsim.data.files.folders import File, existing
from fedsim.data.parse_config import ParseConfig
from fedsim.data.reader_interface import Batch, Build, Example, Reader, by_client

_NAME = re.compile(r"(data_batch_\d+|test_batch|train|test)\.bin")
_PIXELS = 3 * 32 * 32
_BATCH_RECORDS = 4096


class _Label(NamedTuple):
    offset: int  # In the record.
    num_classes: int
    names_file: str


# The first label is the default.
_CIFAR_10 = {"label": _Label(0, 10, "batches.meta.txt")}
_CIFAR_100 = {
    "fine_label": _Label(1, 100, "fine_label_names.txt"),
    "coarse_label": _Label(0, 20, "coarse_label_names.txt"),
}


class CifarReader(Reader):
    """Reads the records as images, with class names if their file lies beside them."""

    options = ("label_column",)

    def matches(self, name: str) -> bool:
        return bool(_NAME.fullmatch(name))

    def find(self, root: Root, config: ParseConfig) -> list[Input]:
        inputs = []
        for file in self.matching_files(root):
            if _is_likely_cifar(file.path):
                # Their own names do not say that the data batches are for training.
                split = "test" if "test" in file.path.name.lower() else "train"
                folder = file.name.removesuffix(file.path.name)
                inputs.append(Input.named(file.path, folder + split))
        return inputs

    def companions(self, path: Path) -> list[File]:
        if path.is_file() and self.matches(matching_name(path)):
            return existing(_names_files(path))
        return []

    def read(self, build: Build) -> Iterator[Batch]:
        first = build.inputs[0].path
        labels = _labels_of(first)
        column = _choose_label(build.config.label_column, list(labels), first)
        label = labels[column]
        build.found_in["inputs"] = "CIFAR's binary records"
        build.found_in["label"] = f"each record's {column}"
        if labels is _CIFAR_100 and not build.config.label_column:
            build.note(
                "CIFAR-100's coarse label is left out. --label_column=coarse_label learns it."
            )
        class_names = _class_names(first.with_name(label.names_file), label.num_classes)
        for file in build.inputs:
            if _labels_of(file.path) is not labels:
                raise InputError(
                    f"{first} and {file.path} mix CIFAR-10 and CIFAR-100. Give one alone."
                )
            for records in _records(file.path, len(labels) + _PIXELS):
                numbers = records[:, label.offset].astype(np.int64)
                if numbers.max() >= label.num_classes:
                    raise InputError(
                        f"{file.path} is not CIFAR's: it has the {column} {numbers.max()}, where "
                        f"{label.num_classes - 1} is the highest. Download it again."
                    )
                channels_first = records[:, len(labels) :].reshape(-1, 3, 32, 32)
                x = channels_first.transpose(0, 2, 3, 1)
                y = [class_names[number] for number in numbers] if class_names else numbers
                yield Batch(x, y, file.client, file.split)

    def write_examples(self, folder: Path, examples: Sequence[Example]) -> None:
        for client, own in by_client(examples).items():
            records = np.zeros((len(own), len(_CIFAR_10) + _PIXELS), np.uint8)
            records[:, :2] = [(example.label, example.value) for example in own]
            (folder / client).mkdir()
            records.tofile(folder / client / "data_batch_1.bin")


def _labels_of(path: Path) -> dict[str, _Label]:
    return _CIFAR_10 if "batch" in path.name.lower() else _CIFAR_100


def _is_likely_cifar(path: Path) -> bool:
    """Other programs also write a train.bin."""
    if _labels_of(path) is _CIFAR_10 or _names_files(path):
        return True
    return path.stat().st_size % (len(_CIFAR_100) + _PIXELS) == 0


def _names_files(path: Path) -> list[Path]:
    files = (path.with_name(label.names_file) for label in _labels_of(path).values())
    return [file for file in files if file.is_file()]


def _choose_label(wanted: str | None, known: list[str], path: Path) -> str:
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
