"""TFF's HDF5 client data, laid out as `examples/<client id>/<feature>`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fedsim.data import limits
from fedsim.data.arrays import conversion
from fedsim.data.files import streams
from fedsim.data.reader_interface import Batch, Build, Example, Reader, by_client

if TYPE_CHECKING:
    import h5py

_LAYOUT = "TFF's HDF5 client data (examples/<client>/<feature>)"
_DAMAGE = (KeyError, AttributeError, RuntimeError, TypeError)  # As h5py reports it.


class Hdf5Reader(Reader):
    """Reads each client's group as named arrays."""

    suffixes = (".h5", ".hdf5")
    options = conversion.OPTIONS
    has_shards = False

    def read(self, build: Build) -> Iterator[Batch]:
        import h5py

        converter = conversion.Converter(build)
        build.found_in["clients"] = 'the groups under "examples"'
        for file in build.inputs:
            with streams.reading(file.path, _LAYOUT, *_DAMAGE), h5py.File(file.path) as top:
                for client, arrays in _clients(top, file.path):
                    yield from converter.batches(arrays, client, file.split, file.path)
        converter.finish()

    def write_examples(self, folder: Path, examples: Sequence[Example]) -> None:
        import h5py

        with h5py.File(folder / "data.h5", "w") as top:
            for client, own in by_client(examples).items():
                top[f"examples/{client}/x"] = np.array([[e.value] for e in own], np.float32)
                top[f"examples/{client}/label"] = [e.label for e in own]


def _clients(top: "h5py.File", path: Path) -> Iterator[tuple[str, conversion.Arrays]]:
    """Yields each client's id and arrays, having checked their size against the limits."""
    unpacked = 0
    for client, group in _members(_member(top, "examples")):
        datasets = dict(_members(group))
        for dataset in datasets.values():
            if dataset.external or dataset.is_virtual:
                raise ValueError(f"{dataset.name} lies in another file")
            limits.check_shape(dataset.shape, dataset.dtype.itemsize, path)
            unpacked += dataset.nbytes
        limits.check_unpacked(path, path.stat().st_size, unpacked)
        yield client, {name: dataset[...] for name, dataset in datasets.items()}


def _members(group: "h5py.Group") -> Iterator[tuple[str, "h5py.Group | h5py.Dataset"]]:
    return ((name, _member(group, name)) for name in sorted(group.keys()))


def _member(group: "h5py.Group", name: str) -> "h5py.Group | h5py.Dataset":
    if hasattr(group.get(name, getlink=True), "filename"):
        raise ValueError(f"{name} is a link to another file")
    return group[name]
