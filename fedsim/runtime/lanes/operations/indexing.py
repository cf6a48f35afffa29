"""Reading and writing tensors at indices."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np

from fedsim.runtime.lanes.operations.table import operation, require
from fedsim.runtime.lanes.padded import Array, Tensor, entries, layout, moved

_LARGEST_ONE_HOT = 1 << 22


@operation("GatherV2")
def gather(x: Tensor, indices: Tensor, axis: Tensor, *, batch_dims: int) -> Tensor:
    along = int(axis.constant()) % x.rank
    batch = batch_dims if batch_dims >= 0 else batch_dims + indices.rank
    own_axes = range(batch, indices.rank)
    before, after = range(along), range(along + 1, x.rank)
    lengths = moved(x.lengths, [*before, *[None] * len(own_axes), *after])
    lengths |= moved(indices.lengths, [*[None] * along, *own_axes])
    if not batch:
        return Tensor(x.take(indices.array, along), lengths)
    common = list(map(min, x.shape[:batch], indices.shape[:batch]))
    x, indices = (t.cropped([*common, *t.shape[batch:]]) for t in (x, indices))

    def take(rows: Array, places: Array) -> Array:
        return Tensor(rows).take(places, along - batch)

    for _ in range(batch):
        take = jax.vmap(take)
    return Tensor(take(x.array, indices.array), lengths)


def _as_index(indices: Array) -> tuple[Array, ...]:
    return tuple(jnp.moveaxis(indices, -1, 0))


@operation("GatherNd")
def gather_points(x: Tensor, indices: Tensor) -> Tensor:
    rest = range(indices.shape[-1], x.rank)
    lengths = {**indices.lengths, **moved(x.lengths, [*[None] * (indices.rank - 1), *rest])}
    return Tensor(jnp.asarray(x.array)[_as_index(indices.array)], lengths)


def _scatter(how: str, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    """An index in the padding is sent out of range, where its update is dropped."""
    shape = (*indices.shape[:-1], *x.shape[indices.shape[-1] :])
    array = updates.cropped(shape).array
    if how == "set" and indices.shape == (1, 1) and not indices.lengths:
        start = indices.array.reshape(())
        return x.like(jax.lax.dynamic_update_slice_in_dim(x.array, array, start, 0))
    places = jnp.asarray(x.array).at[_as_index(indices.masked(fill=max(x.shape)))]
    return x.like(getattr(places, how)(array, mode="drop"))


operation("TensorScatterUpdate")(functools.partial(_scatter, "set"))
operation("TensorScatterAdd")(functools.partial(_scatter, "add"))


@operation("ScatterNd")
def scatter(indices: Tensor, updates: Tensor, sizes: Tensor) -> Tensor:
    shape, lengths = layout(entries(sizes))
    return _scatter("add", Tensor(jnp.zeros(shape, updates.dtype), lengths), indices, updates)


@operation("UnsortedSegmentSum")
def sum_segments(x: Tensor, segments: Tensor, count: Tensor) -> Tensor:
    """An embedding's gradient. For a small table, one product beats a repeatable scatter."""
    (size,), lengths = layout([count])
    common = list(map(min, x.shape, segments.shape))
    segments = segments.cropped(common)
    x = x.cropped([*common, *x.shape[segments.rank :]])
    lengths |= moved(x.lengths, [None, *range(segments.rank, x.rank)])
    numbers = segments.masked(fill=-1).reshape(-1)
    rows = x.masked(range(segments.rank)).reshape(len(numbers), *x.shape[segments.rank :])
    if x.dtype.kind == "f" and size * math.prod(common) <= _LARGEST_ONE_HOT:
        members = jax.nn.one_hot(numbers, size, dtype=x.dtype, axis=0)
        return Tensor(jnp.tensordot(members, rows, 1, precision="highest"), lengths)
    return Tensor(jax.ops.segment_sum(rows, numbers, size), lengths)


@operation("OneHot")
def one_hot(indices: Tensor, depth: Tensor, on: Tensor, off: Tensor, *, axis: int) -> Tensor:
    along = axis % (indices.rank + 1)
    (size,), lengths = layout([depth])
    is_on = jax.nn.one_hot(indices.array, size, dtype=bool, axis=along)
    lengths = moved(lengths, [*[None] * along, 0])
    lengths |= moved(indices.lengths, [*range(along), None, *range(along, indices.rank)])
    return Tensor(jnp.where(is_on, on.array, off.array), lengths)


@operation("MatrixBandPart")
def band(x: Tensor, below: Tensor, above: Tensor) -> Tensor:
    distance = np.subtract.outer(np.arange(x.shape[-2]), np.arange(x.shape[-1]))
    is_kept = (below.array < 0) | (distance <= below.array)
    is_kept &= (above.array < 0) | (-distance <= above.array)
    return x.like(jnp.where(is_kept, x.array, np.zeros((), x.dtype)))


@operation("MatrixDiagPartV3")
def diagonal(x: Tensor, which: Tensor, _: Tensor) -> Tensor:
    require(not which.constant().any(), "a diagonal other than the main one")
    lengths = moved(x.lengths, range(x.rank - 2))
    if x.lengths.keys() & {x.rank - 2, x.rank - 1}:
        lengths[x.rank - 2] = jnp.minimum(x.length(x.rank - 2), x.length(x.rank - 1))
    return Tensor(jnp.diagonal(x.array, axis1=-2, axis2=-1), lengths)
