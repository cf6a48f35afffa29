"""McMahan et al.'s 2NN with batch norm, for feature_shift.flags."""

import keras
from keras import layers


def build(task):
    stack = [keras.Input(task.input_shape), layers.Flatten()]
    for _ in range(2):
        stack += [layers.Dense(200), layers.BatchNormalization(momentum=0.9), layers.ReLU()]
    return keras.Sequential([*stack, layers.Dense(task.num_outputs)])
