"""Slices of tensors, and margins around them."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from fedsim.runtime.lanes.operations import reshaping
from fedsim.runtime.lanes.operations.table import linear_gradient, operation
from fedsim.runtime.lanes.padded import (
    Array,
    Tensor,
    array_module,
    entries,
    entry,
    layout,
    positions,
    require,
    require_unpadded,
    select_lengths,
    size_up_to,
)


@operation("StridedSlice")
def strided_slice(
    x: Tensor, begin: Tensor, end: Tensor, strides: Tensor, *, attributes: Mapping[str, Any]
) -> Tensor:
    """Computes `x[item, item, ...]`. Each mask has a bit for each item, to say what kind it is."""
    ellipsis_mask = attributes["ellipsis_mask"]
    new_axis_mask = attributes["new_axis_mask"]
    num_indexed_axes = begin.shape[0] - (new_axis_mask | ellipsis_mask).bit_count()
    num_ellipsis_axes = x.rank - num_indexed_axes
    axis = 0
    items = zip(entries(begin), entries(end), strides.constant().tolist(), strict=True)
    for item, (start, stop, stride) in enumerate(items):
        bit = 1 << item
        if ellipsis_mask & bit:
            axis += num_ellipsis_axes
        elif new_axis_mask & bit:
            x = reshaping.expand_dims(x, Tensor(np.array(axis)))
            axis += 1
        elif attributes["shrink_axis_mask"] & bit:
            x = _index_axis(x, axis, start)
        else:
            has_start = not attributes["begin_mask"] & bit
            has_stop = not attributes["end_mask"] & bit
            width = _written_width(begin, end, item) if has_start and has_stop else None
            if width is None:
                limits = (start if has_start else None, stop if has_stop else None)
                x = _slice_axis(x, axis, *limits, stride, max_count=x.shape[axis])
            else:
                x = _slice_of_width(x, axis, start, stop, stride, width)
            axis += 1
    return x


@operation("StridedSliceGrad")
def strided_slice_gradient(
    x_sizes: Tensor,
    begin: Tensor,
    end: Tensor,
    strides: Tensor,
    dy: Tensor,
    *,
    attributes: Mapping[str, Any],
) -> Tensor:
    shape, lengths = layout(entries(x_sizes))

    def forward(x: Array) -> Array:
        return strided_slice(Tensor(x, lengths), begin, end, strides, attributes=attributes).array

    return Tensor(linear_gradient(forward, shape, dy.masked()), lengths)


@operation("Slice")
def slice_by_size(x: Tensor, begin: Tensor, sizes: Tensor) -> Tensor:
    """A size of -1 takes the rest of its axis."""
    for axis, (start, size) in enumerate(zip(entries(begin), entries(sizes), strict=True)):
        if size.is_constant and size.array == -1:
            x = _slice_axis(x, axis, start, stop=None, stride=1, max_count=x.shape[axis])
        else:
            x = _take_range(x, axis, _scalar(start), _scalar(size), int(size.bounds.upper))
    return x


@operation("Split")
def split_evenly(axis_tensor: Tensor, x: Tensor, *, num_split: int) -> list[Tensor]:
    axis = int(axis_tensor.constant()) % x.rank
    return _split(x, axis, [x.shape[axis] // num_split] * num_split)


@operation("SplitV")
def split_by_sizes(x: Tensor, sizes_tensor: Tensor, axis_tensor: Tensor) -> list[Tensor]:
    """A size of -1 takes what the others leave."""
    axis = int(axis_tensor.constant()) % x.rank
    sizes = sizes_tensor.constant().tolist()
    rest = x.shape[axis] - sum(size for size in sizes if size != -1)
    return _split(x, axis, [rest if size == -1 else size for size in sizes])


@operation("Unpack")
def unstack(x: Tensor, *, num: int, axis: int) -> list[Tensor]:
    return [_index_axis(x, axis % x.rank, Tensor(np.array(index))) for index in range(num)]


def _split(x: Tensor, axis: int, sizes: Sequence[int]) -> list[Tensor]:
    require_unpadded(x, axis)
    starts = itertools.accumulate(sizes[:-1], initial=0)
    return [
        _take_range(x, axis, start, size, max_count=size)
        for start, size in zip(starts, sizes, strict=True)
    ]


def _scalar(tensor: Tensor) -> Array | int:
    return int(tensor.array) if tensor.is_constant else tensor.array


def _along(axis: int, index: slice | int) -> tuple[slice | int, ...]:
    """Returns the NumPy index that applies `index` to one axis."""
    return (*[slice(None)] * axis, index)


def _take_range(
    x: Tensor, axis: int, start: Array | int, count: Array | int, max_count: int
) -> Tensor:
    """Returns `count` entries along an axis from `start` on, padded to `max_count`."""
    size = max(0, min(max_count, x.shape[axis]))
    lengths = {other: length for other, length in x.lengths.items() if other != axis}
    if not isinstance(count, int):
        lengths[axis] = count.astype(np.int32)
    if isinstance(start, int):
        return Tensor(x.array[_along(axis, slice(start, start + size))], lengths)
    return Tensor(x.take(start + jnp.arange(size, dtype=np.int32), axis), lengths)


def _index_axis(x: Tensor, axis: int, index: Tensor) -> Tensor:
    """Computes `x[index]` along one axis. A negative index counts from the real end."""
    lengths = select_lengths(x.lengths, [other for other in range(x.rank) if other != axis])
    if index.is_constant and (index.array >= 0 or axis not in x.lengths):
        return Tensor(x.array[_along(axis, int(index.array))], lengths)
    from_start = jnp.where(index.array < 0, index.array + x.length(axis), index.array)
    return Tensor(x.take(from_start, axis), lengths)


def _slice_axis(
    x: Tensor, axis: int, start: Tensor | None, stop: Tensor | None, stride: int, max_count: int
) -> Tensor:
    """Computes `x[start:stop:stride]` along one axis, as Python would."""
    limits = [limit for limit in (start, stop) if limit is not None]
    if not limits and stride == -1:
        return reshaping.reverse(x, Tensor(np.array([axis])))
    if not limits and stride == 1:
        return x
    if axis not in x.lengths and all(limit.is_constant for limit in limits):
        start_index = None if start is None else int(start.array)
        stop_index = None if stop is None else int(stop.array)
        return x.with_array(x.array[_along(axis, slice(start_index, stop_index, stride))])
    require(stride == 1, "a slice in steps, of a length that depends on the data")

    length = x.length(axis)
    first = 0 if start is None else _clipped_position(start, length)
    end = length if stop is None else _clipped_position(stop, length)
    if start is not None and start.is_constant and start.array >= 0:
        first = int(start.array)  # A plain slice is then enough, where a gather would be needed.
    count = jnp.maximum(end - first, 0)
    max_count = min(max_count, _max_slice_length(start, stop, x.shape[axis]))
    return _take_range(x, axis, first, count, max_count)


def _clipped_position(limit: Tensor, length: Array | int) -> Array:
    """Returns a slice's start or stop as a position from 0 to the real length."""
    from_start = jnp.where(limit.array < 0, limit.array + length, limit.array)
    return jnp.clip(from_start, 0, length)


