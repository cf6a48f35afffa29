"""The workloads' networks as a user would write them in Keras 3, weights in the same order."""

import keras
from keras import layers


def mlp():
    return keras.Sequential(
        [
            keras.Input((784,)),
            layers.Dense(200, "relu"),
            layers.Dense(200, "relu"),
            layers.Dense(10),
        ]
    )


def cnn():
    return keras.Sequential(
        [
            keras.Input((28, 28, 1)),
            layers.Conv2D(32, 3, activation="relu"),
            layers.Conv2D(64, 3, activation="relu"),
            layers.MaxPool2D(),
            layers.Flatten(),
            layers.Dense(128, "relu"),
            layers.Dense(62),
        ]
    )


def lstm(task):
    return keras.Sequential(
        [
            keras.Input((80,), dtype="int32"),
            layers.Embedding(task.num_outputs, 8),
            layers.LSTM(256, return_sequences=True),
            layers.LSTM(256, return_sequences=True),
            layers.Dense(task.num_outputs),
        ]
    )
