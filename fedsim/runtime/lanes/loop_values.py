"""Padded tensors, and lists of them, as the plain arrays that a loop or a branch carries.

JAX requires a loop's state to have the same shapes in every iteration, and both branches of a
condition to give the same shapes. So values are widened to a common `PaddedSpec` first.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from fedsim.runtime.compiler.plan import CannotLowerError
from fedsim.runtime.lanes.padded import Array, Tensor, bounded


class FlatBounds(NamedTuple):
    """A tensor's bounds as tuples, which `==` can compare."""

    lower: tuple[float, ...]
    upper: tuple[float, ...]

    def union(self, other: "FlatBounds") -> "FlatBounds":
        """Returns the bounds that hold both."""
        lower = tuple(map(min, self.lower, other.lower))
        upper = tuple(map(max, self.upper, other.upper))
        return FlatBounds(lower, upper)


class PaddedSpec(NamedTuple):
    """What is known of a tensor when the program is compiled."""

    shape: tuple[int, ...]
    dtype: np.dtype
    padded_axes: tuple[int, ...]
    bounds: FlatBounds | None = None

    @classmethod
    def of(cls, tensor: Tensor, with_bounds: bool = False) -> "PaddedSpec":
        """Returns a tensor's spec. Bounds are kept only for what may be a size or a shape."""
        bounds = None
        if with_bounds and tensor.dtype.kind == "i" and tensor.rank <= 1 and not tensor.lengths:
            lower, upper = tensor.bounds
            bounds = FlatBounds(tuple(lower.flat), tuple(upper.flat))
        return cls(tensor.shape, tensor.dtype, tuple(sorted(tensor.lengths)), bounds)

    def union(self, other: "PaddedSpec") -> "PaddedSpec":
        """Returns the spec that holds the tensors of both."""
        padded_axes = tuple(sorted({*self.padded_axes, *other.padded_axes}))
        fixed_axes = [axis for axis in range(len(self.shape)) if axis not in padded_axes]
        same_rank = len(self.shape) == len(other.shape)
        if not same_rank or any(self.shape[axis] != other.shape[axis] for axis in fixed_axes):
            raise CannotLowerError("a tensor in it changes shape within a loop or a branch")
        shape = tuple(map(max, self.shape, other.shape))
        bounds = self.bounds.union(other.bounds) if self.bounds and other.bounds else None
        return PaddedSpec(shape, self.dtype, padded_axes, bounds)

    def flatten(self, tensor: Tensor) -> list[Array]:
        """Returns a tensor that fits this spec as its array, and then each padded axis's length."""
        array = jnp.asarray(tensor.array)
        if tensor.shape != self.shape:
            array = jnp.pad(array, _extra_padding(tensor.shape, self.shape))
        lengths = [jnp.asarray(tensor.length(axis), np.int32) for axis in self.padded_axes]
        return [array, *lengths]

    def unflatten(self, arrays: list[Array]) -> Tensor:
        """Undoes `flatten`."""
        array, *lengths = arrays
        if self.bounds:
            lower, upper = (np.reshape(bound, self.shape) for bound in self.bounds)
            return bounded(array, lower, upper)
        return Tensor(array, dict(zip(self.padded_axes, lengths, strict=True)))


class TensorList(NamedTuple):
    """TensorFlow's list, in which Keras's recurrent layers and their gradients keep each step."""

    capacity: int | None  # None until a loop shows how much is pushed.
    size: Tensor
    item_spec: PaddedSpec | None = None  # None until an item is written.
    stacks: tuple[Array, ...] = ()  # Each array of `item_spec.flatten`, stacked over all items.

    def widened_for(self, spec: PaddedSpec) -> "TensorList":
        """Returns the same list, ready for items of this spec too."""
        if self.capacity is None:
            raise CannotLowerError("it takes the gradient of a loop of unknown length")
        old_spec = self.item_spec
        if old_spec is None:
            blank = spec.flatten(Tensor(jnp.zeros(spec.shape, spec.dtype)))
            stacks = tuple(jnp.zeros((self.capacity, *part.shape), part.dtype) for part in blank)
            return self._replace(item_spec=spec, stacks=stacks)
        spec = old_spec.union(spec)
        items, *old_lengths = self.stacks
        if spec.shape != old_spec.shape:
            items = jnp.pad(items, [(0, 0), *_extra_padding(old_spec.shape, spec.shape)])
        # Along an axis that had no padding, the items so far have the full length.
        lengths: dict[int, Array] = {
            axis: jnp.full(self.capacity, old_spec.shape[axis], np.int32)
            for axis in spec.padded_axes
        }
        lengths.update(zip(old_spec.padded_axes, old_lengths, strict=True))
        return self._replace(item_spec=spec, stacks=(items, *lengths.values()))


Value = Tensor | TensorList


def widened(value: Value, other: Value) -> Value:
    """Returns `value` with a spec that holds `other` too, or `value` itself if its own does."""
    if isinstance(value, TensorList):
        assert isinstance(other, TensorList)
        return _widened_list(value, other)
    assert isinstance(other, Tensor)
    spec = PaddedSpec.of(value).union(PaddedSpec.of(other))
    if spec == PaddedSpec.of(value):
        return value
    return spec.unflatten(spec.flatten(value))


def flatten(value: Value, template: Value) -> list[Array]:
    """Returns a value as arrays of the shapes that `template` has, which must hold it."""
    if isinstance(template, Tensor):
        assert isinstance(value, Tensor)
        return PaddedSpec.of(template).flatten(value)
    assert isinstance(value, TensorList)
    stacks = value.widened_for(template.item_spec).stacks if template.item_spec else ()
    return [jnp.asarray(value.size.array), *stacks]


def unflatten(arrays: list[Array], template: Value) -> Value:
    """Undoes `flatten`."""
    if isinstance(template, Tensor):
        return PaddedSpec.of(template).unflatten(arrays)
    size_array, *stacks = arrays
    size = template.size if template.size.is_constant else Tensor(size_array)
    return template._replace(size=size, stacks=tuple(stacks))


def _widened_list(items: TensorList, other: TensorList) -> TensorList:
    if items.size.is_constant:
        keeps_size = other.size.is_constant and bool(items.size.array == other.size.array)
        if not keeps_size:
            items = items._replace(size=Tensor(jnp.asarray(items.size.array)))
    if other.item_spec is None:
        return items
    if items.item_spec and items.item_spec.union(other.item_spec) == items.item_spec:
        return items
    return items.widened_for(other.item_spec)


def _extra_padding(shape: tuple[int, ...], wider: tuple[int, ...]) -> list[tuple[int, int]]:
    return [(0, new - old) for old, new in zip(shape, wider, strict=True)]
