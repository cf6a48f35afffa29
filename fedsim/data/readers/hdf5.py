"""TFF's HDF5 client data, laid out as `examples/<client id>/<feature>`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fedsim.data import limits
from fedsim.data.arrays import conversion
from fedsim.data.files import streams
from fedsim.data.reader_interface import Batch, Build

OPTIONS = conversion.OPTIONS

_LAYOUT = "TFF's HDF5 client data (examples/<client>/<feature>)"
_DAMAGE = (KeyError, AttributeError, RuntimeError, TypeError)  # As h5py reports it.


def matches(name: str) -> bool:
    return name.endswith((".h5", ".hdf5"))


def read(build: Build) -> Iterator[Batch]:
    import h5py

    converter = conversion.Converter(build)
    build.found_in["clients"] = 'the groups under "examples"'
    for path, split, *_ in build.inputs:
        with streams.reading(path, _LAYOUT, *_DAMAGE), h5py.File(path) as file:
            unpacked = 0
            for client, group in _members(_own(file, "examples")):
                datasets = dict(_members(group))
                for dataset in datasets.values():
                    _check(dataset, path)
                    unpacked += dataset.nbytes
                limits.check_unpacked(path, path.stat().st_size, unpacked)
                arrays = {name: dataset[...] for name, dataset in datasets.items()}
                yield from converter.batches(arrays, client, split, path)
    converter.finish()


def _members(group: Any) -> Iterator[tuple[str, Any]]:
    return ((member, _own(group, member)) for member in sorted(group.keys()))


def _own(parent: Any, name: str) -> Any:
    if hasattr(parent.get(name, getlink=True), "filename"):
        raise ValueError(f"{name} is a link to another file")
    return parent[name]


def _check(dataset: Any, path: Path) -> None:
    if dataset.external or dataset.is_virtual:
        raise ValueError(f"{dataset.name} lies in another file")
    conversion.check_shape(dataset.shape, dataset.dtype.itemsize, path)
