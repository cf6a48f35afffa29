"""The input of an inner layer, in the models that are written in plain TensorFlow."""

import numpy as np
import pytest
import tensorflow as tf

from fedsim.base.errors import InputError
from fedsim.base.task import Task
from fedsim.models.config import ModelConfig
from fedsim.models.loading import build_model
from tests.support import assert_close

IMAGES = Task("classification", (16, 17, 1), "uint8", 3)
TEXT = Task("text", (4,), "int32", 9)


def model_and_examples(name, **options):
    task = TEXT if name in ("gru", "vae") else IMAGES
    sizes = {"rnn_size": 5} if task is TEXT else {}
    x = np.random.default_rng(0).integers(1, 9, (3, *task.input_shape)).astype(task.input_dtype)
    return build_model(ModelConfig(model=name, **sizes, **options), task), tf.constant(x)


@pytest.mark.parametrize("name", ["2nn", "cnn", "pfllib_cnn", "gru"])
def test_each_layers_features_are_its_input_in_the_keras_twin(name):
    import tf_keras

    model, x = model_and_examples(name)
    weights = model.initial_weights(0)
    twin = model.to_keras([weight.numpy() for weight in weights], [])
    named = [layer for layer in twin.layers if layer.weights and layer.name != "embedding"]
    expected = tf_keras.Model(twin.input, [layer.input for layer in named])(x)
    found = [model.with_features(one.name).forward(weights, [], x, None).features for one in named]
    assert [one.shape for one in found] == [one.shape for one in expected]
    assert_close(found, expected, 1e-5)


def test_the_vae_tells_the_layers_of_its_two_halves_apart():
    model, x = model_and_examples("vae")
    weights = model.initial_weights(0)

    def features(layer):
        return model.with_features(layer).forward(weights, [], x, None).features.numpy()

    np.testing.assert_array_equal(features("encoder/lstm_1"), tf.gather(weights[0], x))
    assert not np.allclose(features("encoder/lstm_2"), features("decoder/lstm_2"))
    assert features("encoder/to_posterior").shape == (3, 5)
    assert features("decoder/from_latent").shape == (3, 32)


def test_features_come_from_behind_a_crop():
    model, x = model_and_examples("2nn", crop_height=2, crop_width=3)
    result = model.with_features("dense_1").forward(model.initial_weights(0), [], x, None)
    assert_close([result.features], [x.numpy()[:, 7:9, 7:10].reshape(3, 6) / 255])


@pytest.mark.parametrize("layer", ["embedding", "dense_1/kernel", ""])
def test_a_refusal_lists_the_layers_that_work(layer):
    with pytest.raises(InputError, match=r"Choose from: gru_1, gru_2, dense_1\.$"):
        model_and_examples("gru")[0].with_features(layer)


def test_the_autoencoders_last_layer_gives_its_logits():
    model, _ = model_and_examples("vae")
    names = model.weights_in_order_of_use()
    shapes = dict(zip(model.weight_names().trainable, model.initial_weights(0), strict=True))
    assert sorted(names) == sorted(shapes) and shapes[names[-1]].shape == [TEXT.num_outputs]
