"""The other EMNIST models of TFF's baselines: McMahan et al.'s CNN, and an autoencoder.

They are written in Keras 2, which TFF's are too, and which TensorFlow has loaded already.
"""

import math

import tf_keras

from fedsim.base.model import Model
from fedsim.base.task import Task
from fedsim.models.config import ModelConfig
from fedsim.models.keras.adapter import KerasModel

L = tf_keras.layers


def fedavg_cnn(task: Task, config: ModelConfig) -> Model:
    def build() -> tf_keras.Model:
        model = tf_keras.Sequential([tf_keras.Input((*task.input_shape, 1)[:3])])
        for filters in (32, 64):
            model.add(L.Conv2D(filters, 5, padding="same", activation="relu"))
            model.add(L.MaxPool2D(padding="same"))
        for layer in (L.Flatten(), L.Dense(512, "relu"), L.Dense(task.num_outputs)):
            model.add(layer)
        return model

    return KerasModel(build, task, config)


def autoencoder(task: Task, config: ModelConfig) -> Model:
    def build() -> tf_keras.Model:
        widths = (1000, 500, 250, 30, 250, 500, 1000)
        hidden = [L.Dense(width, None if width == 30 else "sigmoid") for width in widths]
        pixels = math.prod(task.input_shape)
        return tf_keras.Sequential([tf_keras.Input(pixels), *hidden, L.Dense(pixels, "sigmoid")])

    return KerasModel(build, task, config)
