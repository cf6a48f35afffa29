"""A Keras model's weights have names that repeat, and building it leaves no global trace."""

import random

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from fedsim.base.errors import InputError
from fedsim.models.keras.adapter import KerasModel
from fedsim.models.keras.session import seeded
from tests.models.keras.one_line import PIXELS, outputs
from tests.support import config_of, corpus_of, train_rounds

either_version = pytest.mark.parametrize("version", [keras, tf_keras], ids=["keras", "tf.keras"])


def test_weights_are_named_by_their_layers_whatever_was_built_before(model_of):
    for version in (keras, tf_keras):
        version.layers.Dense(1)
    inner = "keras.Sequential([L.Dense(2, use_bias=False), L.LSTM(2)], name='body')"
    model = model_of(f"head({inner}, L.BatchNormalization(name='norm', scale=False))")
    names = model.weight_names()
    assert names.trainable == [
        "body/dense/kernel",
        "body/lstm/kernel",
        "body/lstm/recurrent_kernel",
        "body/lstm/bias",
        "norm/beta",
        "dense_1/kernel",
        "dense_1/bias",
    ]
    assert names.non_trainable == ["norm/moving_mean", "norm/moving_variance"]
    arrays = [weight.numpy() for weight in model.initial_weights(0)]
    rebuilt = model.to_keras(arrays, model.initial_non_trainable(0))
    assert rebuilt.layers[-1].name == "dense_1"


@either_version
def test_a_models_own_weights_and_layers_of_one_name_are_told_apart(version):
    class Twins(version.Model):
        def __init__(self):
            super().__init__()
            self.gain = self.add_weight(name="gain", shape=(), initializer="ones")
            self.pair = [version.layers.Dense(3, use_bias=False, name="twin") for _ in range(2)]

        def call(self, x):
            return self.gain * self.pair[1](self.pair[0](x[:, 0]))

    names = KerasModel(lambda: Twins(), PIXELS, config_of()).weight_names().trainable
    assert sorted(names) == ["twin/kernel", "twin/kernel_1", "twins/gain"]


@either_version
def test_a_layer_made_elsewhere_may_have_a_name_that_keras_would_give(version):
    layers = version.layers
    elsewhere = layers.Dense(2, use_bias=False, name="dense")

    def build():
        return version.Sequential([layers.Flatten(), elsewhere, layers.Dense(3, use_bias=False)])

    names = KerasModel(build, PIXELS, config_of()).weight_names().trainable
    assert names == ["dense/kernel", "dense_1/kernel"]


def test_a_name_that_the_user_gives_twice_is_refused(model_of):
    with pytest.raises(InputError, match="unique"):
        model_of("head(L.Dense(2, name='a'), L.Dense(2, name='a'))")


def test_building_a_model_leaves_the_callers_draws_names_and_settings_alone(model_of):
    def draws():
        return [
            random.random(),
            np.random.random(),
            float(tf.random.uniform([])),
            float(keras.random.uniform([])),
            float(tf_keras.initializers.RandomUniform()([])),
        ]

    def layer_numbers():
        names = [version.layers.Dense(1).name for version in (keras, tf_keras)]
        return np.array([int(name.partition("_")[2] or 0) for name in names])

    with seeded(5):
        expected = [draws(), draws()]
    numbers = layer_numbers()
    with seeded(5):
        before = draws()
        layout = "keras.backend.set_image_data_format('channels_first')"
        outputs(model_of(f"{layout} or head(L.Dropout(0.5))"))
        assert [before, draws()] == expected
    assert (layer_numbers() == numbers + 1).all()
    assert keras.backend.image_data_format() == "channels_last"
    assert tf_keras.backend.image_data_format() == "channels_last"
    assert not tf.config.functions_run_eagerly()


def test_a_keras_model_trains_while_the_caller_has_a_global_seed():
    with seeded(5):
        _, _, [row] = train_rounds(corpus_of([3], shape=(6, 6)), 1, model="fedavg_cnn")
    assert np.isfinite(row["train/loss"])
