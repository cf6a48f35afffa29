"""Some rows of one table, and how their columns are named."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedsim.base.errors import InputError
from fedsim.data import limits
from fedsim.data.names import fold
from fedsim.data.reader_interface import Input
from fedsim.data.tables import cells

_SPARK_VECTOR = ["type", "size", "indices", "values"]


class Chunk(NamedTuple):
    source: Input
    columns: dict[str, Any]  # Arrow arrays.
    rows: int
    headerless: bool = False
    mark: str | None = None  # The decimal mark that the file suggests.
    sparse: bool = False  # Whether a column may be absent because it is missing in every row.
    separator: str | None = None  # Of a text table.

    @property
    def typed(self) -> bool:
        """Whether the format has a null of its own, so that every text in it is meant."""
        return self.separator is None


ChunkReader = Callable[[Input], Iterator[Chunk]]


class Cursor:
    """A chunk's columns by any spelling of their names, with their faults put into words."""

    def __init__(self, chunk: Chunk, rows_before: int):
        self.chunk = chunk
        self.rows_before = rows_before  # In the chunk's file.
        self.columns = {fold(name): column for name, column in chunk.columns.items()}

    def column(self, name: str) -> Any:
        found = self.columns.get(fold(name))
        return pa.nulls(self.chunk.rows) if found is None else found

    @contextlib.contextmanager
    def reading(self, name: str, fix: str = "") -> Iterator[Any]:
        path = self.chunk.source.path
        try:
            yield self.column(name)
        except cells.BadCell as error:
            row = self.rows_before + error.row + 1
            advice = fix if error.fix is None else error.fix
            raise InputError(f'{path}, data row {row}, "{name}": {error}.{advice}') from error
        except pa.ArrowNotImplementedError as error:
            raise InputError(
                f'"{name}" in {path} is nested or uneven. Put it in --ignore_columns.'
            ) from error
        except pa.ArrowInvalid as error:
            raise InputError(
                f'"{name}" in {path} holds bytes that are neither text nor images. Put it in '
                "--ignore_columns."
            ) from error


def named(names: list[str], arrays: list[Any], source: Input) -> dict[str, Any]:
    """Pairs names with arrays. A list column `v` becomes `v[0]`, `v[1]` and so on."""
    columns: dict[str, Any] = {}
    seen = set()
    for name, array in zip(names, arrays, strict=True):
        if fold(name) in seen:
            raise InputError(f'{source.path} has two columns named "{name}". Rename one.')
        seen.add(fold(name))
        columns |= _elements(name, array, limits.MAX_COLUMNS)
    check_width(len(columns), source)
    return columns


def _elements(name: str, array: Any, most: int) -> dict[str, Any]:
    """Lists that are uneven, or hold over `most` numbers, stay one column: an error if used."""
    if isinstance(array, pa.ExtensionArray):  # Arrow's tensors, and Hugging Face's arrays.
        array = array.storage
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if pa.types.is_struct(array.type) and [field.name for field in array.type] == _SPARK_VECTOR:
        array = _dense(array, most)
    if not hasattr(array.type, "value_type"):
        return {name: array}
    lengths = pc.unique(pc.list_value_length(array)).drop_null().to_pylist()
    if len(lengths) != 1 or lengths[0] > most:
        return {name: array}
    columns: dict[str, Any] = {}
    for index in range(lengths[0]):
        columns |= _elements(f"{name}[{index}]", pc.list_element(array, index), most // lengths[0])
    return columns


def _dense(vectors: Any, most: int) -> Any:
    """Spark saves each vector either whole, or as its size and the entries that are not zero."""
    _, sizes, indices, values = vectors.flatten()
    if sizes.null_count == len(sizes):
        return values
    lengths = pc.unique(pc.coalesce(sizes, pc.list_value_length(values))).to_pylist()
    if len(lengths) != 1 or lengths[0] > most:
        return vectors
    is_sparse = sizes.is_valid().to_numpy(zero_copy_only=False)
    places = indices.filter(is_sparse).flatten().to_numpy()
    entries = values.filter(is_sparse)
    if len(places) != len(entries.flatten()) or ((places < 0) | (places >= lengths[0])).any():
        return vectors
    dense = np.zeros((len(vectors), lengths[0]))
    dense[~is_sparse] = values.filter(~is_sparse).flatten().to_numpy().reshape(-1, lengths[0])
    rows = np.flatnonzero(is_sparse)[pc.list_parent_indices(entries).to_numpy()]
    dense[rows, places] = entries.flatten().to_numpy()
    return pa.FixedSizeListArray.from_arrays(dense.ravel(), lengths[0])


def check_width(width: int, source: Input) -> None:
    if width > limits.MAX_COLUMNS:
        raise InputError(
            f"{source.path} has over {limits.MAX_COLUMNS:,} columns, the limit. Save it as .npz."
        )
