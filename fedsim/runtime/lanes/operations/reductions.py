"""Operations along axes. Each masks the padding that it would otherwise read."""

import functools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from fedsim.runtime.lanes.operations.table import operation
from fedsim.runtime.lanes.padded import (
    Array,
    Tensor,
    array_module,
    crop_to_broadcast,
    dtype_bounds,
    require_unpadded,
    select_lengths,
)


def _neutral_value(reduction: str, dtype: np.dtype) -> float:
    """Returns the value that leaves a reduction as it is, and so can fill the padding."""
    if reduction in ("sum", "any"):
        return 0
    if reduction in ("prod", "all"):
        return 1
    smallest, largest = dtype_bounds(dtype)
    if dtype.kind in "iu":  # As floats, the bounds of 64-bit integers are not exact.
        smallest = np.iinfo(dtype).min
        largest = np.iinfo(dtype).max
    return smallest if reduction in ("max", "argmax") else largest


def _constant_axes(x: Tensor, axes: Tensor) -> tuple[int, ...]:
    return tuple(sorted({axis % x.rank for axis in axes.constant().reshape(-1).tolist()}))


def _reduced_tensor(x: Tensor, axes: Sequence[int], array: Array, keep_dims: bool) -> Tensor:
    """Gives the result of reducing `x` the lengths of the axes that are left."""
    if keep_dims:
        result_axes = [None if axis in axes else axis for axis in range(x.rank)]
    else:
        result_axes = [axis for axis in range(x.rank) if axis not in axes]
    return Tensor(array, select_lengths(x.lengths, result_axes))


def _reduce(reduction: str, x: Tensor, axes_tensor: Tensor, *, keep_dims: bool) -> Tensor:
    """Applies the reduction that has this name in NumPy."""
    axes = _constant_axes(x, axes_tensor)
    neutral = _neutral_value(reduction, x.dtype)
    options = {"initial": neutral} if reduction in ("max", "min") else {}  # For an empty axis.
    function = getattr(array_module(x), reduction)
    array = function(x.masked(axes, neutral), axes, keepdims=keep_dims, **options)
    return _reduced_tensor(x, axes, array.astype(x.dtype), keep_dims)


for _op in ("Sum", "Prod", "Max", "Min", "All", "Any"):
    operation(_op)(functools.partial(_reduce, _op.lower()))


def count_along(x: Tensor, axes: Sequence[int]) -> Array:
    """Returns the number of real entries along these axes, in the type of `x`."""
    return jnp.asarray(math.prod(x.length(axis) for axis in axes), x.dtype)


@operation("Mean")
def mean(x: Tensor, axes: Tensor, *, keep_dims: bool) -> Tensor:
    total = _reduce("sum", x, axes, keep_dims=keep_dims)
    count = count_along(x, _constant_axes(x, axes))
    return total.with_array(jax.lax.div(total.array, count))


@operation("L2Loss")
def half_sum_of_squares(x: Tensor) -> Tensor:
    return Tensor(jnp.sum(jnp.square(x.masked())) / 2)


@operation("BiasAddGrad")
def bias_gradient(dy: Tensor, *, data_format: str) -> Tensor:
    channel_axis = 1 if data_format == "NCHW" else dy.rank - 1
    other_axes = [axis for axis in range(dy.rank) if axis != channel_axis]
    return Tensor(jnp.sum(dy.masked(), other_axes))


def _arg_reduce(reduction: str, x: Tensor, axis_tensor: Tensor, *, output_type: str) -> Tensor:
    axes = _constant_axes(x, axis_tensor)
    masked = x.masked(axes, _neutral_value(reduction, x.dtype))
    indices = getattr(jnp, reduction)(masked, axes[0])
    return _reduced_tensor(x, axes, indices.astype(output_type), keep_dims=False)


operation("ArgMax")(functools.partial(_arg_reduce, "argmax"))
operation("ArgMin")(functools.partial(_arg_reduce, "argmin"))


@operation("TopKV2")
def top_k(x: Tensor, k: Tensor, *, index_type: str) -> list[Tensor]:
    """TensorFlow also sorts with this. Ties keep their order, so the padding comes last."""
    last_axis = x.rank - 1
    lengths = select_lengths(x.lengths, range(last_axis))
    if not k.is_constant:
        lengths[last_axis] = k.array.astype(np.int32)
    masked = x.masked([last_axis], _neutral_value("max", x.dtype))
    values, indices = jax.lax.top_k(masked, min(int(k.bounds.upper), x.shape[last_axis]))
    return [Tensor(values, lengths), Tensor(indices.astype(index_type), lengths)]


@operation("InTopKV2")
def in_top_k(scores: Tensor, labels: Tensor, k: Tensor) -> Tensor:
    """Whether fewer than `k` classes score more than the label. A row that is not finite fails."""
    label_column = labels.with_array(labels.array[:, None])
    (scores, label_column), lengths = crop_to_broadcast([scores, label_column])
    require_unpadded(scores, 1)
    is_label = label_column.array == jnp.arange(scores.shape[1])
    of_label = jnp.sum(jnp.where(is_label, scores.array, 0), 1, keepdims=True)
    is_valid = is_label.any(1) & jnp.isfinite(scores.array).all(1)
    is_in = is_valid & (jnp.sum(scores.array > of_label, 1) < k.array)
    return Tensor(is_in, select_lengths(lengths, [0]))


@operation("Cumsum")
def cumsum(x: Tensor, axis_tensor: Tensor, *, exclusive: bool, reverse: bool) -> Tensor:
    (axis,) = _constant_axes(x, axis_tensor)
    array = x.masked([axis])
    if exclusive:  # Shifts by one entry: a zero is added at one end, and the other end is cut.
        shift = [(0, 0, 0)] * x.rank
        shift[axis] = (-1, 1, 0) if reverse else (1, -1, 0)
        array = jax.lax.pad(array, np.zeros((), x.dtype), shift)
    return x.with_array(jax.lax.cumsum(jnp.asarray(array), axis, reverse))


@operation("Softmax")
def softmax(x: Tensor) -> Tensor:
    return x.with_array(jax.nn.softmax(x.masked([x.rank - 1], -np.inf)))


@operation("LogSoftmax")
def log_softmax(x: Tensor) -> Tensor:
    return x.with_array(jax.nn.log_softmax(x.masked([x.rank - 1], -np.inf)))


@operation("SoftmaxCrossEntropyWithLogits")
def cross_entropy(logits: Tensor, labels: Tensor) -> list[Tensor]:
    """Returns each row's loss, and its gradient by the logits."""
    (logits, labels), lengths = crop_to_broadcast([logits, labels])
    terms = Tensor(-labels.array * log_softmax(logits).array, lengths)
    losses = jnp.sum(terms.masked([1]), 1)
    gradients = softmax(logits).array - labels.array
    return [Tensor(losses, select_lengths(lengths, [0])), Tensor(gradients, lengths)]


@operation("SparseSoftmaxCrossEntropyWithLogits")
def sparse_cross_entropy(logits: Tensor, labels: Tensor) -> list[Tensor]:
    """Returns each row's loss, and its gradient by the logits."""
    label_column = labels.with_array(labels.array[:, None])
    (logits, label_column), lengths = crop_to_broadcast([logits, label_column])
    is_label = label_column.array == jnp.arange(logits.shape[1], dtype=labels.dtype)
    losses = -jnp.sum(jnp.where(is_label, log_softmax(logits).array, 0), 1)
    gradients = softmax(logits).array - is_label
    return [Tensor(losses, select_lengths(lengths, [0])), Tensor(gradients, lengths)]
