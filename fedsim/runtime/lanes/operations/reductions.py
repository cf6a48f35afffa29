"""Operations along axes. Each masks the padding that it would otherwise read."""

import functools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from fedsim.runtime.lanes.operations.table import operation
from fedsim.runtime.lanes.padded import Array, Tensor, aligned, limits, moved, namespace


def _neutral(name: str, dtype: np.dtype) -> float:
    """The value that leaves a reduction as it is."""
    if name in ("max", "argmax", "min", "argmin"):
        least, most = (
            (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else limits(dtype)
        )
        return least if name.endswith("max") else most
    return 1 if name in ("prod", "all") else 0


def _axes(x: Tensor, axes: Tensor) -> tuple[int, ...]:
    return tuple(sorted({axis % x.rank for axis in axes.constant().reshape(-1).tolist()}))


def _without(x: Tensor, axes: Sequence[int], array: Array, keep_dims: bool) -> Tensor:
    kept = [None if axis in axes else axis for axis in range(x.rank)]
    kept = kept if keep_dims else [axis for axis in kept if axis is not None]
    return Tensor(array, moved(x.lengths, kept))


def _reduce(name: str, x: Tensor, axes: Tensor, *, keep_dims: bool) -> Tensor:
    along = _axes(x, axes)
    neutral = _neutral(name, x.dtype)
    more = {"initial": neutral} if name in ("max", "min") else {}
    array = x.masked(along, neutral)
    array = getattr(namespace(x), name)(array, along, keepdims=keep_dims, **more)
    return _without(x, along, array.astype(x.dtype), keep_dims)


for _op in ("Sum", "Prod", "Max", "Min", "All", "Any"):
    operation(_op)(functools.partial(_reduce, _op.lower()))


def count_along(x: Tensor, axes: Sequence[int]) -> Array:
    return jnp.asarray(math.prod(x.length(axis) for axis in axes), x.dtype)


@operation("Mean")
def mean(x: Tensor, axes: Tensor, *, keep_dims: bool) -> Tensor:
    total = _reduce("sum", x, axes, keep_dims=keep_dims)
    return total.like(jax.lax.div(total.array, count_along(x, _axes(x, axes))))


@operation("L2Loss")
def half_sum_of_squares(x: Tensor) -> Tensor:
    return Tensor(jnp.sum(jnp.square(x.masked())) / 2)


@operation("BiasAddGrad")
def bias_gradient(dy: Tensor, *, data_format: str) -> Tensor:
    channels = 1 if data_format == "NCHW" else dy.rank - 1
    return Tensor(jnp.sum(dy.masked(), [axis for axis in range(dy.rank) if axis != channels]))


def _place_of(name: str, x: Tensor, axis: Tensor, *, output_type: str) -> Tensor:
    along = _axes(x, axis)
    places = getattr(jnp, name)(x.masked(along, _neutral(name, x.dtype)), along[0])
    return _without(x, along, places.astype(output_type), keep_dims=False)


operation("ArgMax")(functools.partial(_place_of, "argmax"))
operation("ArgMin")(functools.partial(_place_of, "argmin"))


@operation("TopKV2")
def largest(x: Tensor, count: Tensor, *, index_type: str) -> list[Tensor]:
    """It also sorts. Of equal entries the first comes first, so padding comes last."""
    last = x.rank - 1
    lengths = moved(x.lengths, range(last))
    if not count.is_constant:
        lengths[last] = count.array.astype(np.int32)
    array = x.masked([last], _neutral("max", x.dtype))
    values, places = jax.lax.top_k(array, min(int(count.bounds[1]), x.shape[last]))
    return [Tensor(values, lengths), Tensor(places.astype(index_type), lengths)]


@operation("Cumsum")
def running_sum(x: Tensor, axis: Tensor, *, exclusive: bool, reverse: bool) -> Tensor:
    (along,) = _axes(x, axis)
    array = x.masked([along])
    if exclusive:
        shift = [(0, 0, 0)] * x.rank
        shift[along] = (-1, 1, 0) if reverse else (1, -1, 0)
        array = jax.lax.pad(array, np.zeros((), x.dtype), shift)
    return x.like(jax.lax.cumsum(jnp.asarray(array), along, reverse))


@operation("Softmax")
def softmax(x: Tensor) -> Tensor:
    return x.like(jax.nn.softmax(x.masked([x.rank - 1], -np.inf)))


@operation("LogSoftmax")
def log_softmax(x: Tensor) -> Tensor:
    return x.like(jax.nn.log_softmax(x.masked([x.rank - 1], -np.inf)))


@operation("SoftmaxCrossEntropyWithLogits")
def cross_entropy(logits: Tensor, labels: Tensor) -> list[Tensor]:
    """Returns each row's loss, and its gradient by the logits."""
    (logits, labels), lengths = aligned([logits, labels])
    terms = Tensor(-labels.array * log_softmax(logits).array, lengths)
    losses = Tensor(jnp.sum(terms.masked([1]), 1), moved(lengths, [0]))
    return [losses, Tensor(softmax(logits).array - labels.array, lengths)]


@operation("SparseSoftmaxCrossEntropyWithLogits")
def sparse_cross_entropy(logits: Tensor, labels: Tensor) -> list[Tensor]:
    (logits, labels), lengths = aligned([logits, labels.like(labels.array[:, None])])
    is_label = labels.array == jnp.arange(logits.shape[1], dtype=labels.dtype)
    losses = -jnp.sum(jnp.where(is_label, log_softmax(logits).array, 0), 1)
    return [Tensor(losses, moved(lengths, [0])), Tensor(softmax(logits).array - is_label, lengths)]
