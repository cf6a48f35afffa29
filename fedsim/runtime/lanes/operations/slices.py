"""Slices of tensors, and padding around them."""

import itertools
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np

from fedsim.runtime.lanes import padded
from fedsim.runtime.lanes.operations import shapes
from fedsim.runtime.lanes.operations.table import gradient_of, operation, require, require_unpadded
from fedsim.runtime.lanes.padded import Array, Tensor, entries, layout, moved, namespace


def _span(x: Tensor, axis: int, start: Array | int, count: Array | int, most: int) -> Tensor:
    """Returns `count` entries along an axis from `start` on, of which there are at most `most`."""
    most = max(0, min(most, x.shape[axis]))
    lengths = {other: length for other, length in x.lengths.items() if other != axis}
    if not isinstance(count, int):
        lengths[axis] = count.astype(np.int32)
    if not isinstance(start, int):
        return Tensor(x.take(start + jnp.arange(most, dtype=np.int32), axis), lengths)
    return Tensor(x.array[(slice(None),) * axis + (slice(start, start + most),)], lengths)


def _number(tensor: Tensor) -> Array | int:
    return int(tensor.array) if tensor.is_constant else tensor.array


def _between(
    x: Tensor, axis: int, begin: Tensor | None, end: Tensor | None, stride: int, most: int
) -> Tensor:
    """`x[begin:end:stride]` along one axis, as in Python."""
    given = [limit for limit in (begin, end) if limit is not None]
    if not given and stride == -1:
        return shapes.reverse(x, Tensor(np.array([axis])))
    if not given and stride == 1:
        return x
    if axis not in x.lengths and all(limit.is_constant for limit in given):
        start, stop = (None if limit is None else int(limit.array) for limit in (begin, end))
        return x.like(x.array[(slice(None),) * axis + (slice(start, stop, stride),)])
    require(stride == 1, "a slice in steps, of a length that depends on the data")
    length = x.length(axis)

    def position(limit: Tensor) -> Array:
        return jnp.clip(jnp.where(limit.array < 0, limit.array + length, limit.array), 0, length)

    first = 0 if begin is None else position(begin)
    last = length if end is None else position(end)
    least = 0 if begin is None else max(0, int(begin.bounds[0]))
    if end is not None and end.bounds[0] >= 0:
        most = min(most, int(end.bounds[1]) - least)
    if begin is not None and begin.is_constant and begin.array >= 0:
        first = least
    elif begin is not None and begin.bounds[1] < 0:
        most = min(most, -int(begin.bounds[0]))
    return _span(x, axis, first, jnp.maximum(last - first, 0), min(most, x.shape[axis] - least))


@operation("StridedSlice")
def strided_slice(
    x: Tensor,
    begin: Tensor,
    end: Tensor,
    strides: Tensor,
    *,
    begin_mask: int,
    end_mask: int,
    ellipsis_mask: int,
    new_axis_mask: int,
    shrink_axis_mask: int,
) -> Tensor:
    count = begin.shape[0]
    skipped = x.rank - (count - (new_axis_mask | ellipsis_mask).bit_count())
    axis = 0
    parts = zip(entries(begin), entries(end), strides.constant().tolist(), strict=True)
    for place, (first, last, stride) in enumerate(parts):
        bit = 1 << place
        if ellipsis_mask & bit:
            axis += skipped
        elif new_axis_mask & bit:
            x = shapes.expand(x, Tensor(np.array(axis)))
            axis += 1
        elif shrink_axis_mask & bit:
            x = _one_of(x, axis, first)
        elif (begin_mask | end_mask) & bit or not (width := _width(begin, end, place)):
            limits = None if begin_mask & bit else first, None if end_mask & bit else last
            x = _between(x, axis, *limits, stride, x.shape[axis])
            axis += 1
        else:
            x = _of_width(x, axis, first, last, stride, width)
            axis += 1
    return x


def _width(begin: Tensor, end: Tensor, place: int) -> Tensor | None:
    """Returns n, if the slice along one axis was written as `start : start + n`."""
    if end.terms and end.terms[0] is begin:
        return padded.entry(end.terms[1], place % end.terms[1].array.size)
    terms = padded.entry(end, place).terms
    return terms[1] if terms and terms[0] is padded.entry(begin, place) else None


def _of_width(x: Tensor, axis: int, begin: Tensor, end: Tensor, stride: int, n: Tensor) -> Tensor:
    most = int(n.bounds[1])
    is_inside = begin.bounds[0] >= 0 and begin.bounds[1] + most <= x.shape[axis]
    if is_inside and n.is_constant and stride == 1 and axis not in x.lengths:
        return _span(x, axis, _number(begin), most, most)
    return _between(x, axis, begin, end, stride, most if n.bounds[0] >= 0 else x.shape[axis])


