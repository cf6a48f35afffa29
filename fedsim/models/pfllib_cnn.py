"""McMahan et al.'s CNN as PFLlib has it: no padding, pixels of -1 to 1, PyTorch's first weights."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING

import numpy as np
import tensorflow as tf

from fedsim.base.errors import InputError
from fedsim.base.model import Place, WeightNames
from fedsim.base.task import Task
from fedsim.models import initializers, layers
from fedsim.models.config import ModelConfig
from fedsim.models.features import NO_TAP, Tap, TappedModel
from fedsim.models.layers import Tensors

if TYPE_CHECKING:
    import tf_keras

_SMALLEST_SIDE = 16  # The convolutions and the poolings leave one pixel of this.


class PfllibCnn(TappedModel):
    """The model `pfllib_cnn`."""

    def __init__(self, task: Task, _: ModelConfig):
        self._task = task
        self._image_shape = layers.image_shape(task)
        height, width, channels = self._image_shape
        if min(height, width) < _SMALLEST_SIDE:
            raise InputError(
                f"--model=pfllib_cnn needs images of {_SMALLEST_SIDE} by {_SMALLEST_SIDE} or more, "
                f"but gets {height} by {width}. Use --model=cnn or fedavg_cnn."
            )
        self._num_features = _side_left(_side_left(height)) * _side_left(_side_left(width)) * 64
        self._kernel_shapes = {
            "conv_1": (5, 5, channels, 32),
            "conv_2": (5, 5, 32, 64),
            "dense_1": (self._num_features, 512),
            "dense_2": (512, task.num_outputs),
        }

    def initial_weights(self, seed: int) -> Tensors:
        weights: Tensors = []
        for kernel_shape in self._kernel_shapes.values():
            limit = 1 / math.sqrt(math.prod(kernel_shape[:-1]))
            uniform = functools.partial(tf.random.stateless_uniform, minval=-limit, maxval=limit)
            for shape in (kernel_shape, kernel_shape[-1:]):
                weights.append(initializers.kernel(shape, seed, len(weights), uniform))
        return weights

    def weight_names(self) -> WeightNames:
        return WeightNames(layers.kernel_and_bias_names(self._kernel_shapes), non_trainable=[])

    def predict(
        self, weights: Tensors, x: tf.Tensor, place: Place | None, tap: Tap = NO_TAP
    ) -> tf.Tensor:
        conv_1, conv_2, dense_1, dense_2 = layers.by_layer(weights)
        x = tf.reshape(2 * layers.as_float(x) - 1, [-1, *self._image_shape])
        for name, conv in (("conv_1", conv_1), ("conv_2", conv_2)):
            tap.show(name, x)
            x = tf.nn.conv2d(x, conv.kernel, strides=1, padding="VALID")
            # Pooling commutes with the bias and the ReLU, and leaves them a quarter of the work.
            x = tf.nn.max_pool2d(x, ksize=2, strides=2, padding="VALID")
            x = tf.nn.relu(tf.nn.bias_add(x, conv.bias))
        x = tf.reshape(x, [-1, self._num_features])
        tap.show("dense_1", x)
        x = tf.nn.relu(layers.dense(x, dense_1))
        tap.show("dense_2", x)
        return layers.dense(x, dense_2)

    def to_keras(
        self, weights: list[np.ndarray], non_trainable: list[np.ndarray]
    ) -> tf_keras.Model:
        from tf_keras.layers import Conv2D, Dense, Flatten, MaxPool2D, Rescaling, Reshape

        task = self._task
        keras_layers = [
            Rescaling(2, offset=-1),
            Reshape(self._image_shape),
            Conv2D(32, 5, activation="relu", name="conv_1"),
            MaxPool2D(),
            Conv2D(64, 5, activation="relu", name="conv_2"),
            MaxPool2D(),
            Flatten(),
            Dense(512, "relu", name="dense_1"),
            Dense(task.num_outputs, name="dense_2"),
        ]
        return layers.keras_sequential(task.input_shape, task.input_dtype, keras_layers, weights)


def _side_left(side: int) -> int:
    """A convolution takes four pixels off a side, and the pooling halves what is left."""
    return (side - 4) // 2
