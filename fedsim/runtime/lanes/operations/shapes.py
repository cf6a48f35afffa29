"""Operations that make tensors, tell their shapes, or arrange their entries anew."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from fedsim.runtime.lanes import padded
from fedsim.runtime.lanes.carrying import TensorList, Value
from fedsim.runtime.lanes.operations.table import operation, require, require_unpadded
from fedsim.runtime.lanes.padded import Array, Tensor, aligned, entries, layout, moved, namespace

_LARGEST_CONSTANT = 64  # A larger result would be written into the program, entry by entry.


@operation("Const")
def constant(*, value: np.ndarray) -> Tensor:
    if value.size > _LARGEST_CONSTANT and (value == value.flat[0]).all():
        return Tensor(jnp.full(value.shape, value.flat[0], value.dtype))
    return Tensor(value)


def _spread(x: Tensor, shape: tuple[int, ...], lengths: padded.Lengths) -> Tensor:
    is_small = not lengths and math.prod(shape) <= _LARGEST_CONSTANT
    xp = namespace(x) if is_small else jnp
    return Tensor(xp.broadcast_to(x.array, shape), lengths)


@operation("Fill")
def fill(sizes: Tensor, value: Tensor) -> Tensor:
    return _spread(value, *layout(entries(sizes)))


@operation("ZerosLike")
def zeros_like(x: Value) -> Value:
    if isinstance(x, TensorList):
        return x._replace(stacks=(*map(jnp.zeros_like, x.stacks[:1]), *x.stacks[1:]))
    return _spread(Tensor(np.zeros((), x.dtype)), x.shape, x.lengths)


@operation("OnesLike")
def ones_like(x: Tensor) -> Tensor:
    return _spread(Tensor(np.ones((), x.dtype)), x.shape, x.lengths)


@operation("BroadcastTo")
def broadcast_to(x: Tensor, sizes: Tensor) -> Tensor:
    shape, lengths = layout(entries(sizes))
    if not x.lengths:
        return _spread(x, shape, lengths)
    (x, target), lengths = aligned([x, Tensor(jnp.zeros(shape), lengths)])
    return _spread(x, target.shape, lengths)


@operation("Range")
def count_up(start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    if start.is_constant and limit.is_constant:
        first, last, step = (tensor.constant() for tensor in (start, limit, delta))
        count = math.ceil((last - first) / step)  # In their own type, as TensorFlow rounds it.
        return Tensor(first + np.arange(count, dtype=start.dtype) * step)
    require(delta.constant() == 1, "a range in steps, of a length that depends on the data")
    most = np.maximum(limit.bounds[1] - start.bounds[0], 0)
    length = jnp.ceil(jnp.maximum(limit.array - start.array, 0))
    (size,), lengths = layout([Tensor(length, bounds=(np.zeros(()), most))])
    return Tensor(start.array + jnp.arange(size, dtype=start.dtype), lengths)


@operation("Shape")
def shape_of(x: Tensor, *, out_type: str = "int32") -> Tensor:
    most = np.array(x.shape, out_type)
    if not x.lengths:
        return Tensor(most)
    least = [0 if axis in x.lengths else size for axis, size in enumerate(x.shape)]
    sizes = jnp.stack([jnp.asarray(x.length(axis), out_type) for axis in range(x.rank)])
    return padded.bounded(sizes, np.array(least, np.float64), most.astype(np.float64))


@operation("ShapeN")
def shapes_of(*tensors: Tensor, out_type: str) -> list[Tensor]:
    return [shape_of(x, out_type=out_type) for x in tensors]


@operation("Size")
def size_of(x: Tensor, *, out_type: str) -> Tensor:
    size = math.prod(x.length(axis) for axis in range(x.rank))
    if not x.lengths:
        return Tensor(np.array(size, out_type))
    return padded.bounded(jnp.asarray(size, out_type), np.zeros(()), np.array(math.prod(x.shape)))


@operation("Rank")
def rank_of(x: Tensor) -> Tensor:
    return Tensor(np.array(x.rank, np.int32))


@operation("BroadcastArgs")
def broadcast_shape(a: Tensor, b: Tensor) -> Tensor:
    blanks = [fill(sizes, Tensor(np.zeros(()))) for sizes in (a, b)]
    blanks, lengths = aligned(blanks)
    return shape_of(Tensor(blanks[0].array + blanks[1].array, lengths), out_type=a.dtype.name)


@operation("BroadcastGradientArgs")
def broadcast_axes(a: Tensor, b: Tensor) -> list[Tensor]:
    """Returns the axes along which each of two shapes is broadcast: those of at most 1."""
    rank = max(a.shape[0], b.shape[0])
    results = []
    for sizes in (a, b):
        missing = rank - sizes.shape[0]
        ones = missing + np.flatnonzero(sizes.bounds[1] == 1)
        results.append(Tensor(np.array([*range(missing), *ones], a.dtype)))
    return results


@operation("Reshape")
def reshape(x: Tensor, target: Tensor) -> Tensor:
    sizes = entries(target)
    if not x.lengths and target.is_constant:
        return Tensor(x.array.reshape(target.array))
    for place, size in enumerate(sizes):
        if size.is_constant and size.array == -1:
            sizes[place] = _what_is_left(x, sizes[:place] + sizes[place + 1 :])
    return rearranged(x, *layout(sizes))


def _what_is_left(x: Tensor, others: Sequence[Tensor]) -> Tensor:
    """Returns the size that -1 stands for in a shape."""
    shape, lengths = layout(others)
    most = math.prod(x.shape) // max(1, math.prod(shape))
    before = sorted(x.shape[axis] for axis in x.lengths)
    after = sorted(shape[axis] for axis in lengths)
    if before == after or (len(before) == len(after) == 1 and after[0] % before[0] == 0):
        return Tensor(np.array(most))  # The padded axes are kept, and the fixed ones regrouped.
    divides = math.prod(before) % max(1, math.prod(after)) == 0
    require(divides, "a reshaping in which two sizes depend on the data")
    total = math.prod(x.length(axis) for axis in range(x.rank))
    known = math.prod(lengths.get(axis, size) for axis, size in enumerate(shape))
    return Tensor(total // jnp.maximum(known, 1), bounds=(np.zeros(()), np.array(most)))


def rearranged(x: Tensor, shape: tuple[int, ...], lengths: padded.Lengths) -> Tensor:
    """Returns the real entries of `x`, in their order, in another padded shape."""
    if not math.prod(x.shape) or not math.prod(shape):
        return Tensor(jnp.zeros(shape, x.dtype), lengths)
    outer = _before_padding(x.shape, x.lengths)
    if outer and outer == _before_padding(shape, lengths):  # Real entries stay in their places.
        rows = x.array.reshape(outer, -1)[:, : math.prod(shape) // outer]
        if missing := math.prod(shape) // outer - rows.shape[1]:
            rows = jnp.pad(rows, [(0, 0), (0, missing)])
        return Tensor(rows.reshape(shape), lengths)
    # Else padding lies between the real entries, as in [time, rows], and they are gathered.
    width = math.gcd(_after_padding(x.shape, x.lengths), _after_padding(shape, lengths))
    source, source_lengths = _in_rows(x.shape, x.lengths, width)
    target, target_lengths = _in_rows(shape, lengths, width)
    place: Array = np.zeros((), np.int32)
    for axis, length in enumerate(target_lengths):
        place = place * length + padded.positions(target, axis)
    index: Array = np.zeros((), np.int32)
    stride = 1
    for size, length in zip(source[::-1], source_lengths[::-1], strict=True):
        place, within = jnp.divmod(place, jnp.maximum(length, 1))
        index = index + within * stride
        stride *= size
    rows = jnp.take(x.array.reshape(-1, width), index, axis=0, mode="clip")
    return Tensor(rows.reshape(shape), lengths)


def _before_padding(shape: Sequence[int], lengths: padded.Lengths) -> int | None:
    """The entries of the axes before the padded one, or None if several are padded."""
    return None if len(lengths) > 1 else math.prod(shape[: min(lengths, default=0)])


def _after_padding(shape: Sequence[int], lengths: padded.Lengths) -> int:
    return math.prod(shape[max(lengths, default=-1) + 1 :])


def _in_rows(
    shape: Sequence[int], lengths: padded.Lengths, width: int
) -> tuple[list[int], list[Array | int]]:
    """The shape and the real lengths of a tensor whose entries are rows of this width."""
    sizes = [*shape[: max(lengths, default=-1) + 1], _after_padding(shape, lengths) // width]
    return sizes, [lengths.get(axis, size) for axis, size in enumerate(sizes)]


@operation("ExpandDims")
def expand(x: Tensor, axis: Tensor) -> Tensor:
    axes: list[int | None] = list(range(x.rank))
    axes.insert(axis.constant().item() % (x.rank + 1), None)
    shape = [1 if old is None else x.shape[old] for old in axes]
    return Tensor(x.array.reshape(shape), moved(x.lengths, axes))


@operation("Squeeze")
def squeeze(x: Tensor, *, squeeze_dims: list[int]) -> Tensor:
    require(squeeze_dims or not x.lengths, "a squeeze that names no axis")
    ones = [axis % x.rank for axis in squeeze_dims] or np.flatnonzero(np.equal(x.shape, 1))
    index = tuple(0 if axis in ones else slice(None) for axis in range(x.rank))
    kept = [axis for axis in range(x.rank) if axis not in ones]
    return Tensor(x.array[index], moved(x.lengths, kept))


@operation("Transpose")
def transpose(x: Tensor, order: Tensor) -> Tensor:
    axes = [axis % x.rank for axis in order.constant().tolist()]
    return Tensor(x.array.transpose(axes), moved(x.lengths, axes))


@operation("Tile")
def tile(x: Tensor, multiples: Tensor) -> Tensor:
    repeats, lengths = layout(entries(multiples))
    require_unpadded(x, *(axis for axis, n in enumerate(repeats) if n > 1 or axis in lengths))
    lengths = {axis: length * x.shape[axis] for axis, length in lengths.items()}
    is_small = math.prod(repeats) * math.prod(x.shape) <= _LARGEST_CONSTANT
    xp = namespace(x) if is_small else jnp
    return Tensor(xp.tile(x.array, repeats), {**x.lengths, **lengths})


@operation("ReverseV2")
def reverse(x: Tensor, axes: Tensor) -> Tensor:
    for axis in (axes.constant() % x.rank).tolist():
        if axis in x.lengths:
            x = x.like(x.take(x.lengths[axis] - 1 - jnp.arange(x.shape[axis]), axis))
        else:
            x = x.like(namespace(x).flip(x.array, axis))
    return x


@operation("Pack")
def stack(*tensors: Tensor, axis: int) -> Tensor:
    place = Tensor(np.array(axis))
    return concatenate(*(expand(tensor, place) for tensor in tensors), place)


@operation("ConcatV2")
def concatenate(*operands: Tensor) -> Tensor:
    axis = int(operands[-1].constant()) % operands[0].rank
    tensors = [tensor for tensor in operands[:-1] if tensor.shape[axis]] or [operands[0]]
    shape = np.min([tensor.shape for tensor in tensors], axis=0).tolist()
    tensors = [t.cropped([*shape[:axis], t.shape[axis], *shape[axis + 1 :]]) for t in tensors]
    lengths = {a: n for a, n in tensors[0].lengths.items() if all(a in t.lengths for t in tensors)}
    joined = namespace(*tensors).concatenate([tensor.array for tensor in tensors], axis)
    if not any(axis in tensor.lengths for tensor in tensors):
        return Tensor(joined, lengths)
    end = tensors[0].length(axis)
    for tensor in tensors[1:]:  # Each is written over the padding of those before it.
        joined = jax.lax.dynamic_update_slice_in_dim(joined, tensor.array, end, axis)
        end = end + tensor.length(axis)
    return Tensor(joined, lengths | {axis: jnp.asarray(end, np.int32)})


@operation("ConcatOffset")
def offsets(axis: Tensor, *shapes: Tensor) -> list[Tensor]:
    """Returns where each tensor starts in their concatenation."""
    rank = shapes[0].shape[0]
    place = int(axis.constant()) % rank
    sizes = [padded.entry(shape, place) for shape in shapes[:-1]]
    starts = [Tensor(np.zeros(rank, shapes[0].dtype))]
    unit = (np.arange(rank) == place).astype(shapes[0].dtype)
    for size in sizes:
        least, most = (a + b * unit for a, b in zip(starts[-1].bounds, size.bounds, strict=True))
        starts.append(padded.bounded(starts[-1].array + size.array * unit, least, most))
    return starts


@operation("DynamicStitch")
def stitch(*operands: Tensor) -> Tensor:
    """Gradients build shapes with it."""
    rows = {}
    half = len(operands) // 2
    for indices, data in zip(operands[:half], operands[half:], strict=True):
        require(not data.lengths, "a stitching of examples")
        places = indices.constant().reshape(-1).tolist()
        flat = data.array.reshape(len(places), *data.shape[indices.rank :])
        rows.update({place: flat[i] for i, place in enumerate(places)})
    return Tensor(namespace(*operands).stack([rows[place] for place in range(len(rows))]))


@operation("InvertPermutation")
def invert(order: Tensor) -> Tensor:
    return Tensor(np.argsort(order.constant()).astype(order.dtype))


@operation("ListDiff")
def difference(a: Tensor, b: Tensor, *, out_idx: str) -> list[Tensor]:
    places = np.flatnonzero(~np.isin(a.constant(), b.constant()))
    return [Tensor(a.constant()[places]), Tensor(places.astype(out_idx))]
