"""Operations that arrange entries anew: reshaping, transposing, reversing and joining."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from fedsim.runtime.lanes.operations.table import operation
from fedsim.runtime.lanes.padded import (
    Array,
    Lengths,
    Tensor,
    array_module,
    bounded,
    entries,
    entry,
    layout,
    positions,
    require,
    select_lengths,
    size_up_to,
)


@operation("Reshape")
def reshape(x: Tensor, target: Tensor) -> Tensor:
    sizes = entries(target)
    if not x.lengths and target.is_constant:
        return Tensor(x.array.reshape(target.array))
    for axis, size in enumerate(sizes):
        if size.is_constant and size.array == -1:
            sizes[axis] = _inferred_size(x, other_sizes=sizes[:axis] + sizes[axis + 1 :])
    shape, lengths = layout(sizes)
    return reshape_padded(x, shape, lengths)


def _inferred_size(x: Tensor, other_sizes: Sequence[Tensor]) -> Tensor:
    """Returns the size that -1 stands for in a shape."""
    shape, lengths = layout(other_sizes)
    max_size = math.prod(x.shape) // max(1, math.prod(shape))
    padded_before = sorted(x.shape[axis] for axis in x.lengths)
    padded_after = sorted(shape[axis] for axis in lengths)
    one_padded_axis = len(padded_before) == len(padded_after) == 1
    if padded_before == padded_after or (
        one_padded_axis and padded_after[0] % padded_before[0] == 0
    ):
        # The other sizes account for the padded axes, so this one only regroups fixed axes.
        return Tensor(np.array(max_size))
    divides = math.prod(padded_before) % max(1, math.prod(padded_after)) == 0
    require(divides, "a reshaping in which two sizes depend on the data")
    num_entries = math.prod(x.length(axis) for axis in range(x.rank))
    product_of_others = math.prod(lengths.get(axis, size) for axis, size in enumerate(shape))
    return size_up_to(num_entries // jnp.maximum(product_of_others, 1), np.array(max_size))


def reshape_padded(x: Tensor, shape: tuple[int, ...], lengths: Lengths) -> Tensor:
    """Returns the real entries of `x`, in their order, in another padded shape."""
    if not math.prod(x.shape) or not math.prod(shape):
        return Tensor(jnp.zeros(shape, x.dtype), lengths)
    num_runs = _size_before_padding(x.shape, x.lengths)
    if num_runs and num_runs == _size_before_padding(shape, lengths):
        return Tensor(_resize_runs(x, shape, num_runs), lengths)
    return Tensor(_gather_real_entries(x, shape, lengths), lengths)


def _resize_runs(x: Tensor, shape: tuple[int, ...], num_runs: int) -> Array:
    """Both shapes are runs of real entries followed by padding, so only the padding changes."""
    run_size = math.prod(shape) // num_runs
    runs = x.array.reshape(num_runs, -1)[:, :run_size]
    if missing := run_size - runs.shape[1]:
        runs = jnp.pad(runs, [(0, 0), (0, missing)])
    return runs.reshape(shape)


def _gather_real_entries(x: Tensor, shape: tuple[int, ...], lengths: Lengths) -> Array:
    """Padding lies between the real entries, as in [time, examples], so they have to move."""
    # Entries move together in the widest rows that neither shape's padding divides.
    width = math.gcd(_size_after_padding(x.shape, x.lengths), _size_after_padding(shape, lengths))
    source_shape = _shape_in_rows(x.shape, x.lengths, width)
    target_shape = _shape_in_rows(shape, lengths, width)

    # Each row of the result has a number among the real rows...
    row_number: Array = np.zeros((), np.int32)
    for axis, size in enumerate(target_shape):
        row_number = row_number * lengths.get(axis, size) + positions(target_shape, axis)

    # ...and the row of the source with that number lies at this index, counting the padding.
    source_index: Array = np.zeros((), np.int32)
    stride = 1
    for axis, size in reversed(list(enumerate(source_shape))):
        length = jnp.maximum(x.lengths.get(axis, size), 1)
        row_number, coordinate = jnp.divmod(row_number, length)
        source_index = source_index + coordinate * stride
        stride *= size

    rows = jnp.take(x.array.reshape(-1, width), source_index, axis=0, mode="clip")
    return rows.reshape(shape)


def _size_before_padding(shape: Sequence[int], lengths: Lengths) -> int | None:
    """Returns the size of the axes before the padded one, or None if several are padded."""
    if len(lengths) > 1:
        return None
    return math.prod(shape[: min(lengths, default=0)])


def _size_after_padding(shape: Sequence[int], lengths: Lengths) -> int:
    return math.prod(shape[max(lengths, default=-1) + 1 :])


def _shape_in_rows(shape: Sequence[int], lengths: Lengths, width: int) -> list[int]:
    """Returns the shape in which the axes after the last padded one are counted in rows."""
    last_padded_axis = max(lengths, default=-1)
    return [*shape[: last_padded_axis + 1], _size_after_padding(shape, lengths) // width]


@operation("ExpandDims")
def expand_dims(x: Tensor, axis: Tensor) -> Tensor:
    axes: list[int | None] = list(range(x.rank))
    axes.insert(axis.constant().item() % (x.rank + 1), None)
    shape = [1 if old is None else x.shape[old] for old in axes]
    return Tensor(x.array.reshape(shape), select_lengths(x.lengths, axes))


@operation("Squeeze")
def squeeze(x: Tensor, *, squeeze_dims: list[int]) -> Tensor:
    require(squeeze_dims or not x.lengths, "a squeeze that names no axis")
    if squeeze_dims:
        removed = [axis % x.rank for axis in squeeze_dims]
    else:
        removed = [axis for axis, size in enumerate(x.shape) if size == 1]
    index = tuple(0 if axis in removed else slice(None) for axis in range(x.rank))
    kept = [axis for axis in range(x.rank) if axis not in removed]
    return Tensor(x.array[index], select_lengths(x.lengths, kept))


@operation("Transpose")
def transpose(x: Tensor, order: Tensor) -> Tensor:
    axes = [axis % x.rank for axis in order.constant().tolist()]
    return Tensor(x.array.transpose(axes), select_lengths(x.lengths, axes))


@operation("ReverseV2")
def reverse(x: Tensor, axes: Tensor) -> Tensor:
    """Reverses the real entries, and leaves the padding at the end."""
    for axis in (axes.constant() % x.rank).tolist():
        if axis in x.lengths:
            backwards = x.lengths[axis] - 1 - jnp.arange(x.shape[axis])
            x = x.with_array(x.take(backwards, axis))
        else:
            x = x.with_array(array_module(x).flip(x.array, axis))
    return x


@operation("Pack")
def stack(*tensors: Tensor, axis: int) -> Tensor:
    axis_tensor = Tensor(np.array(axis))
    return concatenate(*(expand_dims(tensor, axis_tensor) for tensor in tensors), axis_tensor)


@operation("ConcatV2")
def concatenate(*operands: Tensor) -> Tensor:
    """Takes the tensors and then the axis."""
    *tensors, axis_tensor = operands
    axis = int(axis_tensor.constant()) % tensors[0].rank
    not_empty = [tensor for tensor in tensors if tensor.shape[axis]]
    tensors = _crop_other_axes(not_empty or tensors[:1], axis)
    first, *others = tensors
    lengths = {
        padded_axis: length
        for padded_axis, length in first.lengths.items()
        if all(padded_axis in tensor.lengths for tensor in others)
    }
    joined = array_module(*tensors).concatenate([tensor.array for tensor in tensors], axis)
    if not any(axis in tensor.lengths for tensor in tensors):
        return Tensor(joined, lengths)
    end = first.length(axis)
    for tensor in others:  # Each is written over the padding of those before it.
        joined = jax.lax.dynamic_update_slice_in_dim(joined, tensor.array, end, axis)
        end = end + tensor.length(axis)
    lengths[axis] = jnp.asarray(end, np.int32)
    return Tensor(joined, lengths)


def _crop_other_axes(tensors: list[Tensor], axis: int) -> list[Tensor]:
    """Gives the tensors the same size along every axis but this one."""
    smallest = np.min([tensor.shape for tensor in tensors], axis=0).tolist()
    return [x.cropped([*smallest[:axis], x.shape[axis], *smallest[axis + 1 :]]) for x in tensors]


@operation("ConcatOffset")
def concat_offsets(axis_tensor: Tensor, *shapes: Tensor) -> list[Tensor]:
    """Returns where each tensor of these shapes starts in their concatenation."""
    [rank] = shapes[0].shape
    dtype = shapes[0].dtype
    axis = int(axis_tensor.constant()) % rank
    unit_vector = (np.arange(rank) == axis).astype(dtype)
    offsets = [Tensor(np.zeros(rank, dtype))]
    for shape in shapes[:-1]:
        size = entry(shape, axis)
        previous = offsets[-1]
        lower = previous.bounds.lower + size.bounds.lower * unit_vector
        upper = previous.bounds.upper + size.bounds.upper * unit_vector
        offsets.append(bounded(previous.array + size.array * unit_vector, lower, upper))
    return offsets
