"""Some examples from Python, as one table or as named arrays."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fedsim.base.errors import InputError
from fedsim.data import names
from fedsim.data.memory.frames import is_frame

if TYPE_CHECKING:
    import pandas as pd

_WEIGHTS = "sample_weight"  # What the third of (x, y, weights) is called.


class Examples(NamedTuple):
    """A table or arrays. If they were a pair, it also says which names each half had."""

    content: "pd.DataFrame | dict[str, np.ndarray]"
    inputs: tuple[str, ...] = ()  # Empty unless x was a dict.
    labels: tuple[str, ...] = ()  # Empty if the usual names tell.
    are_binary_columns: bool = False  # Whether y was a DataFrame of 0 and 1, now several arrays.


def of(value: object, where: object) -> Examples:
    """Returns a DataFrame, a dict of arrays or a pair (x, y) as examples. It changes nothing."""
    if is_frame(value):
        return Examples(value)
    if isinstance(value, Mapping):
        return Examples(as_arrays(value, where))
    if isinstance(value, tuple | list) and len(value) in (2, 3):
        x, y, *weights = value
        return _of_pair(x, y, dict(zip([_WEIGHTS], weights, strict=False)), where)
    raise InputError(
        f"fedsim cannot read {where}, of the type {type(value).__name__}. Give a path, a "
        "DataFrame, a pair (x, y), a dict of named arrays, a dict from each client's id to one of "
        "those three, or TFF's ClientData."
    )


def as_arrays(named: Mapping[Any, object], where: object) -> dict[str, np.ndarray]:
    """Returns each value as an array of numbers or of texts."""
    return {str(name): as_array(value, f'"{name}" in {where}') for name, value in named.items()}


def as_array(value: object, what: str) -> np.ndarray:
    """Returns a list, a Series or a tensor as an array of numbers or of texts."""
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise InputError(f"{what} has masked values. Fill them in.")
    # NumPy would give every text the room of the longest.
    are_texts = isinstance(value, list | tuple) and any(isinstance(item, str) for item in value[:1])
    try:
        array = np.asarray(value, object if are_texts else None)
        if array.dtype.kind != "O" or all(isinstance(item, str | bytes) for item in array.flat):
            return array
        numbers = np.array(array.tolist())
        if numbers.dtype.kind in "biuf":
            return numbers
    except ValueError:  # Its rows differ in length.
        pass
    raise InputError(
        f"{what} must be an array of numbers or of texts, with rows of one shape and no gaps. "
        "Give mixed columns as a DataFrame, a sparse matrix by its toarray(), and a client's "
        "(x, y) as a tuple."
    )


def _of_pair(x: object, y: object, weights: dict[str, object], where: object) -> Examples:
    inputs = _by_name(x) or {"x": x}
    labels = _by_name(y) or {_label_name(y, inputs): y}
    if both := inputs.keys() & (labels.keys() | weights.keys()):
        raise InputError(f'In {where}, "{min(both)}" is both in x and beside it. Remove it from x.')
    if is_frame(x):
        return Examples(_with_columns(x, labels | weights, where), labels=tuple(labels))
    arrays = as_arrays(inputs | labels | weights, where)
    if not (_by_name(x) or _by_name(y)):
        return Examples(arrays)
    are_binary = all(np.isin(arrays[name], (0, 1)).all() for name in labels)
    return Examples(
        arrays,
        inputs=tuple(inputs),
        labels=tuple(labels),
        are_binary_columns=is_frame(y) and len(labels) > 1 and are_binary,
    )


def _by_name(value: object) -> dict[str, Any]:
    """Returns a DataFrame's columns or a dict's arrays. Any other value has none."""
    if is_frame(value) or isinstance(value, Mapping):
        return {str(name): item for name, item in value.items()}
    return {}


def _label_name(y: object, inputs: Collection[str]) -> str:
    """Returns a Series's own name if the inputs have names too, or else a free, usual one."""
    own = getattr(y, "name", None)
    if isinstance(own, str) and list(inputs) != ["x"]:
        return own
    taken = set(map(names.fold, inputs))
    return next((name for name in ("y", "label") if name not in taken), "target")


def _with_columns(frame: "pd.DataFrame", columns: dict[str, Any], where: object) -> "pd.DataFrame":
    """Returns another frame, with these columns too. Rows match by position, and not by index."""
    joined = frame.copy(deep=False)
    for name, values in columns.items():
        column = values.array if hasattr(values, "array") else np.asarray(values)
        if not column.ndim or len(column) != len(frame):
            raise InputError(f'In {where}, x has {len(frame):,} rows, and "{name}" must have too.')
        if column.ndim > 1:
            rows = column.reshape(len(column), -1)
            column = rows[:, 0] if rows.shape[1] == 1 else list(rows)
        joined[name] = column
    return joined
