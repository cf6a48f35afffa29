"""Readers: a file a format. `fedsim/data/reader_interface.py` says how to write one."""

import functools
import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fedsim.data.reader_interface import Reader

# The values of --data_format, each the name of a file in this folder. In a folder of data that
# mixes formats, the first that fits wins.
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


@functools.cache
def get_reader(name: str) -> "Reader":
    """Returns the reader of a format. It is imported only now, so that --help need not wait."""
    from fedsim.data.reader_interface import Reader

    module = importlib.import_module(f"{__name__}.{name}")
    classes = [
        value
        for value in vars(module).values()
        if isinstance(value, type)
        and issubclass(value, Reader)
        and value.__module__ == module.__name__
    ]
    if len(classes) != 1:
        raise NotImplementedError(f"{module.__file__} must define exactly one subclass of Reader.")
    return classes[0]()
