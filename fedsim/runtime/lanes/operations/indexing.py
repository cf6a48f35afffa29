"""Reading and writing tensors at indices."""

import functools
import math
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np

from fedsim.runtime.lanes.operations.table import operation
from fedsim.runtime.lanes.padded import (
    Array,
    Tensor,
    entries,
    layout,
    require,
    require_unpadded,
    select_lengths,
)

_MAX_ONE_HOT_ENTRIES = 1 << 22


@operation("GatherV2")
def gather(x: Tensor, indices: Tensor, axis_tensor: Tensor, *, batch_dims: int) -> Tensor:
    axis = int(axis_tensor.constant()) % x.rank
    if batch_dims < 0:
        batch_dims += indices.rank
    # In the result, the axes of the indices replace the one that is gathered along.
    index_axes = range(batch_dims, indices.rank)
    x_axes = [*range(axis), *[None] * len(index_axes), *range(axis + 1, x.rank)]
    lengths = select_lengths(x.lengths, x_axes)
    lengths |= select_lengths(indices.lengths, [*[None] * axis, *index_axes])
    if not batch_dims:
        return Tensor(x.take(indices.array, axis), lengths)

    batch_shape = list(map(min, x.shape[:batch_dims], indices.shape[:batch_dims]))
    x = x.cropped([*batch_shape, *x.shape[batch_dims:]])
    indices = indices.cropped([*batch_shape, *indices.shape[batch_dims:]])

    def take(example: Array, example_indices: Array) -> Array:
        return Tensor(example).take(example_indices, axis - batch_dims)

    for _ in range(batch_dims):
        take = jax.vmap(take)
    return Tensor(take(x.array, indices.array), lengths)


def _as_numpy_index(indices: Array) -> tuple[Array, ...]:
    """TensorFlow has a point's coordinates along the last axis, and NumPy an array for each."""
    return tuple(jnp.moveaxis(indices, -1, 0))


@operation("GatherNd")
def gather_nd(x: Tensor, indices: Tensor) -> Tensor:
    unindexed_axes = range(indices.shape[-1], x.rank)
    x_lengths = select_lengths(x.lengths, [*[None] * (indices.rank - 1), *unindexed_axes])
    array = jnp.asarray(x.array)[_as_numpy_index(indices.array)]
    return Tensor(array, {**indices.lengths, **x_lengths})


