"""Fully connected models: linear, and the 2NN of McMahan et al. (2017)."""

import itertools
import math
from typing import Any

import numpy as np
import tensorflow as tf

from fedsim.base.model import Model, Place
from fedsim.base.task import Task
from fedsim.models import layers
from fedsim.models.config import ModelConfig


class Dense(Model):
    def __init__(self, task: Task, *hidden: int):
        self._task = task
        self._widths = (math.prod(task.input_shape), *hidden, task.num_outputs)

    def initial_weights(self, seed: int) -> list[tf.Tensor]:
        if len(self._widths) == 2:  # Glorot's large start would only have to be unlearnt.
            return [
                layers.kernel(self._widths, seed, 0, "RandomUniform"),
                tf.zeros(self._widths[1]),
            ]
        return layers.with_biases(list(itertools.pairwise(self._widths)), seed)

    def predict(self, weights: list[tf.Tensor], x: tf.Tensor, place: Place | None) -> tf.Tensor:
        x = layers.as_float(x if x.shape.rank == 2 else tf.reshape(x, [-1, self._widths[0]]))
        for i in range(0, len(weights) - 2, 2):
            x = tf.nn.relu(layers.dense(x, *weights[i : i + 2]))
        return layers.dense(x, *weights[-2:])

    def to_keras(self, weights: list[np.ndarray], non_trainable: list[np.ndarray]) -> Any:
        from tf_keras import layers as keras

        _, *hidden, outputs = self._widths
        parts = [keras.Flatten(), *(keras.Dense(n, "relu") for n in hidden), keras.Dense(outputs)]
        return layers.sequential(self._task.input_shape, self._task.input_dtype, parts, weights)


def linear(task: Task, _: ModelConfig) -> Dense:
    return Dense(task)


def two_hidden_layers(task: Task, _: ModelConfig) -> Dense:
    return Dense(task, 200, 200)
