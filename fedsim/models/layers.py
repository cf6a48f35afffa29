"""The layers that the built-in models share, as functions of explicit weights."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import tensorflow as tf

from fedsim.base.model import Place
from fedsim.base.task import Task
from fedsim.models import random_draws

if TYPE_CHECKING:
    import tf_keras

Tensors = list[tf.Tensor]


class KernelAndBias(NamedTuple):
    """The weights of a dense or convolutional layer."""

    kernel: tf.Tensor
    bias: tf.Tensor


def by_layer(weights: Tensors) -> list[KernelAndBias]:
    """Groups a flat list of kernels and biases by their layers."""
    return [KernelAndBias(*weights[i : i + 2]) for i in range(0, len(weights), 2)]


def kernel_and_bias_names(layer_names: Iterable[str]) -> list[str]:
    """Returns the names of the weights of layers that each have a kernel and a bias."""
    return [f"{layer}/{weight}" for layer in layer_names for weight in KernelAndBias._fields]


def image_shape(task: Task) -> tuple[int, ...]:
    """Returns the height, width and channels of a task's images. A grey image has one channel."""
    return (*task.input_shape, 1)[:3]


def as_float(x: tf.Tensor) -> tf.Tensor:
    """Scales pixels of bytes to floats of 0 to 1. Returns any other examples as they are."""
    return tf.cast(x, tf.float32) / 255 if x.dtype == tf.uint8 else x


def dense(x: tf.Tensor, layer: KernelAndBias) -> tf.Tensor:
    """Applies a fully connected layer, without an activation."""
    return tf.nn.bias_add(tf.matmul(x, layer.kernel), layer.bias)


def dropout(x: tf.Tensor, rate: float, place: Place | None, stream: int) -> tf.Tensor:
    """Applies dropout in training. Each dropout layer of a model needs its own `stream`."""
    if place is None:
        return x
    draws = random_draws.uniform(tf.shape(x)[0], math.prod(x.shape[1:]), place, stream)
    scaled_mask = tf.cast(draws >= rate, x.dtype) / (1 - rate)
    return x * tf.reshape(scaled_mask, tf.shape(x))


def keras_sequential(
    input_shape: Sequence[int | None],
    input_dtype: str,
    keras_layers: Sequence[tf_keras.layers.Layer],
    weights: list[np.ndarray],
) -> tf_keras.Model:
    """Returns a Keras 2 model of these layers and weights, which scales bytes like `as_float`."""
    import tf_keras

    first = [tf_keras.Input(input_shape, dtype=input_dtype)]
    if input_dtype == "uint8":
        first.append(tf_keras.layers.Rescaling(1 / 255))
    model = tf_keras.Sequential([*first, *keras_layers])
    model.set_weights(weights)
    return model
