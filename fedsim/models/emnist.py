"""The other EMNIST models of TFF's baselines: McMahan et al.'s CNN, and an autoencoder.

They are written in Keras 2, as TFF's are.
"""

import math

import tf_keras
from tf_keras.layers import Conv2D, Dense, Flatten, MaxPool2D

from fedsim.base.model import Model
from fedsim.base.task import Task
from fedsim.models import layers
from fedsim.models.config import ModelConfig
from fedsim.models.keras.adapter import KerasModel


def fedavg_cnn(task: Task, config: ModelConfig) -> Model:
    """Builds the CNN of McMahan et al. (2017)."""

    def build() -> tf_keras.Model:
        return tf_keras.Sequential(
            [
                tf_keras.Input(layers.image_shape(task)),
                Conv2D(32, 5, padding="same", activation="relu", name="conv_1"),
                MaxPool2D(padding="same"),
                Conv2D(64, 5, padding="same", activation="relu", name="conv_2"),
                MaxPool2D(padding="same"),
                Flatten(),
                Dense(512, "relu", name="dense_1"),
                Dense(task.num_outputs, name="dense_2"),
            ]
        )

    return KerasModel(build, task, config)


def autoencoder(task: Task, config: ModelConfig) -> Model:
    """Builds the autoencoder of Reddi et al. (2021), whose bottleneck is 30 linear units."""
    num_pixels = math.prod(task.input_shape)

    def build() -> tf_keras.Model:
        return tf_keras.Sequential(
            [
                tf_keras.Input(num_pixels),
                Dense(1000, "sigmoid", name="dense_1"),
                Dense(500, "sigmoid", name="dense_2"),
                Dense(250, "sigmoid", name="dense_3"),
                Dense(30, name="dense_4"),
                Dense(250, "sigmoid", name="dense_5"),
                Dense(500, "sigmoid", name="dense_6"),
                Dense(1000, "sigmoid", name="dense_7"),
                Dense(num_pixels, "sigmoid", name="dense_8"),
            ]
        )

    return KerasModel(build, task, config)