def _max_slice_length(start: Tensor | None, stop: Tensor | None, size: int) -> int:
    """Returns the most entries that `start:stop` can hold, by the bounds of the two."""
    earliest_start = 0 if start is None else max(0, int(start.bounds.lower))
    max_length = size - earliest_start
    if stop is not None and stop.bounds.lower >= 0:
        max_length = min(max_length, int(stop.bounds.upper) - earliest_start)
    if start is not None and start.bounds.upper < 0:
        max_length = min(max_length, -int(start.bounds.lower))
    return max_length


def _written_width(begin: Tensor, end: Tensor, item: int) -> Tensor | None:
    """Returns n, if one item of a strided slice was written as `start : start + n`."""
    if end.addends:  # The vectors were added as a whole, and n may be broadcast.
        start, widths = end.addends
        if start is begin:
            return entry(widths, item % widths.array.size)
    if addends := entry(end, item).addends:
        start, width = addends
        if start is entry(begin, item):
            return width
    return None


def _slice_of_width(
    x: Tensor, axis: int, start: Tensor, stop: Tensor, stride: int, width: Tensor
) -> Tensor:
    """Computes `x[start : start + width]`, which needs no padding if it surely lies within `x`."""
    max_width = int(width.bounds.upper)
    is_inside = start.bounds.lower >= 0 and start.bounds.upper + max_width <= x.shape[axis]
    if is_inside and width.is_constant and stride == 1 and axis not in x.lengths:
        return _take_range(x, axis, _scalar(start), max_width, max_width)
    max_count = max_width if width.bounds.lower >= 0 else x.shape[axis]
    return _slice_axis(x, axis, start, stop, stride, max_count)


@operation("Pad", "PadV2")
def pad(x: Tensor, amounts: Tensor, value: Tensor | None = None) -> Tensor:
    """Adds margins around the real entries. Unlike padding, the margins are real entries too."""
    fill = np.zeros((), x.dtype) if value is None else value.array
    margins = entries(amounts)
    fixed_margins = []
    for axis, (before, after) in enumerate(zip(margins[::2], margins[1::2], strict=True)):
        is_constant = before.is_constant and after.is_constant
        if not is_constant or (axis in x.lengths and after.array):
            x = _pad_by_gathering(x, axis, before, after, fill)
            fixed_margins.append((0, 0))
        else:
            fixed_margins.append((int(before.array), int(after.array)))
    margins_before = [before for before, _ in fixed_margins]
    lengths = {axis: length + margins_before[axis] for axis, length in x.lengths.items()}
    xp = array_module(x, Tensor(fill))
    return Tensor(xp.pad(x.array, fixed_margins, constant_values=fill), lengths)


def _pad_by_gathering(x: Tensor, axis: int, before: Tensor, after: Tensor, fill: Array) -> Tensor:
    """Adds margins along an axis on which their sizes or positions depend on the data."""
    max_length = before.bounds.upper + x.shape[axis] + after.bounds.upper
    length = jnp.asarray(before.array + x.length(axis) + after.array)
    (size,), lengths = layout([size_up_to(length, max_length)])
    shape = (*x.shape[:axis], size, *x.shape[axis + 1 :])
    source = positions(shape, axis) - before.array
    is_inside = (source >= 0) & (source < x.length(axis))
    array = jnp.where(is_inside, x.take(source.reshape(-1), axis), fill)
    return Tensor(array, {**x.lengths, axis: lengths[0]})


@operation("MirrorPad")
def mirror_pad(x: Tensor, amounts: Tensor, *, mode: str) -> Tensor:
    axes_with_margins = np.flatnonzero(amounts.constant().any(axis=1)).tolist()
    require_unpadded(x, *axes_with_margins)
    return x.with_array(jnp.pad(x.array, amounts.constant(), mode.lower()))


@operation("MirrorPadGrad")
def mirror_pad_gradient(dy: Tensor, amounts: Tensor, *, mode: str) -> Tensor:
    def forward(x: Array) -> Array:
        return mirror_pad(dy.with_array(x), amounts, mode=mode).array

    x_shape = tuple((dy.shape - amounts.constant().sum(axis=1)).tolist())
    return dy.with_array(linear_gradient(forward, x_shape, dy.array))
