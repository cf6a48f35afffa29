"""Labels that may be a row of numbers for each example: one-hot, multi-label, or to regress on."""

from typing import TypeAlias

import numpy as np
import pyarrow as pa

from fedsim.base.errors import InputError
from fedsim.data.store import labels, precision
from fedsim.data.store.labels import Labels

Part: TypeAlias = pa.Array | np.ndarray  # A batch's labels: words, numbers, or rows of numbers.


def settle(parts: list[Part], label_type: str | None) -> Labels:
    """Joins the batches' labels. Only all of them together show whether rows are one-hot."""
    vectors = [part for part in parts if _is_vectors(part)]
    if not vectors:
        if label_type == "multi_label":
            raise InputError(
                "--label_type=multi_label needs several labels for each example, and there is "
                "one. List their columns in --label_column, or remove the flag."
            )
        return labels.settle(parts, label_type)
    if label_type in (None, "class") and all(map(_is_one_hot, vectors)):
        return _from_one_hot(parts, label_type)
    if label_type == "class":
        raise InputError(
            "--label_type=class needs one class for each example, but the labels are rows that "
            "are not one-hot. Remove the flag."
        )
    if len(vectors) < len(parts) or len({part.shape[1] for part in vectors}) > 1:
        raise InputError("The labels differ in their length. Save them all alike.")
    y = np.concatenate(vectors)
    labels.check_numbers(y)
    if label_type == "number" or not (label_type or is_binary(y)):
        return _regression(y)
    if not is_binary(y):
        raise InputError("--label_type=multi_label needs labels of 0 and 1 alone. Remove it.")
    note = (
        f"The labels are rows of {y.shape[1]} values, 0 or 1, that are not one-hot, so the task is "
        "multi-label. --label_type=number would regress on them."
    )
    names = [str(index) for index in range(y.shape[1])]
    return Labels("multi_label", y.astype(np.float32), names, None if label_type else note)


def is_binary(y: np.ndarray) -> bool:
    """Returns whether every number is 0 or 1."""
    return bool(((y == 0) | (y == 1)).all())


def _is_vectors(part: Part) -> bool:
    return isinstance(part, np.ndarray) and part.ndim > 1


def _is_one_hot(y: np.ndarray) -> bool:
    return is_binary(y) and bool((np.count_nonzero(y, axis=1) == 1).all())


def _from_one_hot(parts: list[Part], label_type: str | None) -> Labels:
    num_classes = max(part.shape[1] for part in parts if _is_vectors(part))
    numbers = [part.argmax(axis=1) if _is_vectors(part) else part for part in parts]
    note = f"The labels are one-hot over {num_classes} classes, and are read as class numbers."
    return labels.settle(numbers, label_type)._replace(note=note)


def _regression(y: np.ndarray) -> Labels:
    note = f"The labels are rows of {y.shape[1]} numbers to regress on, which share one scale."
    if (y >= 0).all() and np.allclose(y.sum(axis=1), 1):
        note += " If they are soft labels, save each row's likeliest class to classify."
    return Labels("regression", precision.narrowed(y.reshape(-1)).reshape(y.shape), [], note)