def _scatter(method: Literal["set", "add"], x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    updates_shape = (*indices.shape[:-1], *x.shape[indices.shape[-1] :])
    new_values = updates.cropped(updates_shape).array
    if method == "set" and indices.shape == (1, 1) and not indices.lengths:  # It sets one row.
        row = indices.array.reshape(())
        return x.with_array(jax.lax.dynamic_update_slice_in_dim(x.array, new_values, row, 0))
    # An index in the padding is sent out of range, where its update is dropped.
    target = jnp.asarray(x.array).at[_as_numpy_index(indices.masked(fill=max(x.shape)))]
    update = target.set if method == "set" else target.add
    return x.with_array(update(new_values, mode="drop"))


operation("TensorScatterUpdate")(functools.partial(_scatter, "set"))
operation("TensorScatterAdd")(functools.partial(_scatter, "add"))


@operation("InplaceUpdate")
def update_rows(x: Tensor, rows: Tensor, updates: Tensor) -> Tensor:
    return _scatter("set", x, rows.with_array(rows.array[:, None]), updates)


@operation("ScatterNd")
def scatter_nd(indices: Tensor, updates: Tensor, sizes: Tensor) -> Tensor:
    shape, lengths = layout(entries(sizes))
    zeros = Tensor(jnp.zeros(shape, updates.dtype), lengths)
    return _scatter("add", zeros, indices, updates)


@operation("UnsortedSegmentSum")
def segment_sum(x: Tensor, segments: Tensor, count: Tensor) -> Tensor:
    """Sums the rows of each segment, as in an embedding's gradient."""
    (num_segments,), lengths = layout([count])
    shared_shape = list(map(min, x.shape, segments.shape))
    row_shape = x.shape[segments.rank :]
    segments = segments.cropped(shared_shape)
    x = x.cropped([*shared_shape, *row_shape])
    lengths |= select_lengths(x.lengths, [None, *range(segments.rank, x.rank)])
    segment_ids = segments.masked(fill=-1).reshape(-1)
    rows = x.masked(range(segments.rank)).reshape(len(segment_ids), *row_shape)
    if x.dtype.kind == "f" and num_segments * math.prod(shared_shape) <= _MAX_ONE_HOT_ENTRIES:
        # For a small table, one product is faster than a scatter that repeats to the bit.
        membership = jax.nn.one_hot(segment_ids, num_segments, dtype=x.dtype, axis=0)
        return Tensor(jnp.tensordot(membership, rows, 1, precision="highest"), lengths)
    return Tensor(jax.ops.segment_sum(rows, segment_ids, num_segments), lengths)


@operation("Bincount")
def bincount(bins: Tensor, count: Tensor, weights: Tensor) -> Tensor:
    """Counts each number below `count`, or adds up its weights if there are any."""
    if not math.prod(weights.shape):
        weights = bins.with_array(jnp.ones(bins.shape, weights.dtype))
    return segment_sum(weights, bins, count)


@operation("DenseBincount")
def dense_bincount(bins: Tensor, count: Tensor, weights: Tensor, *, binary_output: bool) -> Tensor:
    require(bins.rank == 1 and not binary_output, "a bincount by row, or a binary one")
    return bincount(bins, count, weights)


def _search_sorted(side: str, edges: Tensor, values: Tensor, *, out_type: str) -> Tensor:
    """Finds where the values of each row would go among that row's sorted edges."""
    require_unpadded(edges, 0, 1)
    require_unpadded(values, 0)
    search = functools.partial(jnp.searchsorted, side=side)
    return values.with_array(jax.vmap(search)(edges.array, values.array).astype(out_type))


operation("LowerBound")(functools.partial(_search_sorted, "left"))
operation("UpperBound")(functools.partial(_search_sorted, "right"))


@operation("OneHot")
def one_hot(indices: Tensor, depth: Tensor, on: Tensor, off: Tensor, *, axis: int) -> Tensor:
    axis %= indices.rank + 1
    (num_classes,), depth_lengths = layout([depth])
    is_on = jax.nn.one_hot(indices.array, num_classes, dtype=bool, axis=axis)
    lengths = select_lengths(depth_lengths, [*[None] * axis, 0])
    lengths |= select_lengths(indices.lengths, [*range(axis), None, *range(axis, indices.rank)])
    return Tensor(jnp.where(is_on, on.array, off.array), lengths)


@operation("MatrixBandPart")
def band_part(x: Tensor, num_lower: Tensor, num_upper: Tensor) -> Tensor:
    """Keeps so many diagonals below and above the main one. A negative number keeps them all."""
    below_diagonal = np.subtract.outer(np.arange(x.shape[-2]), np.arange(x.shape[-1]))
    is_kept = (num_lower.array < 0) | (below_diagonal <= num_lower.array)
    is_kept &= (num_upper.array < 0) | (-below_diagonal <= num_upper.array)
    return x.with_array(jnp.where(is_kept, x.array, np.zeros((), x.dtype)))


@operation("MatrixDiagPartV3")
def diagonal(x: Tensor, offsets: Tensor, padding_value: Tensor) -> Tensor:
    require(not offsets.constant().any(), "a diagonal other than the main one")
    row_axis = x.rank - 2
    column_axis = x.rank - 1
    lengths = select_lengths(x.lengths, range(row_axis))
    if row_axis in x.lengths or column_axis in x.lengths:
        lengths[row_axis] = jnp.minimum(x.length(row_axis), x.length(column_axis))
    return Tensor(jnp.diagonal(x.array, axis1=-2, axis2=-1), lengths)
