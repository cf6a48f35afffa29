"""Readers: a file a format. `interface.Reader` says what each provides."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fedsim.data.reader_interface import Reader

# The values of --data_format, each a module here. In a mixed folder the first that fits wins.
READERS = (
    "idx",
    "hdf5",
    "tff_sqlite",
    "npz",
    "cifar",
    "cmapss",
    "arrays",
    "leaf",
    "parquet",
    "jsonl",
    "csv",
    "images",
    "text",
    "source",
)


def reader(name: str) -> "Reader":
    """Imports a reader only when it is needed, so that --help need not wait for them all."""
    module: Any = importlib.import_module(f"{__name__}.{name}")
    return module
