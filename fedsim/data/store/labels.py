"""Deciding whether labels are classes or numbers, and numbering the classes."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedsim.base.errors import InputError
from fedsim.data import limits
from fedsim.data.store import precision

_FEW = 20


class Labels(NamedTuple):
    kind: str
    y: np.ndarray
    classes: list[str]
    note: str | None = None  # Why it is this kind, if that was a guess.


def number_words(parts: list[Any]) -> tuple[list[str], np.ndarray]:
    """Returns the distinct words of these Arrow arrays, sorted, and the place of each word."""
    # One pass through a hash table: with a million words, each look-up misses the cache.
    chunks = pa.chunked_array(parts, pa.string()).dictionary_encode().chunks
    distinct = chunks[0].dictionary  # They all share it.
    order = pc.sort_indices(distinct).to_numpy()
    places = order.argsort().astype(np.int32)
    codes = np.concatenate([chunk.indices.to_numpy() for chunk in chunks])
    return distinct.take(order).to_pylist(), places[codes]


def settle(parts: list[Any], label_type: str | None) -> Labels:
    """`parts` are Arrow arrays of words, or NumPy arrays of numbers."""
    words = [isinstance(part, pa.Array) for part in parts]
    if any(words):
        if label_type == "number" or not all(words):
            word = parts[words.index(True)][0]
            raise InputError(f'The labels are to be numbers, but one is "{word}". Correct it.')
        names, y = number_words(parts)
        return _classes(y, names)
    y = np.concatenate(parts)
    if not (np.abs(y) <= np.finfo(np.float32).max).all():
        raise InputError("A label is missing, infinite or too large. Remove those examples.")
    # Integer arrays hold class numbers already, even if some classes never occur.
    is_numbered = y.dtype.kind in "iu" and 0 <= y.min() <= y.max() < limits.MAX_CLASSES
    if is_numbered and label_type != "number":
        return _classes(y, [str(number) for number in range(max(int(y.max()) + 1, 2))])
    if are_classes(y, label_type):
        values = np.unique(y)
        settled = _classes(values.searchsorted(y), [name_of(value) for value in values.tolist()])
        note = (
            f"The label is taken for a class, since it takes {len(values):,} whole values. "
            "--label_type=number would regress on it."
        )
        is_plain = len(values) == 2
    else:
        settled = Labels("regression", precision.narrowed(y), [])
        why = f"takes over {_FEW} values that do not count up from 0 or 1"
        note = (
            f"The label is taken for a number, since it {why if _are_whole(y) else 'has fractions'}"
            ". --label_type=class would classify by it."
        )
        is_plain = False
    return settled._replace(note=None if label_type or is_plain else note)


def are_classes(y: np.ndarray, label_type: str | None) -> bool:
    if label_type:
        return label_type == "class"
    if not _are_whole(y):
        return False
    values = np.unique(y)
    counts_up = values[0] in (0, 1) and values[-1] - values[0] == len(values) - 1
    return bool(len(values) <= _FEW or counts_up)


def name_of(value: float) -> str:
    """The name of a class that is a number, with every digit that tells it from another."""
    if abs(value) >= 1e15 and value == int(value):
        return str(int(value))
    short = f"{value:.15g}"
    return short if float(short) == value else repr(value)


def _are_whole(y: np.ndarray) -> bool:
    return bool((y == np.round(y)).all())


def _classes(y: np.ndarray, names: list[str]) -> Labels:
    if len(names) == 1:
        raise InputError(f'Every label is "{names[0]}". Is --label_column the right column?')
    if len(names) > limits.MAX_CLASSES:
        raise InputError(
            f"The labels take {len(names):,} values, and the limit is {limits.MAX_CLASSES:,} "
            "classes. Choose another --label_column, or set --label_type=number."
        )
    return Labels("classification", y.astype(np.int32), names)
