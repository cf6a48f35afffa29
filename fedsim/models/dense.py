"""Fully connected models: the linear model, and the 2NN of McMahan et al. (2017)."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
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


class Dense(TappedModel):
    """Dense layers on the flattened example, with a ReLU after each hidden one."""

    def __init__(self, task: Task, hidden_sizes: Sequence[int]):
        self._task = task
        self._input_size = math.prod(task.input_shape)
        self._hidden_sizes = hidden_sizes
        self._layer_names = [f"dense_{i + 1}" for i in range(len(hidden_sizes) + 1)]

    def initial_weights(self, seed: int) -> Tensors:
        sizes = [self._input_size, *self._hidden_sizes, self._task.num_outputs]
        if self._hidden_sizes:
            return initializers.kernels_and_biases(list(itertools.pairwise(sizes)), seed)
        # A linear model would only have to unlearn Glorot's large first values.
        kernel = initializers.kernel(sizes, seed, 0, initializers.random_uniform)
        return [kernel, tf.zeros(self._task.num_outputs)]

    def weight_names(self) -> WeightNames:
        return WeightNames(layers.kernel_and_bias_names(self._layer_names), non_trainable=[])

    def predict(
        self, weights: Tensors, x: tf.Tensor, place: Place | None, tap: Tap = NO_TAP
    ) -> tf.Tensor:
        *hidden_layers, output_layer = layers.by_layer(weights)
        if x.shape.rank != 2:
            x = tf.reshape(x, [-1, self._input_size])
        x = layers.as_float(x)
        *hidden_names, output_name = self._layer_names
        for name, layer in zip(hidden_names, hidden_layers, strict=True):
            tap.show(name, x)
            x = tf.nn.relu(layers.dense(x, layer))
        tap.show(output_name, x)
        return layers.dense(x, output_layer)

    def to_keras(
        self, weights: list[np.ndarray], non_trainable: list[np.ndarray]
    ) -> tf_keras.Model:
        import tf_keras

        task = self._task
        *hidden_names, output_name = self._layer_names
        keras_layers = [tf_keras.layers.Flatten()]
        for size, name in zip(self._hidden_sizes, hidden_names, strict=True):
            keras_layers.append(tf_keras.layers.Dense(size, "relu", name=name))
        keras_layers.append(tf_keras.layers.Dense(task.num_outputs, name=output_name))
        return layers.keras_sequential(task.input_shape, task.input_dtype, keras_layers, weights)


def linear(task: Task, _: ModelConfig) -> Dense:
    """Builds logistic or linear regression."""
    return Dense(task, hidden_sizes=())


def two_hidden_layers(task: Task, _: ModelConfig) -> Dense:
    """Builds McMahan et al.'s 2NN."""
    return Dense(task, hidden_sizes=(200, 200))
