"""The built-in models on several labels, several targets and labelled texts."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from fedsim.base.errors import InputError
from fedsim.base.task import Task
from fedsim.models.config import ModelConfig, choose_model
from fedsim.models.keras import versions
from fedsim.models.loading import build_model
from tests.support import assert_close

TEXTS = Task("classification", (4,), "int32", 3, vocabulary_size=9)
TARGETS = (
    ("kind", Task("classification", (6, 6), "uint8", 2)),
    ("size", Task("regression", (6, 6), "uint8", 1)),
)
OF_IMAGES = [
    Task("multi_label", (6, 6), "uint8", 3),
    Task("regression", (6, 6), "uint8", 3),
    Task("multi_output", (6, 6), "uint8", 3, targets=TARGETS),
]


@pytest.mark.parametrize("name", [None, "fedavg_cnn"])
@pytest.mark.parametrize("task", OF_IMAGES, ids=lambda task: task.kind)
def test_a_model_gives_an_unbounded_output_for_each_label_or_target(name, task):
    model = build_model(ModelConfig(model=name), task)
    weights = model.initial_weights(0)
    weights[-1] += [-5, 0, 7]
    outputs = model.forward(weights, [], tf.zeros((1, 6, 6), tf.uint8), None).outputs
    assert_close([outputs], [[[-5, 0, 7]]])


def test_a_bag_of_words_is_the_default_for_labelled_texts_and_ignores_padding(tmp_path):
    model = build_model(ModelConfig(embedding_size=5), TEXTS)
    embeddings, kernel, bias = (weight.numpy() + 0.1 for weight in model.initial_weights(0))
    tokens = np.int32([[8, 1, 0, 0], [2, 2, 3, 4], [0, 0, 0, 0]])
    sums = [embeddings[[8, 1]].sum(0), embeddings[[2, 2, 3, 4]].sum(0)]
    expected = [*(total / np.linalg.norm(total) @ kernel + bias for total in sums), bias]
    assert_close(model.forward([embeddings, kernel, bias], [], tokens, None).outputs, expected)

    versions.save(model.to_keras([embeddings, kernel, bias], []), tmp_path / "m.keras")
    assert_close(keras.models.load_model(tmp_path / "m.keras")(tokens), expected)


@pytest.mark.parametrize(
    ("name", "task", "message"),
    [
        ("2nn", TEXTS, "are labelled texts. Choose from: bag_of_words"),
        ("lstm", TEXTS, "are labelled texts. Choose from: bag_of_words"),
        ("autoencoder", OF_IMAGES[1], "Add --reconstruct"),
    ],
)
def test_a_model_that_does_not_suit_the_kind_is_refused(name, task, message):
    with pytest.raises(InputError, match=message):
        choose_model(ModelConfig(model=name), task)
