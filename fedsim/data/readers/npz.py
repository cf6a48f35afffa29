"""NumPy's `.npz`: arrays such as `x`, `y` and `client`, or `x_train`, `y_train`, `x_test`, ..."""

import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from fedsim.data import limits
from fedsim.data.arrays import conversion, named_sets, pickles
from fedsim.data.files import streams
from fedsim.data.reader_interface import Batch, Build, Example, Reader

_DAMAGE = (zipfile.BadZipFile, MemoryError, RuntimeError)  # The last is for an encrypted file.


class NpzReader(Reader):
    """Reads the named arrays of each split in a file."""

    suffixes = (".npz",)
    options = named_sets.OPTIONS

    def read(self, build: Build) -> Iterator[Batch]:
        converter = conversion.Converter(build)
        for file in build.inputs:
            yield from named_sets.batches(load(file.path, build), file, converter, build)
        converter.finish()

    def write_examples(self, folder: Path, examples: Sequence[Example]) -> None:
        np.savez(
            folder / "data.npz",
            x=np.array([[example.value] for example in examples], np.float32),
            y=[example.label for example in examples],
            client=[example.client for example in examples],
        )


def load(path: Path, build: Build) -> conversion.Arrays:
    """Returns the file's arrays, in its order."""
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
