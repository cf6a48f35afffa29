"""From one or several arrays of inputs to the `x` that is stored."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from fedsim.base.errors import InputError
from fedsim.data import limits, names
from fedsim.data.arrays import roles
from fedsim.data.reader_interface import Build

_MNIST_SHAPE = (28, 28)
_WHITE = 255

Part = tuple[str, list[int], str]  # An array's name, an example's shape, and "pixels" or "numbers".


def convert(arrays: Mapping[str, np.ndarray], build: Build, where: object) -> np.ndarray:
    """Returns the inputs as one array: of uint8 if they are pixels, or else of float32."""
    for name, array in arrays.items():
        if array.dtype.kind not in roles.NUMBER_KINDS:
            raise InputError(f'"{name}" in {where} is not numbers. Put it in --ignore_columns.')
    is_empty = not len(next(iter(arrays.values())))
    parts = [_describe(name, array, len(arrays) > 1, build) for name, array in arrays.items()]
    if not is_empty:
        first_parts = build.details.setdefault("arrays", parts)
        # Several must all be as the first examples were. The writer checks that of a single one.
        parts = first_parts if len(arrays) > 1 else parts
    if len(arrays) > 1 and not build.config.input_columns:
        build.note(
            f"These arrays are joined as the inputs: {names.listed(list(arrays))}. "
            "Put any that is no input in --ignore_columns."
        )
    return as_described(list(arrays.values()), parts, where)


def as_described(arrays: Sequence[np.ndarray], parts: Sequence[Part], where: object) -> np.ndarray:
    """Returns one array in its part's shape and type, or several joined into flat rows."""
    converted = [_as_part(array, part, where) for array, part in zip(arrays, parts, strict=True)]
    x = converted[0] if len(converted) == 1 else np.hstack(list(map(_flat, converted)))
    limits.check_shape(x.shape, x.itemsize, where)
    return x


def _describe(name: str, array: np.ndarray, is_joined: bool, build: Build) -> Part:
    config = build.config
    shape = list(array.shape[1:]) or [1]
    if not is_joined and shape == [math.prod(_MNIST_SHAPE)]:  # With its shape back, a cnn takes it.
        build.note("The 784 numbers of an example are taken for an image of 28 by 28.")
        shape = list(_MNIST_SHAPE)
    is_called_image = name in ("image", "pixels") or bool(config.image_column)
    may_be_pixels = array.dtype == np.uint8 or is_called_image
    if is_joined and not config.input_columns:  # Arrays that nobody named are joined as they are.
        may_be_pixels = False
    are_pixels = may_be_pixels and len(shape) > 1 and _are_bytes(array)
    if are_pixels and is_joined:
        build.note(f'The array "{name}" is taken for pixels, and divided by {_WHITE}.')
    return name, shape, "pixels" if are_pixels else "numbers"


def _as_part(array: np.ndarray, part: Part, where: object) -> np.ndarray:
    name, shape, form = part
    if _long_axes(array.shape[1:]) not in (_long_axes(shape), [math.prod(shape)]):
        raise InputError(
            f'"{name}" in {where} has examples of shape {list(array.shape[1:])}, and they must be '
            f"{list(shape)}, with a row for each example. Reshape them."
        )
    array = array.reshape(len(array), *shape)
    if form == "pixels":
        if not _are_bytes(array):
            raise InputError(
                f'"{name}" in {where} must be pixels, as whole numbers from 0 to {_WHITE}. Save '
                "them as uint8."
            )
        return array.astype(np.uint8, copy=False)
    with np.errstate(over="ignore"):
        array = array.astype(np.float32, copy=False)
    if not np.isfinite(array).all():
        raise InputError(f"{where} has inputs that are missing or infinite. Fill them in.")
    return array


def _flat(array: np.ndarray) -> np.ndarray:
    rows = array.reshape(len(array), math.prod(array.shape[1:]))
    return rows / np.float32(_WHITE) if rows.dtype == np.uint8 else rows


def _long_axes(shape: Sequence[int]) -> list[int]:
    return [size for size in shape if size != 1]


def _are_bytes(array: np.ndarray) -> bool:
    is_whole = array.dtype.kind in "iu"
    return bool(is_whole and array.min(initial=0) >= 0 and array.max(initial=0) <= _WHITE)
