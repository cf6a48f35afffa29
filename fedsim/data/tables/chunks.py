"""A chunk, which is some rows of one table as named Arrow columns."""

import contextlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedsim.base.errors import InputError
from fedsim.data import limits
from fedsim.data.names import fold
from fedsim.data.reader_interface import Input
from fedsim.data.tables import cells

_SPARK_VECTOR_FIELDS = ["type", "size", "indices", "values"]


class Chunk(NamedTuple):
    """Consecutive rows of one file, with what its reader knows of the file."""

    source: Input
    columns: dict[str, pa.Array]
    rows: int  # How many there are.
    headerless: bool = False
    mark: str | None = None  # The decimal mark that the file suggests: "point" or "comma".
    sparse: bool = False  # Whether a column may be absent because it is missing in every row.
    separator: str | None = None  # Only a text table has one.

    @property
    def typed(self) -> bool:
        """Whether the format has types and a null of its own, so that every text in it is meant."""
        return self.separator is None


# What a reader of tables provides: a function that cuts one file into chunks.
ChunkReader = Callable[[Input], Iterator[Chunk]]


class Cursor:
    """A chunk at its position in its file, so that a bad cell's message can name its row.

    It finds a column by any spelling of its name.
    """

    def __init__(self, chunk: Chunk, rows_before: int):
        self.chunk = chunk
        self.rows_before = rows_before
        self.columns = {fold(name): column for name, column in chunk.columns.items()}

    def column(self, name: str) -> pa.Array:
        """Returns a column, or nulls if the chunk lacks it."""
        column = self.columns.get(fold(name))
        return pa.nulls(self.chunk.rows) if column is None else column

    @contextlib.contextmanager
    def reading(self, name: str, fix: str = "") -> Iterator[pa.Array]:
        """Yields a column, and turns a failure to convert it into an InputError.

        `fix` is the advice for a bad cell that brings none of its own. It starts with a space.
        """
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


def named(names: list[str], arrays: list[pa.Array], source: Input) -> dict[str, pa.Array]:
    """Returns the columns of a chunk by name. A list column `v` becomes `v[0]`, `v[1]`, ..."""
    columns: dict[str, pa.Array] = {}
    seen = set()
    for name, array in zip(names, arrays, strict=True):
        if fold(name) in seen:
            raise InputError(f'{source.path} has two columns named "{name}". Rename one.')
        seen.add(fold(name))
        columns |= _flatten(name, array, limits.MAX_COLUMNS)
    check_width(len(columns), source)
    return columns


def check_width(width: int, source: Input) -> None:
    """Refuses a table with too many columns."""
    if width > limits.MAX_COLUMNS:
        raise InputError(
            f"{source.path} has over {limits.MAX_COLUMNS:,} columns, the limit. Save it as .npz."
        )


def _flatten(name: str, array: pa.Array, max_columns: int) -> dict[str, pa.Array]:
    """Returns a column for each element of a column of lists, at any depth.

    Lists that are uneven or too long stay one column, which is an error only if it is used.
    """
    if isinstance(array, pa.ExtensionArray):  # Arrow's tensors, and Hugging Face's arrays.
        array = array.storage
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if _is_spark_vector(array):
        array = _spark_vectors_to_lists(array, max_columns)
    is_list = hasattr(array.type, "value_type")
    if not is_list:
        return {name: array}
    length = _common_length(pc.list_value_length(array).drop_null(), max_columns)
    if length is None:
        return {name: array}
    columns: dict[str, pa.Array] = {}
    for index in range(length):
        element = pc.list_element(array, index)
        columns |= _flatten(f"{name}[{index}]", element, max_columns // length)
    return columns


def _common_length(lengths: pa.Array, limit: int) -> int | None:
    """Returns the length that all lists have, or None if they differ or are over the limit."""
    match pc.unique(lengths).to_pylist():
        case [length] if length <= limit:
            return int(length)
    return None


def _is_spark_vector(array: pa.Array) -> bool:
    if not pa.types.is_struct(array.type):
        return False
    return [field.name for field in array.type] == _SPARK_VECTOR_FIELDS


def _spark_vectors_to_lists(vectors: pa.StructArray, max_length: int) -> pa.Array:
    """Returns Spark's vectors as lists, or as they are if they do not form a matrix.

    Spark saves each vector either whole, or as its size and the entries that are not zero.
    """
    _, sizes, indices, values = vectors.flatten()
    if sizes.null_count == len(sizes):  # Only a sparse vector has a size.
        return values
    length = _common_length(pc.coalesce(sizes, pc.list_value_length(values)), max_length)
    if length is None:
        return vectors
    is_sparse = sizes.is_valid().to_numpy(zero_copy_only=False)
    sparse_values = values.filter(is_sparse)
    entries = sparse_values.flatten()
    entry_columns = indices.filter(is_sparse).flatten().to_numpy()
    if len(entry_columns) != len(entries):
        return vectors
    if ((entry_columns < 0) | (entry_columns >= length)).any():
        return vectors
    entry_rows = np.flatnonzero(is_sparse)[pc.list_parent_indices(sparse_values).to_numpy()]
    matrix = np.zeros((len(vectors), length))
    matrix[~is_sparse] = values.filter(~is_sparse).flatten().to_numpy().reshape(-1, length)
    matrix[entry_rows, entry_columns] = entries.to_numpy()
    return pa.FixedSizeListArray.from_arrays(matrix.ravel(), length)
