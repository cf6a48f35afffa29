"""The fused batch norm of `tf.keras`, over real examples alone. Keras 3 writes its own out."""

import jax
import jax.numpy as jnp
import numpy as np

from fedsim.runtime.lanes.operations.reductions import count_along
from fedsim.runtime.lanes.operations.reshaping import transpose
from fedsim.runtime.lanes.operations.table import operation
from fedsim.runtime.lanes.padded import Array, Tensor, crop_to_broadcast, select_lengths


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
    x = _to_channels_last(x, data_format)
    scale, offset = (vector.cropped(x.shape[-1:]) for vector in (scale, offset))
    mean = new_moving_mean = moving_mean.array
    variance = new_moving_variance = moving_variance.array
    if is_training:
        count = _count_per_channel(x)
        mean = _channel_sums(x) / count
        variance = _channel_sums(x.with_array(jnp.square(x.array - mean))) / count
        unbiased = variance * count / jnp.maximum(count - 1, 1)
        new_moving_mean = _moving_average(moving_mean, mean, exponential_avg_factor)
        new_moving_variance = _moving_average(moving_variance, unbiased, exponential_avg_factor)
    y = (x.array - mean) * (scale.array * jax.lax.rsqrt(variance + epsilon)) + offset.array
    statistics = [new_moving_mean, new_moving_variance, mean, variance]
    unused = Tensor(np.zeros(0, np.float32))
    return [
        _from_channels_last(x.with_array(y), data_format),
        *(_channel_vector(x, vector) for vector in statistics),
        unused,
    ]


@operation("FusedBatchNormGradV3")
def batch_norm_gradient(
    dy: Tensor,
    x: Tensor,
    scale: Tensor,
    mean: Tensor,
    variance: Tensor,
    unused: Tensor,
    *,
    epsilon: float,
    data_format: str,
    is_training: bool,
) -> list[Tensor]:
    """Returns the gradients by the input, the scale and the offset."""
    (dy, x), _ = crop_to_broadcast([dy, x])
    dy = _to_channels_last(dy, data_format)
    x = _to_channels_last(x, data_format)
    scale, mean, variance = (vector.cropped(x.shape[-1:]) for vector in (scale, mean, variance))
    inverse_std = jax.lax.rsqrt(variance.array + epsilon)
    normalised = (x.array - mean.array) * inverse_std
    dscale = _channel_sums(x.with_array(dy.array * normalised))
    doffset = _channel_sums(dy)
    dx = dy.array
    if is_training:  # The statistics depend on the input too.
        dx = dx - (doffset + normalised * dscale) / _count_per_channel(x)
    dx = dx * (scale.array * inverse_std)
    return [
        _from_channels_last(x.with_array(dx), data_format),
        _channel_vector(x, dscale),
        _channel_vector(x, doffset),
        unused,
        unused,
    ]


def _moving_average(old: Tensor, new: Array, rate: float) -> Array:
    if rate == 1:  # TensorFlow may then give no old value at all.
        return new
    return (1 - rate) * old.array + rate * new


def _to_channels_last(x: Tensor, data_format: str) -> Tensor:
    """`tf.keras` computes a layer norm as a batch norm in which each example is a channel."""
    if data_format.endswith("C"):
        return x
    return transpose(x, Tensor(np.array([0, *range(2, x.rank), 1])))


def _from_channels_last(x: Tensor, data_format: str) -> Tensor:
    if data_format.endswith("C"):
        return x
    return transpose(x, Tensor(np.array([0, -1, *range(1, x.rank - 1)])))


def _channel_vector(x: Tensor, vector: Array) -> Tensor:
    """Returns a vector with as many real entries as `x` has channels."""
    return Tensor(vector, select_lengths(x.lengths, [x.rank - 1]))


def _channel_sums(x: Tensor) -> Array:
    return jnp.sum(x.masked(), range(x.rank - 1))


def _count_per_channel(x: Tensor) -> Array:
    return count_along(x, range(x.rank - 1))
