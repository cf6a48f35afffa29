"""Tensors of fixed shape that stand for tensors whose lengths differ from lane to lane.

A client's last batch is short, but all lanes run one program of one shape. So a tensor is padded
to the most that it can hold, and carries the real length of each padded axis. Padding may hold
anything, even NaN: every operation that reads along a padded axis masks it first.
"""

import functools
from collections.abc import Iterable, Mapping, Sequence
from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np

from fedsim.runtime.compiler.plan import CannotLowerError

Array = np.ndarray | jax.Array
Bounds = tuple[np.ndarray, np.ndarray]  # The least and the most of each entry, as float64.
Lengths = Mapping[int, Array]  # The real length of each padded axis.

_LONGEST_AXIS = 2**30


class Tensor:
    """A constant if its array is NumPy's. Shapes and indices also have `bounds`."""

    # How it was made, where that tells the length of a slice `x[start : start + n]`.
    terms: "tuple[Tensor, Tensor] | None" = None  # Of a sum.
    scalars: "list[Tensor] | None" = None  # Of a vector that was stacked from them.

    def __init__(self, array: Array, lengths: Lengths | None = None, bounds: Bounds | None = None):
        self._array = array if isinstance(array, jax.Array) else np.asarray(array)
        self.shape: tuple[int, ...] = self._array.shape
        self.dtype: np.dtype = self._array.dtype
        self.lengths: Lengths = lengths or {}
        self.known_bounds = bounds

    @property
    def array(self) -> Array:
        return self._array

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_constant(self) -> bool:
        return isinstance(self._array, np.ndarray) and not self.lengths

    @property
    def bounds(self) -> Bounds:
        if self.is_constant:
            return np.asarray(self.array, np.float64), np.asarray(self.array, np.float64)
        least, most = limits(self.dtype)
        return self.known_bounds or (np.full(self.shape, least), np.full(self.shape, most))

    def constant(self) -> np.ndarray:
        """Returns the value of an operand that must not depend on the data, such as an axis."""
        if not self.is_constant:
            raise CannotLowerError("an axis or a size in it depends on the data")
        return np.asarray(self.array)

    def length(self, axis: int) -> Array | int:
        return self.lengths.get(axis, self.shape[axis])

    def like(self, array: Array) -> "Tensor":
        """Returns a tensor with the same padding."""
        return Tensor(array, self.lengths)

    def masked(self, axes: Iterable[int] | None = None, fill: float = 0) -> Array:
        """Returns the array with `fill` in the padding of these axes, or of all."""
        padded = [a for a in (self.lengths if axes is None else axes) if a in self.lengths]
        if not padded:
            return self.array
        is_real = (positions(self.shape, axis) < self.lengths[axis] for axis in padded)
        filling = np.asarray(fill, self.dtype)
        return jnp.where(functools.reduce(jnp.logical_and, is_real), self.array, filling)

    def take(self, indices: Array, axis: int) -> Array:
        """An index out of range gives NaN, so that it is noticed, or the nearest integer."""
        if isinstance(self._array, np.ndarray) and isinstance(indices, np.ndarray):
            return np.take(self.array, indices, axis, mode="clip")
        if indices.ndim == 0:
            return jax.lax.dynamic_index_in_dim(self.array, indices, axis, keepdims=False)
        mode = "fill" if self.dtype.kind == "f" else "clip"
        return jnp.take(self.array, indices, axis, mode=mode)

    def cropped(self, shape: Sequence[int]) -> "Tensor":
        """Returns it with less padding, where another operand shows that less is enough."""
        if tuple(shape) == self.shape:
            return self
        if any(n != self.shape[axis] and axis not in self.lengths for axis, n in enumerate(shape)):
            raise CannotLowerError(f"it combines tensors of shapes {self.shape} and {shape}")
        return self.like(self.array[tuple(map(slice, shape))])


