import numpy as np
import pytest
import tensorflow as tf
from tensorflow_federated.python.simulation.baselines.cifar100 import (
    image_classification_preprocessing as preprocessing,
)
from tensorflow_federated.python.simulation.models import resnet_models

from fedsim.base.model import Place
from fedsim.base.task import Task
from fedsim.models.cropping import Cropping
from fedsim.models.loading import build_model
from fedsim.models.resnet import Crop
from tests.support import config_of


@pytest.mark.slow
def test_outputs_and_penalty_are_those_of_tffs_cifar_task():
    task = Task("classification", (32, 32, 3), "uint8", 100)
    model = build_model(config_of(model="resnet18", crop_height=9, crop_width=12), task)
    x = np.random.default_rng(0).integers(256, size=(2, 32, 32, 3), dtype=np.uint8)
    weights, place = model.initial_weights(0), Place(tf.constant(1, tf.int64), 0, 0)
    found = model.forward(weights, [], x, place)

    twin = resnet_models.create_resnet18((9, 12, 3), 100)
    twin.set_weights(weights)
    images, _ = preprocessing.build_image_map((9, 12, 3))({"image": x, "label": 0})
    np.testing.assert_allclose(tf.nn.softmax(found.outputs), twin(images), rtol=1e-4)
    assert found.penalty.numpy() == pytest.approx(sum(twin.losses).numpy(), 1e-5)
    assert not model.mixes_examples


def test_distortion_gives_every_crop_and_its_mirror_image():
    image = np.random.default_rng(0).integers(256, size=(3, 4, 1)).astype(np.float32)
    parts = [
        image[i : i + 2, j : j + 2][:, ::k] for i in (0, 1) for j in (0, 1, 2) for k in (1, -1)
    ]
    expected = tf.image.per_image_standardization(np.stack(parts)).numpy()
    found = Crop(Cropping(2, 2, distort=True))(
        np.tile(image, (600, 1, 1, 1)), training=True
    ).numpy()
    matches = np.abs(found[:, None] - expected).max((2, 3, 4)) < 1e-5
    assert matches.any(0).all() and matches.any(1).all()
