"""The fused batch norm of `tf.keras`, over real examples alone. Keras 3 writes its own out."""

import jax
import jax.numpy as jnp
import numpy as np

from fedsim.runtime.lanes.operations.reductions import count_along
from fedsim.runtime.lanes.operations.shapes import transpose
from fedsim.runtime.lanes.operations.table import operation
from fedsim.runtime.lanes.padded import Array, Tensor, aligned, moved


@operation("FusedBatchNormV3")
def batch_norm(
    x: Tensor,
    scale: Tensor,
    offset: Tensor,
    moving_mean: Tensor,
    moving_variance: Tensor,
    *,
    epsilon: float,
    exponential_avg_factor: float,
    data_format: str,
    is_training: bool,
) -> list[Tensor]:
    """Returns the output, the new moving statistics, and the statistics that were used."""
    x = _channels_last(x, data_format)
    scale, offset = (vector.cropped(x.shape[-1:]) for vector in (scale, offset))
    average, variance = moving_mean.array, moving_variance.array
    moving = [average, variance]
    if is_training:
        average = _channel_sums(x) / count_along(x, range(x.rank - 1))
        count = count_along(x, range(x.rank - 1))
        variance = _channel_sums(x.like(jnp.square(x.array - average))) / count
        found = [average, variance * count / jnp.maximum(count - 1, 1)]
        rate = exponential_avg_factor
        pairs = zip(moving, found, strict=True)
        moving = found if rate == 1 else [(1 - rate) * old + rate * new for old, new in pairs]
    y = (x.array - average) * (scale.array * jax.lax.rsqrt(variance + epsilon)) + offset.array
    statistics = [_of_channels(x, vector) for vector in (*moving, average, variance)]
    return [_in_format(x.like(y), data_format), *statistics, Tensor(np.zeros(0, np.float32))]


@operation("FusedBatchNormGradV3")
def batch_norm_gradient(
    dy: Tensor,
    x: Tensor,
    scale: Tensor,
    average: Tensor,
    variance: Tensor,
    unused: Tensor,
    *,
    epsilon: float,
    data_format: str,
    is_training: bool,
) -> list[Tensor]:
    dy, x = (_channels_last(t, data_format) for t in aligned([dy, x])[0])
    scale, average, variance = (v.cropped(x.shape[-1:]) for v in (scale, average, variance))
    factor = jax.lax.rsqrt(variance.array + epsilon)
    normalised = (x.array - average.array) * factor
    by_scale = _channel_sums(x.like(dy.array * normalised))
    by_offset = _channel_sums(dy)
    by_x = dy.array
    if is_training:
        by_x = by_x - (by_offset + normalised * by_scale) / count_along(x, range(x.rank - 1))
    by_x = by_x * (scale.array * factor)
    by_weights = _of_channels(x, by_scale), _of_channels(x, by_offset)
    return [_in_format(x.like(by_x), data_format), *by_weights, unused, unused]


def _channels_last(x: Tensor, data_format: str) -> Tensor:
    """`tf.keras` computes a layer norm as a batch norm in which each example is a channel."""
    order = [0, *range(2, x.rank), 1]
    return x if data_format.endswith("C") else transpose(x, Tensor(np.array(order)))


def _in_format(x: Tensor, data_format: str) -> Tensor:
    order = [0, -1, *range(1, x.rank - 1)]
    return x if data_format.endswith("C") else transpose(x, Tensor(np.array(order)))


def _of_channels(x: Tensor, vector: Array) -> Tensor:
    return Tensor(vector, moved(x.lengths, [x.rank - 1]))


def _channel_sums(x: Tensor) -> Array:
    return jnp.sum(x.masked(), range(x.rank - 1))
