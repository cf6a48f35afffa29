"""Any image model can train on random crops and mirror images."""

import numpy as np
import pytest
import tensorflow as tf

from fedsim.base.errors import InputError
from fedsim.base.model import Model, Place
from fedsim.base.task import Task
from fedsim.models.cropping import Cropped
from fedsim.models.loading import build_model
from tests.support import assert_close, config_of

IMAGES = Task("classification", (6, 7), "uint8", 3)
IMAGE = np.arange(1, 43, dtype=np.uint8).reshape(6, 7)


def place_at(step=0, row=0):
    """A tensor that was made on import would start TensorFlow before the tests set it up."""
    return Place(tf.constant(7, tf.int64), step, row)


class Shows(Model):
    """Returns what it is given."""

    def predict(self, weights, x, place):
        return x


def seen(count, place, **options):
    model = Cropped(lambda _: Shows(), IMAGES, config_of(distort_train_images=True, **options))
    return model.forward([], [], tf.constant(np.tile(IMAGE, (count, 1, 1))), place).outputs.numpy()


@pytest.mark.parametrize("mirror", [True, False])
def test_training_sees_every_crop_of_the_padded_image_equally_often(mirror):
    padded = np.pad(IMAGE, 1)
    crops = [padded[i : i + 5, j : j + 7] for i in range(4) for j in range(3)]
    crops += [crop[:, ::-1] for crop in crops] if mirror else []
    found = seen(4800, place_at(), crop_height=5, crop_padding=1, mirror=mirror)
    matches = (found[:, None] == np.stack(crops)).all((2, 3))
    assert (matches.sum(1) == 1).all()
    assert matches.mean(0) == pytest.approx(1 / len(crops), rel=0.25)


def test_a_crop_follows_from_the_examples_place_and_evaluation_takes_the_centre():
    options = {"crop_width": 5, "crop_padding": 2}
    whole = seen(9, place_at(), **options)
    np.testing.assert_array_equal(seen(5, place_at(row=4), **options), whole[4:])
    assert (seen(9, place_at(step=1), **options) != whole).any()
    np.testing.assert_array_equal(seen(1, None, **options), [IMAGE[:, 1:6]])


def test_a_keras_model_is_built_for_the_cropped_size_and_keeps_its_facts():
    def build(task):
        L = tf.keras.layers
        layers = [L.Input(task.input_shape), L.Flatten(), L.BatchNormalization(), L.Dense(3)]
        return tf.keras.Sequential(layers)

    model = build_model(config_of(model=build, crop_width=5, distort_train_images=True), IMAGES)
    weights = model.initial_weights(0), model.initial_non_trainable(0)
    assert model.statistics == (0, 1) and model.mixes_examples
    assert model.forward(*weights, IMAGE[None], place_at()).outputs.shape == (1, 3)
    expected = model.inner.to_keras(*weights)(IMAGE[None, :, 1:6] / 255)
    assert_close([tf.function(model.infer)(*weights, IMAGE[None])], [expected])
    assert model.to_keras(*weights) is None  # It would take images of another size.


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        (Task("classification", (9,), "float32", 3), {}, r"is for images.*shape \(9,\)"),
        (Task("text", (9,), "int32", 3), {}, "is for images, but the examples are text"),
        (IMAGES, {"reconstruct": "inputs"}, "targets of --reconstruct"),
        (IMAGES, {"crop_width": 8}, "must fit the images"),
        (IMAGES, {"crop_padding": 6}, "--crop_padding must be less"),
        (IMAGES, {"mirror": False}, "would change nothing"),
        (IMAGES, {"model": "cnn", "crop_width": 5}, "6 or more"),
        (IMAGES, {"distort_train_images": False, "crop_padding": 1}, "would be ignored"),
    ],
)
def test_what_cannot_be_cropped_is_refused(task, options, message):
    with pytest.raises(InputError, match=message):
        build_model(config_of(**{"distort_train_images": True} | options), task)
