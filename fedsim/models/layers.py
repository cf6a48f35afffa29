"""The pieces that the built-in models share."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from fedsim.base import seeds
from fedsim.base.model import Place
from fedsim.models import initializers


def kernel(shape: Sequence[int], seed: int, index: int, rule: str = "GlorotUniform") -> tf.Tensor:
    """Draws the `index`th kernel of a model by one of Keras's rules, statelessly."""
    return initializers.RULES[rule](shape, [seeds.derive(seed, "weights", index) % 2**31, 0])


def with_biases(shapes: Sequence[Sequence[int]], seed: int) -> list[tf.Tensor]:
    """Returns a kernel and a zero bias for each shape."""
    pairs = [(kernel(shape, seed, i), tf.zeros(shape[-1])) for i, shape in enumerate(shapes)]
    return [weight for pair in pairs for weight in pair]


def as_float(x: tf.Tensor) -> tf.Tensor:
    return tf.cast(x, tf.float32) / 255 if x.dtype == tf.uint8 else x


def dense(x: tf.Tensor, weight: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
    return tf.nn.bias_add(tf.matmul(x, weight), bias)


def dropout(x: tf.Tensor, rate: float, place: Place | None, layer: int) -> tf.Tensor:
    if place is None:
        return x
    draws = uniform(tf.shape(x)[0], math.prod(x.shape[1:]), place, layer)
    return x * tf.reshape(tf.cast(draws >= rate, x.dtype) / (1 - rate), tf.shape(x))


def uniform(rows: tf.Tensor, width: int | tf.Tensor, place: Place, stream: int) -> tf.Tensor:
    """Draws that are the same for an example however its batch is cut into windows."""
    return _draw(tf.raw_ops.StatelessRandomUniformV2, rows, width, place, stream)


def normal(rows: tf.Tensor, width: int | tf.Tensor, place: Place, stream: int) -> tf.Tensor:
    """As `uniform`, from the standard normal distribution."""
    return _draw(tf.raw_ops.StatelessRandomNormalV2, rows, width, place, stream)


def _draw(
    operation: Callable[..., tf.Tensor],
    rows: tf.Tensor,
    width: int | tf.Tensor,
    place: Place,
    stream: int,
) -> tf.Tensor:
    # Philox gives four numbers for each value of its counter, so starting the counter at the
    # window's first row continues the batch's stream. The one before the first is the shuffle's.
    counts = -(-width // 4)
    stride = tf.cast(counts, tf.int64) if tf.is_tensor(counts) else counts
    row, step = tf.cast(place.row, tf.int64), tf.cast(place.step, tf.int64)
    return operation(
        shape=[rows, 4 * counts],
        key=tf.bitcast([place.key], tf.uint64),
        counter=tf.bitcast([row * stride, step * 2**16 + (stream + 1)], tf.uint64),
        alg=tf.random.Algorithm.PHILOX.value,
    )[:, :width]


def sequential(
    shape: Sequence[int | None], dtype: str, parts: list[Any], weights: list[np.ndarray]
) -> Any:
    """A Keras 2 model that takes examples as the built-in models do."""
    import tf_keras

    scaling = [tf_keras.layers.Rescaling(1 / 255)] * (dtype == "uint8")
    model = tf_keras.Sequential([tf_keras.Input(shape, dtype=dtype), *scaling, *parts])
    model.set_weights(weights)
    return model