def _one_of(x: Tensor, axis: int, index: Tensor) -> Tensor:
    lengths = moved(x.lengths, [other for other in range(x.rank) if other != axis])
    if index.is_constant and (index.array >= 0 or axis not in x.lengths):
        return Tensor(x.array[(slice(None),) * axis + (int(index.array),)], lengths)
    place = jnp.where(index.array < 0, index.array + x.length(axis), index.array)
    return Tensor(x.take(place, axis), lengths)


@operation("StridedSliceGrad")
def strided_slice_gradient(
    sizes: Tensor,
    begin: Tensor,
    end: Tensor,
    strides: Tensor,
    dy: Tensor,
    *,
    begin_mask: int,
    end_mask: int,
    ellipsis_mask: int,
    new_axis_mask: int,
    shrink_axis_mask: int,
) -> Tensor:
    shape, lengths = layout(entries(sizes))

    def forward(x: Array) -> Array:
        return strided_slice(
            *(Tensor(x, lengths), begin, end, strides),
            begin_mask=begin_mask,
            end_mask=end_mask,
            ellipsis_mask=ellipsis_mask,
            new_axis_mask=new_axis_mask,
            shrink_axis_mask=shrink_axis_mask,
        ).array

    return Tensor(gradient_of(forward, shape, dy.masked()), lengths)


@operation("Slice")
def slice_by_size(x: Tensor, begin: Tensor, sizes: Tensor) -> Tensor:
    for axis, (first, size) in enumerate(zip(entries(begin), entries(sizes), strict=True)):
        if size.is_constant and size.array == -1:
            x = _between(x, axis, first, None, 1, x.shape[axis])
        else:
            x = _span(x, axis, _number(first), _number(size), int(size.bounds[1]))
    return x


def _split(x: Tensor, axis: int, sizes: Sequence[int]) -> list[Tensor]:
    require_unpadded(x, axis)
    starts = itertools.accumulate(sizes[:-1], initial=0)
    return [_span(x, axis, start, n, n) for start, n in zip(starts, sizes, strict=True)]


@operation("Split")
def split_evenly(axis: Tensor, x: Tensor, *, num_split: int) -> list[Tensor]:
    along = int(axis.constant()) % x.rank
    return _split(x, along, [x.shape[along] // num_split] * num_split)


@operation("SplitV")
def split(x: Tensor, sizes: Tensor, axis: Tensor) -> list[Tensor]:
    along = int(axis.constant()) % x.rank
    rest = x.shape[along] - int(sizes.constant().sum()) - 1
    return _split(x, along, [rest if n == -1 else n for n in sizes.constant().tolist()])


@operation("Unpack")
def unstack(x: Tensor, *, num: int, axis: int) -> list[Tensor]:
    return [_one_of(x, axis % x.rank, Tensor(np.array(place))) for place in range(num)]


@operation("Pad", "PadV2")
def pad(x: Tensor, amounts: Tensor, value: Tensor | None = None) -> Tensor:
    filling = np.zeros((), x.dtype) if value is None else value.array
    margins = entries(amounts)
    fixed = []
    for axis, (before, after) in enumerate(zip(margins[::2], margins[1::2], strict=True)):
        if not (before.is_constant and after.is_constant) or (axis in x.lengths and after.array):
            x = _pad_varying(x, axis, before, after, filling)
            fixed.append((0, 0))
        else:
            fixed.append((int(before.array), int(after.array)))
    lengths = {axis: length + fixed[axis][0] for axis, length in x.lengths.items()}
    return Tensor(
        namespace(x, Tensor(filling)).pad(x.array, fixed, constant_values=filling), lengths
    )


def _pad_varying(x: Tensor, axis: int, before: Tensor, after: Tensor, filling: Array) -> Tensor:
    most = before.bounds[1] + x.shape[axis] + after.bounds[1]
    total = jnp.asarray(before.array + x.length(axis) + after.array)
    (size,), lengths = layout([Tensor(total, bounds=(np.zeros(()), most))])
    shape = (*x.shape[:axis], size, *x.shape[axis + 1 :])
    source = padded.positions(shape, axis) - before.array
    is_inside = (source >= 0) & (source < x.length(axis))
    array = jnp.where(is_inside, x.take(source.reshape(-1), axis), filling)
    return Tensor(array, {**x.lengths, axis: lengths[0]})


@operation("MirrorPad")
def mirror(x: Tensor, amounts: Tensor, *, mode: str) -> Tensor:
    require_unpadded(x, *np.flatnonzero(amounts.constant().any(axis=1)).tolist())
    return x.like(jnp.pad(x.array, amounts.constant(), mode.lower()))


@operation("MirrorPadGrad")
def mirror_gradient(dy: Tensor, amounts: Tensor, *, mode: str) -> Tensor:
    shape = tuple((dy.shape - amounts.constant().sum(axis=1)).tolist())
    return dy.like(
        gradient_of(lambda x: mirror(dy.like(x), amounts, mode=mode).array, shape, dy.array)
    )
