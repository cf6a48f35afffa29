"""Arrays whose memory TensorFlow can use as it is, which saves it two copies."""

import math

import numpy as np

_ALIGNMENT = 64


def take_rows(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Returns `array[rows]`, in memory that is aligned as TensorFlow's own is."""
    shape = (len(rows), *array.shape[1:])
    size = math.prod(shape) * array.itemsize
    room = np.empty(size + _ALIGNMENT, np.uint8)
    start = -room.ctypes.data % _ALIGNMENT
    out = room[start : start + size].view(array.dtype).reshape(shape)
    return np.asarray(array).take(rows, axis=0, out=out, mode="clip")  # "raise" would buffer.


def is_shareable(array: np.ndarray) -> bool:
    """Whether TensorFlow can use the array's memory without a copy."""
    return array.flags.carray and array.size > 0 and array.ctypes.data % _ALIGNMENT == 0
