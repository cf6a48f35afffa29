"""Operations that make a tensor of some shape, or tell a tensor's shape."""

import math

import jax.numpy as jnp
import numpy as np

from fedsim.runtime.lanes.loop_values import TensorList, Value
from fedsim.runtime.lanes.operations.table import operation
from fedsim.runtime.lanes.padded import (
    Lengths,
    Tensor,
    array_module,
    bounded,
    crop_to_broadcast,
    entries,
    layout,
    require,
    require_unpadded,
    size_up_to,
)

_MAX_CONSTANT_ENTRIES = 64  # A larger constant would be written into the program, entry by entry.


@operation("Const")
def constant(*, value: np.ndarray) -> Tensor:
    if value.size > _MAX_CONSTANT_ENTRIES and (value == value.flat[0]).all():
        return Tensor(jnp.full(value.shape, value.flat[0], value.dtype))
    return Tensor(value)


def _broadcast(x: Tensor, shape: tuple[int, ...], lengths: Lengths) -> Tensor:
    is_small = not lengths and math.prod(shape) <= _MAX_CONSTANT_ENTRIES
    xp = array_module(x) if is_small else jnp
    return Tensor(xp.broadcast_to(x.array, shape), lengths)


@operation("Fill")
def fill(sizes: Tensor, value: Tensor) -> Tensor:
    shape, lengths = layout(entries(sizes))
    return _broadcast(value, shape, lengths)


@operation("ZerosLike")
def zeros_like(x: Value) -> Value:
    if isinstance(x, Tensor):
        return _broadcast(Tensor(np.zeros((), x.dtype)), x.shape, x.lengths)
    return _zeroed_list(x)


def _zeroed_list(items: TensorList) -> TensorList:
    if not items.stacks:
        return items
    array, *lengths = items.stacks
    return items._replace(stacks=(jnp.zeros_like(array), *lengths))


@operation("OnesLike")
def ones_like(x: Tensor) -> Tensor:
    return _broadcast(Tensor(np.ones((), x.dtype)), x.shape, x.lengths)


@operation("BroadcastTo")
def broadcast_to(x: Tensor, sizes: Tensor) -> Tensor:
    shape, lengths = layout(entries(sizes))
    if not x.lengths:
        return _broadcast(x, shape, lengths)
    (x, target), lengths = crop_to_broadcast([x, Tensor(jnp.zeros(shape), lengths)])
    return _broadcast(x, target.shape, lengths)


@operation("Tile")
def tile(x: Tensor, multiples: Tensor) -> Tensor:
    repeats, real_repeats = layout(entries(multiples))
    repeated_axes = [axis for axis, n in enumerate(repeats) if n > 1 or axis in real_repeats]
    require_unpadded(x, *repeated_axes)
    lengths = {axis: count * x.shape[axis] for axis, count in real_repeats.items()}
    is_small = math.prod(repeats) * math.prod(x.shape) <= _MAX_CONSTANT_ENTRIES
    xp = array_module(x) if is_small else jnp
    return Tensor(xp.tile(x.array, repeats), {**x.lengths, **lengths})


@operation("Range")
def arange(start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    if start.is_constant and limit.is_constant:
        # The count is computed in the operands' own type, to round it as TensorFlow does.
        count = math.ceil((limit.constant() - start.constant()) / delta.constant())
        return Tensor(start.constant() + np.arange(count, dtype=start.dtype) * delta.constant())
    require(delta.constant() == 1, "a range in steps, of a length that depends on the data")
    max_length = np.maximum(limit.bounds.upper - start.bounds.lower, 0)
    length = jnp.ceil(jnp.maximum(limit.array - start.array, 0))
    (size,), lengths = layout([size_up_to(length, max_length)])
    return Tensor(start.array + jnp.arange(size, dtype=start.dtype), lengths)


@operation("Shape")
def shape_of(x: Tensor, *, out_type: str = "int32") -> Tensor:
    """Returns the real lengths, which the padded shape bounds."""
    padded_shape = np.array(x.shape, out_type)
    if not x.lengths:
        return Tensor(padded_shape)
    lower = [0 if axis in x.lengths else size for axis, size in enumerate(x.shape)]
    lengths = jnp.stack([jnp.asarray(x.length(axis), out_type) for axis in range(x.rank)])
    return bounded(lengths, np.array(lower, np.float64), padded_shape.astype(np.float64))


@operation("ShapeN")
def shapes_of(*tensors: Tensor, out_type: str) -> list[Tensor]:
    return [shape_of(x, out_type=out_type) for x in tensors]


@operation("Size")
def size_of(x: Tensor, *, out_type: str) -> Tensor:
    """Returns the number of real entries."""
    count = math.prod(x.length(axis) for axis in range(x.rank))
    if not x.lengths:
        return Tensor(np.array(count, out_type))
    return bounded(jnp.asarray(count, out_type), np.zeros(()), np.array(math.prod(x.shape)))


@operation("Rank")
def rank_of(x: Tensor) -> Tensor:
    return Tensor(np.array(x.rank, np.int32))


@operation("BroadcastArgs")
def broadcast_shape(a: Tensor, b: Tensor) -> Tensor:
    """Returns the shape that two shapes broadcast to, by adding zeros of those shapes."""
    zero = Tensor(np.zeros(()))
    (a_zeros, b_zeros), lengths = crop_to_broadcast([fill(a, zero), fill(b, zero)])
    return shape_of(Tensor(a_zeros.array + b_zeros.array, lengths), out_type=a.dtype.name)


@operation("BroadcastGradientArgs")
def broadcast_axes(a: Tensor, b: Tensor) -> list[Tensor]:
    """Returns the axes along which each of two shapes is broadcast: those of at most 1."""
    rank = max(a.shape[0], b.shape[0])
    results = []
    for sizes in (a, b):
        num_missing = rank - sizes.shape[0]
        axes_of_one = num_missing + np.flatnonzero(sizes.bounds.upper == 1)
        results.append(Tensor(np.array([*range(num_missing), *axes_of_one], a.dtype)))
    return results


@operation("DynamicStitch")
def stitch(*operands: Tensor) -> Tensor:
    """Takes indices and then as many tensors of rows for them. Gradients build shapes with it."""
    half = len(operands) // 2
    rows = {}
    for indices, data in zip(operands[:half], operands[half:], strict=True):
        require(not data.lengths, "a stitching of examples")
        targets = indices.constant().reshape(-1).tolist()
        data_rows = data.array.reshape(len(targets), *data.shape[indices.rank :])
        rows.update({target: data_rows[i] for i, target in enumerate(targets)})
    return Tensor(array_module(*operands).stack([rows[index] for index in range(len(rows))]))


@operation("InvertPermutation")
def invert_permutation(order: Tensor) -> Tensor:
    return Tensor(np.argsort(order.constant()).astype(order.dtype))


@operation("ListDiff")
def list_difference(a: Tensor, b: Tensor, *, out_idx: str) -> list[Tensor]:
    """Returns the entries of `a` that are not in `b`, and their indices."""
    indices = np.flatnonzero(~np.isin(a.constant(), b.constant()))
    return [Tensor(a.constant()[indices]), Tensor(indices.astype(out_idx))]
