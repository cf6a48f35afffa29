"""Deciding whether labels are classes or numbers, and numbering the classes."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedsim.base.errors import InputError
from fedsim.base.task import Kind
from fedsim.data import limits
from fedsim.data.store import precision

_FEW_VALUES = 20  # Whole numbers that take no more values than this are classes.
_EXACT_DIGITS = 15  # What a float64 surely keeps.


class Labels(NamedTuple):
    """The labels of a whole corpus, as they are stored."""

    kind: Kind
    y: np.ndarray  # Class numbers, or the values to regress on.
    classes: list[str]  # The name of each class.
    note: str | None = None  # Why it is this kind, if that was a guess.


def number_words(parts: list[pa.Array]) -> tuple[list[str], np.ndarray]:
    """Returns the distinct words of these arrays, sorted, and each word's index among them."""
    # One pass through a hash table: with a million words, each look-up misses the cache.
    chunks = pa.chunked_array(parts, pa.string()).dictionary_encode().chunks
    distinct = chunks[0].dictionary  # They all share it.
    order = pc.sort_indices(distinct).to_numpy()
    ranks = order.argsort().astype(np.int32)
    codes = np.concatenate([chunk.indices.to_numpy() for chunk in chunks])
    return distinct.take(order).to_pylist(), ranks[codes]


def settle(parts: list[pa.Array | np.ndarray], label_type: str | None) -> Labels:
    """Joins the batches' labels, which are Arrow arrays of words or NumPy arrays of numbers."""
    words = [part for part in parts if isinstance(part, pa.Array)]
    if not words:
        return _from_numbers(np.concatenate(parts), label_type)
    if label_type == "number" or len(words) < len(parts):
        word = words[0][0]
        raise InputError(f'The labels are to be numbers, but one is "{word}". Correct it.')
    names, y = number_words(words)
    return _classes(y, names)


def are_classes(y: np.ndarray, label_type: str | None) -> bool:
    """Returns whether numbers stand for classes, by --label_type or else by their values."""
    if label_type:
        return label_type == "class"
    if not _are_whole(y):
        return False
    values = np.unique(y)
    counts_up = values[0] in (0, 1) and values[-1] - values[0] == len(values) - 1
    return bool(len(values) <= _FEW_VALUES or counts_up)


def name_of(value: float) -> str:
    """Returns the name of a class that is a number, with every digit that tells it from another."""
    if abs(value) >= 10**_EXACT_DIGITS and value == int(value):
        return str(int(value))
    short = f"{value:.{_EXACT_DIGITS}g}"
    return short if float(short) == value else repr(value)


def check_numbers(y: np.ndarray) -> None:
    """Refuses labels that float32 does not hold."""
    if not (np.abs(y) <= np.finfo(np.float32).max).all():
        raise InputError("A label is missing, infinite or too large. Remove those examples.")


def _from_numbers(y: np.ndarray, label_type: str | None) -> Labels:
    check_numbers(y)
    # Integer arrays hold class numbers already, even if some classes never occur.
    is_numbered = y.dtype.kind in "iu" and 0 <= y.min() <= y.max() < limits.MAX_CLASSES
    if is_numbered and label_type != "number":
        num_classes = max(int(y.max()) + 1, 2)
        return _classes(y, [str(number) for number in range(num_classes)])
    if are_classes(y, label_type):
        values = np.unique(y)
        labels = _classes(values.searchsorted(y), [name_of(value) for value in values.tolist()])
    else:
        labels = Labels("regression", precision.narrowed(y), [])
    is_sure = label_type or len(labels.classes) == 2
    return labels if is_sure else labels._replace(note=_explain_guess(labels, y))


def _explain_guess(labels: Labels, y: np.ndarray) -> str:
    if labels.kind == "classification":
        return (
            f"The label is taken for a class, since it takes {len(labels.classes):,} whole values. "
            "--label_type=number would regress on it."
        )
    reason = "has fractions"
    if _are_whole(y):
        reason = f"takes over {_FEW_VALUES} values that do not count up from 0 or 1"
    return (
        f"The label is taken for a number, since it {reason}. "
        "--label_type=class would classify by it."
    )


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