class ClientRows(Tensor):
    """A client's examples, which stay where they are in the corpus until a batch is taken."""

    def __init__(self, corpus: jax.Array, start: Array, count: Array, most: int):
        super().__init__(corpus, {0: count})
        self.shape = (most, *corpus.shape[1:])
        self._start = start

    @property
    def array(self) -> Array:
        return self.take(np.arange(self.shape[0], dtype=np.int32), 0)

    def take(self, indices: Array, axis: int) -> Array:
        if axis != 0:
            return super().take(indices, axis)
        return jnp.take(self._array, self._start + indices, 0, mode="clip")


def limits(dtype: np.dtype) -> tuple[float, float]:
    if dtype.kind in "iu":
        return float(np.iinfo(dtype).min), float(np.iinfo(dtype).max)
    return (0.0, 1.0) if dtype.kind == "b" else (-np.inf, np.inf)


def namespace(*tensors: Tensor) -> ModuleType:
    """NumPy computes with constants at once, which is how shapes become known."""
    return np if all(tensor.is_constant for tensor in tensors) else jnp


def positions(shape: Sequence[int], axis: int) -> jax.Array:
    """Returns 0, 1, 2 and so on along one axis, to be broadcast along the others."""
    thin = [n if other == axis else 1 for other, n in enumerate(shape)]
    return jax.lax.broadcasted_iota(np.int32, thin, axis)


def bounded(array: Array, least: np.ndarray, most: np.ndarray) -> Tensor:
    """Returns numbers that lie within bounds. Bounds that meet make a constant."""
    if np.array_equal(least, most):
        return Tensor(np.asarray(least).astype(array.dtype))
    return Tensor(array, bounds=(np.asarray(least), np.asarray(most)))


def entry(vector: Tensor, place: int) -> Tensor:
    if vector.scalars:
        return vector.scalars[place]
    least, most = (bound.reshape(-1)[place] for bound in vector.bounds)
    if vector.is_constant:
        return Tensor(vector.array.reshape(-1)[place])
    return bounded(vector.array.reshape(-1)[place], least, most)


def entries(vector: Tensor) -> list[Tensor]:
    return [entry(vector, place) for place in range(int(np.prod(vector.shape)))]


def layout(sizes: Sequence[Tensor]) -> tuple[tuple[int, ...], dict[int, Array]]:
    """Returns the padded shape and the lengths of a tensor whose axes have these sizes."""
    shape = tuple(int(size.bounds[1]) for size in sizes)
    if max(shape, default=0) > _LONGEST_AXIS:
        raise CannotLowerError("the size of a tensor in it depends on the data, without a bound")
    lengths = {
        axis: size.array.astype(np.int32) for axis, size in enumerate(sizes) if not size.is_constant
    }
    return shape, lengths


def moved(lengths: Lengths, axes: Sequence[int | None]) -> dict[int, Array]:
    """Returns the lengths of a result whose axes are these of its source. None is a new axis."""
    return {new: lengths[old] for new, old in enumerate(axes) if old is not None and old in lengths}


def aligned(tensors: Sequence[Tensor]) -> tuple[list[Tensor], dict[int, Array]]:
    """Crops operands so that they broadcast together. Also returns the lengths of the result."""
    if not any(tensor.lengths for tensor in tensors):
        return list(tensors), {}
    rank = max(tensor.rank for tensor in tensors)
    shapes = [list(tensor.shape) for tensor in tensors]
    lengths = {}
    for axis in range(-rank, 0):
        having = [i for i, tensor in enumerate(tensors) if tensor.rank >= -axis]
        padded = [i for i in having if tensors[i].rank + axis in tensors[i].lengths]
        long = [i for i in having if shapes[i][axis] != 1]
        size = min((shapes[i][axis] for i in long), default=1)
        for i in long:
            shapes[i][axis] = size
        if padded and set(long) <= set(padded):
            source = tensors[(long or padded)[0]]
            lengths[rank + axis] = source.lengths[source.rank + axis]
    return [t.cropped(shape) for t, shape in zip(tensors, shapes, strict=True)], lengths
