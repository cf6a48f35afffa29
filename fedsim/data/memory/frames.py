"""A pandas DataFrame as the chunks of a table. pandas is loaded only if the user has done so."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, TypeGuard

import pyarrow as pa

from fedsim.data import names
from fedsim.data.reader_interface import Build, Input
from fedsim.data.tables import chunks
from fedsim.data.tables.chunks import Chunk

if TYPE_CHECKING:
    import pandas as pd

_CHUNK_ROWS = 16_384


def is_frame(value: object) -> "TypeGuard[pd.DataFrame]":
    """Returns whether a value is a DataFrame."""
    return "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].DataFrame)


def read_chunks(frame: "pd.DataFrame", source: Input, build: Build) -> Iterator[Chunk]:
    """Yields the rows as the same table in Parquet would give them, less its index."""
    chunks.check_width(len(frame.columns), source)
    if index_names := [str(name) for name in frame.index.names if name is not None]:
        build.note(
            f"The index {names.listed(index_names)} is left out. reset_index() makes it a column."
        )
    column_names = list(map(str, frame.columns))
    columns = [_as_arrow(column) for _, column in frame.items()]
    for start in range(0, len(frame), _CHUNK_ROWS):
        parts = [column[start : start + _CHUNK_ROWS] for column in columns]
        num_rows = min(_CHUNK_ROWS, len(frame) - start)
        yield Chunk(source, chunks.named(column_names, parts, source), num_rows)


def _as_arrow(column: "pd.Series") -> pa.Array:
    import pandas as pd

    if isinstance(column.dtype, pd.IntervalDtype | pd.PeriodDtype):
        column = column.astype("category")
    if isinstance(column.dtype, pd.CategoricalDtype) and isinstance(
        column.cat.categories, pd.IntervalIndex | pd.PeriodIndex
    ):
        column = column.cat.rename_categories(str)  # Such as "(20, 40]", from `pd.cut`.
    try:
        array = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # Its cells are of several types, as 7 and "?" are.
        array = pa.array(column.astype("string"), from_pandas=True)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
