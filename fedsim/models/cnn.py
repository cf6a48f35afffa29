"""The EMNIST model of Reddi et al. (2021): two convolutions, two dense layers and dropout."""

from typing import Any

import numpy as np
import tensorflow as tf

from fedsim.base.model import Model, Place
from fedsim.base.task import Task
from fedsim.models import layers
from fedsim.models.config import ModelConfig


class Cnn(Model):
    def __init__(self, task: Task, config: ModelConfig):
        height, width, channels = self._image = (*task.input_shape, 1)[:3]
        self._features = (height - 4) // 2 * ((width - 4) // 2) * 64
        self._shapes = [
            (3, 3, channels, 32),
            (3, 3, 32, 64),
            (self._features, 128),
            (128, task.num_outputs),
        ]
        self._task, self._dropout = task, config.dropout

    def initial_weights(self, seed: int) -> list[tf.Tensor]:
        return layers.with_biases(self._shapes, seed)

    def predict(self, weights: list[tf.Tensor], x: tf.Tensor, place: Place | None) -> tf.Tensor:
        place = place if self._dropout else None
        x = tf.reshape(layers.as_float(x), [-1, *self._image])
        x = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(x, weights[0], 1, "VALID"), weights[1]))
        # Pooling commutes with the bias and the ReLU, and leaves them a quarter of the work.
        x = tf.nn.max_pool2d(tf.nn.conv2d(x, weights[2], 1, "VALID"), 2, 2, "VALID")
        x = tf.reshape(tf.nn.relu(tf.nn.bias_add(x, weights[3])), [-1, self._features])
        x = layers.dropout(x, 0.25, place, layer=0)
        x = layers.dropout(tf.nn.relu(layers.dense(x, *weights[4:6])), 0.5, place, layer=1)
        return layers.dense(x, *weights[6:8])

    def to_keras(self, weights: list[np.ndarray], non_trainable: list[np.ndarray]) -> Any:
        from tf_keras import layers as keras

        task = self._task
        parts = [
            keras.Reshape(self._image),
            *(keras.Conv2D(filters, 3, activation="relu") for filters in (32, 64)),
            *(keras.MaxPool2D(), keras.Flatten(), keras.Dropout(0.25 * self._dropout)),
            *(keras.Dense(128, "relu"), keras.Dropout(0.5 * self._dropout)),
            keras.Dense(task.num_outputs),
        ]
        return layers.sequential(task.input_shape, task.input_dtype, parts, weights)
