"""Tensors of fixed shape that stand for tensors whose lengths differ from lane to lane.

A client's last batch is short, but all lanes run one program of one shape. So a tensor is padded
to the most that it can hold, and carries the real length of each padded axis. Padding may hold
anything, even NaN: every operation that reads along a padded axis masks it first.

In this folder, an axis's "size" includes its padding, and its "length" does not.
"""

import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from fedsim.runtime.compiler.plan import CannotLowerError

Array = np.ndarray | jax.Array
Lengths = Mapping[int, Array]  # The real length of each padded axis.

_MAX_AXIS_SIZE = 2**30  # A larger bound comes only from the range of the integer's type.


class Bounds(NamedTuple):
    """The least and the most that each entry of a tensor can be, as float64."""

    lower: np.ndarray
    upper: np.ndarray


class Layout(NamedTuple):
    """A shape with its padding, and the real lengths of the axes that are padded."""

    shape: tuple[int, ...]
    lengths: dict[int, Array]


class Tensor:
    """An array with padding. It is a constant, known while compiling, if the array is NumPy's."""

    # How it was made, which can tell the length of a slice `x[start : start + n]`.
    addends: "tuple[Tensor, Tensor] | None" = None
    stacked_from: "list[Tensor] | None" = None  # The scalars of a vector.

    def __init__(self, array: Array, lengths: Lengths | None = None, bounds: Bounds | None = None):
        self._array = array if isinstance(array, jax.Array) else np.asarray(array)
        self.shape: tuple[int, ...] = self._array.shape
        self.dtype: np.dtype = self._array.dtype
        self.lengths: Lengths = lengths or {}
        self._bounds = bounds

    @property
    def array(self) -> Array:
        """All the entries, the padding included."""
        return self._array

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_constant(self) -> bool:
        return isinstance(self._array, np.ndarray) and not self.lengths

    @property
    def bounds(self) -> Bounds:
        """The range of each entry. Where nothing is known, it is the range of the type."""
        if self.is_constant:
            value = np.asarray(self.array, np.float64)
            return Bounds(value, value)
        if self._bounds is not None:
            return self._bounds
        smallest, largest = dtype_bounds(self.dtype)
        return Bounds(np.full(self.shape, smallest), np.full(self.shape, largest))

    def constant(self) -> np.ndarray:
        """Returns the value of an operand that must not depend on the data, such as an axis."""
        if not self.is_constant:
            raise CannotLowerError("an axis or a size in it depends on the data")
        return np.asarray(self.array)

    def length(self, axis: int) -> Array | int:
        """Returns how many entries along an axis are real."""
        return self.lengths.get(axis, self.shape[axis])

    def with_array(self, array: Array) -> "Tensor":
        """Returns a tensor of other entries, with the same real lengths."""
        return Tensor(array, self.lengths)

    def masked(self, axes: Iterable[int] | None = None, fill: float = 0) -> Array:
        """Returns the array with `fill` in the padding of these axes, or of all."""
        if axes is None:
            axes = self.lengths
        padded_axes = [axis for axis in axes if axis in self.lengths]
        if not padded_axes:
            return self.array
        masks = (positions(self.shape, axis) < self.lengths[axis] for axis in padded_axes)
        is_real = functools.reduce(jnp.logical_and, masks)
        return jnp.where(is_real, self.array, np.asarray(fill, self.dtype))

    def take(self, indices: Array, axis: int) -> Array:
        """Gathers along an axis. An index out of range gives NaN, or the nearest integer entry."""
        if isinstance(self._array, np.ndarray) and isinstance(indices, np.ndarray):
            return np.take(self.array, indices, axis, mode="clip")
        if indices.ndim == 0:
            return jax.lax.dynamic_index_in_dim(self.array, indices, axis, keepdims=False)
        mode = "fill" if self.dtype.kind == "f" else "clip"
        return jnp.take(self.array, indices, axis, mode=mode)

    def cropped(self, shape: Sequence[int]) -> "Tensor":
        """Returns the tensor with less padding, where another operand shows that less is enough."""
        if tuple(shape) == self.shape:
            return self
        for axis, size in enumerate(shape):
            if size != self.shape[axis] and axis not in self.lengths:
                raise CannotLowerError(f"it combines tensors of shapes {self.shape} and {shape}")
        return self.with_array(self.array[tuple(map(slice, shape))])


class ClientRows(Tensor):
    """A client's examples, which stay where they are in the corpus until a batch is taken."""

    def __init__(self, corpus: Array, first_row: Array, num_rows: Array, max_rows: int):
        super().__init__(corpus, {0: num_rows})
        self.shape = (max_rows, *corpus.shape[1:])
        self._first_row = first_row

    @property
    def array(self) -> Array:
        return self.take(np.arange(self.shape[0], dtype=np.int32), 0)

    def take(self, indices: Array, axis: int) -> Array:
        if axis != 0:
            return super().take(indices, axis)
        return jnp.take(self._array, self._first_row + indices, 0, mode="clip")


