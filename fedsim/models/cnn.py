"""The EMNIST model of Reddi et al. (2021): two convolutions, two dense layers and dropout."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import tensorflow as tf

from fedsim.base.model import Place, WeightNames
from fedsim.base.task import Task
from fedsim.models import initializers, layers
from fedsim.models.config import ModelConfig
from fedsim.models.features import NO_TAP, Tap, TappedModel
from fedsim.models.layers import Tensors

if TYPE_CHECKING:
    import tf_keras

_DROPOUT_AFTER_POOLING = 0.25
_DROPOUT_AFTER_DENSE = 0.5


class Cnn(TappedModel):
    """The model `cnn`."""

    def __init__(self, task: Task, config: ModelConfig):
        self._task = task
        self._uses_dropout = config.dropout
        self._image_shape = layers.image_shape(task)
        height, width, channels = self._image_shape
        # Each convolution takes two pixels off a side, and the pooling halves what is left.
        self._num_features = ((height - 4) // 2) * ((width - 4) // 2) * 64
        self._kernel_shapes = {
            "conv_1": (3, 3, channels, 32),
            "conv_2": (3, 3, 32, 64),
            "dense_1": (self._num_features, 128),
            "dense_2": (128, task.num_outputs),
        }

    def initial_weights(self, seed: int) -> Tensors:
        return initializers.kernels_and_biases(list(self._kernel_shapes.values()), seed)

    def weight_names(self) -> WeightNames:
        return WeightNames(layers.kernel_and_bias_names(self._kernel_shapes), non_trainable=[])

    def predict(
        self, weights: Tensors, x: tf.Tensor, place: Place | None, tap: Tap = NO_TAP
    ) -> tf.Tensor:
        conv_1, conv_2, dense_1, dense_2 = layers.by_layer(weights)
        dropout_place = place if self._uses_dropout else None

        x = tf.reshape(layers.as_float(x), [-1, *self._image_shape])
        tap.show("conv_1", x)
        x = tf.nn.conv2d(x, conv_1.kernel, strides=1, padding="VALID")
        x = tf.nn.relu(tf.nn.bias_add(x, conv_1.bias))
        tap.show("conv_2", x)
        x = tf.nn.conv2d(x, conv_2.kernel, strides=1, padding="VALID")
        # Pooling commutes with the bias and the ReLU, and leaves them a quarter of the work.
        x = tf.nn.max_pool2d(x, ksize=2, strides=2, padding="VALID")
        x = tf.nn.relu(tf.nn.bias_add(x, conv_2.bias))

        x = tf.reshape(x, [-1, self._num_features])
        x = layers.dropout(x, _DROPOUT_AFTER_POOLING, dropout_place, stream=0)
        tap.show("dense_1", x)
        x = tf.nn.relu(layers.dense(x, dense_1))
        x = layers.dropout(x, _DROPOUT_AFTER_DENSE, dropout_place, stream=1)
        tap.show("dense_2", x)
        return layers.dense(x, dense_2)

    def to_keras(
        self, weights: list[np.ndarray], non_trainable: list[np.ndarray]
    ) -> tf_keras.Model:
        from tf_keras.layers import Conv2D, Dense, Dropout, Flatten, MaxPool2D, Reshape

        def dropout(rate: float) -> Dropout:
            return Dropout(rate if self._uses_dropout else 0.0)

        task = self._task
        keras_layers = [
            Reshape(self._image_shape),
            Conv2D(32, 3, activation="relu", name="conv_1"),
            Conv2D(64, 3, activation="relu", name="conv_2"),
            MaxPool2D(),
            Flatten(),
            dropout(_DROPOUT_AFTER_POOLING),
            Dense(128, "relu", name="dense_1"),
            dropout(_DROPOUT_AFTER_DENSE),
            Dense(task.num_outputs, name="dense_2"),
        ]
        return layers.keras_sequential(task.input_shape, task.input_dtype, keras_layers, weights)
