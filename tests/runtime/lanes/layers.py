"""Stacks of Keras's common layers. Each is a --model, and with `legacy_` one of `tf.keras`."""

import functools

import keras
import tensorflow as tf


def _sequence(L):
    return L.Reshape((6, 20))


STACKS = {
    "separable": lambda L: [L.SeparableConv2D(3, 2), L.DepthwiseConv2D(2), L.GlobalMaxPooling2D()],
    "grouped": lambda L: [L.Conv2D(4, 2, groups=2), L.GroupNormalization(2), L.PReLU()],
    "decoder": lambda L: [L.Conv2DTranspose(2, 2, 2), L.UpSampling2D(), L.Cropping2D(3)],
    "pooled": lambda L: [L.ZeroPadding2D(), L.AveragePooling2D(2), L.GlobalAveragePooling2D()],
    "temporal": lambda L: [
        *(_sequence(L), L.Conv1D(3, 2, padding="causal", dilation_rate=2)),
        *(L.MaxPooling1D(2), L.UpSampling1D(2), L.Permute((2, 1))),
    ],
    "volume": lambda L: [L.Reshape((6, 5, 4, 1)), L.Conv3D(2, 2), L.MaxPooling3D(2)],
    "both_ways": lambda L: [_sequence(L), L.Bidirectional(L.GRU(3)), L.RepeatVector(2)],
    "simple_rnn": lambda L: [_sequence(L), L.SimpleRNN(3, go_backwards=True)],
    "conv_lstm": lambda L: [L.ConvLSTM1D(2, 2)],
    "activations": lambda L: [
        L.Dense(4, name) for name in ("gelu", "mish", "hard_sigmoid", "softplus", "exponential")
    ],
    "normalised": lambda L: [L.Rescaling(0.5, 1), L.UnitNormalization(), L.LayerNormalization()],
    "turned": lambda L: [L.RandomRotation(0.2), L.RandomTranslation(0.2, 0.2), L.RandomZoom(0.2)],
    "lit": lambda L: [L.RandomBrightness(0.1, (-3, 3)), L.Resizing(4, 7), L.GaussianDropout(0.2)],
    "masked": lambda L: [_sequence(L), L.Masking(), L.LSTM(3)],
}


def _build(name, keras, task):
    layers = keras.layers
    head = [layers.Flatten(), layers.Dense(task.num_outputs)]
    return keras.Sequential([keras.Input(task.input_shape), *STACKS[name](layers), *head])


for _name in STACKS:
    globals()[_name] = functools.partial(_build, _name, keras)
    globals()[f"legacy_{_name}"] = functools.partial(_build, _name, tf.keras)
