"""Arrays whose memory TensorFlow can use as it is, which saves it two copies."""

import math

import numpy as np
from numpy.typing import DTypeLike

_ALIGNMENT = 64


def empty_aligned(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Returns an array whose entries are not set, in memory that is aligned as TensorFlow's is."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.empty(size + _ALIGNMENT, np.uint8)
    start = -room.ctypes.data % _ALIGNMENT
    return room[start : start + size].view(dtype).reshape(shape)


def take_rows(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Returns `array[rows]`, in memory that is aligned as TensorFlow's own is."""
    out = empty_aligned((len(rows), *array.shape[1:]), array.dtype)
    return np.asarray(array).take(rows, axis=0, out=out, mode="clip")  # "raise" would buffer.


def is_shareable(array: np.ndarray) -> bool:
    """Whether TensorFlow can use the array's memory without a copy."""
    return array.flags.carray and array.size > 0 and array.ctypes.data % _ALIGNMENT == 0