def require(condition: object, what: str) -> None:
    """Refuses the computation unless the condition holds. `what` names what it has instead."""
    if not condition:
        raise CannotLowerError(f"it has {what}")


def require_unpadded(tensor: Tensor, *axes: int) -> None:
    """Refuses the computation if the tensor is padded along one of these axes."""
    is_padded = any(axis % tensor.rank in tensor.lengths for axis in axes)
    require(not is_padded, "an operation along the examples that lanes cannot mask")


def dtype_bounds(dtype: np.dtype) -> tuple[float, float]:
    """Returns the least and the most that a type can hold."""
    if dtype.kind in "iu":
        return float(np.iinfo(dtype).min), float(np.iinfo(dtype).max)
    if dtype.kind == "b":
        return 0.0, 1.0
    return -np.inf, np.inf


def array_module(*tensors: Tensor) -> ModuleType:
    """Returns NumPy for constants, so that the result is a constant too, and otherwise JAX's."""
    return np if all(tensor.is_constant for tensor in tensors) else jnp


def positions(shape: Sequence[int], axis: int) -> jax.Array:
    """Returns 0, 1, 2 and so on along one axis, to be broadcast along the others."""
    thin_shape = [size if other == axis else 1 for other, size in enumerate(shape)]
    return jax.lax.broadcasted_iota(np.int32, thin_shape, axis)


def bounded(array: Array, lower: np.ndarray, upper: np.ndarray) -> Tensor:
    """Returns a tensor whose entries lie within bounds. Bounds that meet make a constant."""
    if np.array_equal(lower, upper):
        return Tensor(np.asarray(lower).astype(array.dtype))
    return Tensor(array, bounds=Bounds(np.asarray(lower), np.asarray(upper)))


def size_up_to(size: Array, upper: np.ndarray) -> Tensor:
    """Returns a size that depends on the data, and lies between 0 and `upper`."""
    return Tensor(size, bounds=Bounds(np.zeros(()), upper))


def entry(vector: Tensor, index: int) -> Tensor:
    """Returns one scalar of a small tensor, such as a shape, with its bounds."""
    if vector.stacked_from:
        return vector.stacked_from[index]
    scalar = vector.array.reshape(-1)[index]
    if vector.is_constant:
        return Tensor(scalar)
    lower, upper = (bound.reshape(-1)[index] for bound in vector.bounds)
    return bounded(scalar, lower, upper)


def entries(vector: Tensor) -> list[Tensor]:
    """Returns all the scalars of a small tensor, with their bounds."""
    return [entry(vector, index) for index in range(math.prod(vector.shape))]


def layout(sizes: Sequence[Tensor]) -> Layout:
    """Returns the layout of a tensor whose axes have these lengths, each padded to its bound."""
    shape = tuple(int(size.bounds.upper) for size in sizes)
    if max(shape, default=0) > _MAX_AXIS_SIZE:
        raise CannotLowerError("the size of a tensor in it depends on the data, without a bound")
    lengths = {
        axis: size.array.astype(np.int32) for axis, size in enumerate(sizes) if not size.is_constant
    }
    return Layout(shape, lengths)


def select_lengths(lengths: Lengths, axes: Sequence[int | None]) -> dict[int, Array]:
    """Returns the lengths of a result whose axes are these of its source. None is a new axis."""
    return {new: lengths[old] for new, old in enumerate(axes) if old is not None and old in lengths}


def crop_to_broadcast(tensors: Sequence[Tensor]) -> tuple[list[Tensor], dict[int, Array]]:
    """Crops operands so that they broadcast together. Also returns the lengths of the result."""
    if not any(tensor.lengths for tensor in tensors):
        return list(tensors), {}
    rank = max(tensor.rank for tensor in tensors)
    shapes = [list(tensor.shape) for tensor in tensors]
    lengths = {}
    for axis in range(-rank, 0):  # Broadcasting matches axes from the end.
        with_axis = [i for i, tensor in enumerate(tensors) if tensor.rank >= -axis]
        padded = [i for i in with_axis if tensors[i].rank + axis in tensors[i].lengths]
        not_broadcast = [i for i in with_axis if shapes[i][axis] != 1]
        size = min((shapes[i][axis] for i in not_broadcast), default=1)
        for i in not_broadcast:
            shapes[i][axis] = size
        # One operand of a fixed length fixes the length of the result.
        if padded and set(not_broadcast) <= set(padded):
            source = tensors[not_broadcast[0] if not_broadcast else padded[0]]
            lengths[rank + axis] = source.lengths[source.rank + axis]
    cropped = [tensor.cropped(shape) for tensor, shape in zip(tensors, shapes, strict=True)]
    return cropped, lengths
