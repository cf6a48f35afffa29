"""A round on a random Keras model is what plain Keras makes of the same batches.

To try more models than usual, set FEDSIM_RANDOM_MODELS to their number.
"""

import os

import keras
import numpy as np
import pytest
import tensorflow as tf

from fedsim.data.corpus import ArraySplit, Corpus
from tests.models.keras import random_models
from tests.support import assert_close, clients_of, train_rounds

SEEDS = range(int(os.environ.get("FEDSIM_RANDOM_MODELS", 12)))
SIZES = np.array([7, 5])  # In batches of 4, one client ends on a single example.
FILE = """
import keras, tensorflow as tf
from tests.models.keras import random_models

def build():
    return random_models.draw({seed}, {version}).model
"""


def corpus_for(task, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(SIZES.sum(), *task.input_shape)).astype(np.float32)
    if task.kind == "regression":
        y = rng.normal(size=(len(x), task.num_outputs)).astype(np.float32)
    else:
        y = rng.integers(task.num_outputs, size=len(x), dtype=np.int32)
    split = ArraySplit(["a", "b"], SIZES, x, y)
    return Corpus(task, split, split, digest="test")


def round_in_keras(model, start, clients):
    """Returns the mean of the clients' weights, each after an epoch from `start`."""
    variables = model.trainable_weights + model.non_trainable_weights
    mean = [0] * len(variables)
    for x, y in clients:
        for variable, value in zip(variables, start, strict=True):
            variable.assign(value)
        y = y.reshape(len(y), -1).astype(np.float32)
        for row in range(0, len(y), 4):
            model.train_step((tf.constant(x[row : row + 4]), tf.constant(y[row : row + 4])))
        share = len(y) / SIZES.sum()
        mean = [total + share * v.numpy() for total, v in zip(mean, variables, strict=True)]
    return mean


@pytest.mark.parametrize("seed", SEEDS)
def test_a_round_on_a_random_model_is_that_of_plain_keras(seed, tmp_path):
    name, version = ("tf.keras", tf.keras) if seed % 3 == 2 else ("keras", keras)
    drawn = random_models.draw(seed, version)
    print(name, drawn.layers)  # Shown if the test fails.
    (tmp_path / "m.py").write_text(FILE.format(seed=seed, version=name))
    corpus = corpus_for(drawn.task, seed)
    _, (before, after), _ = train_rounds(
        corpus,
        1,
        model=f"{tmp_path}/m.py:build",
        client_batch_size=4,
        client_learning_rate=0.05,
        shuffle=False,
    )

    drawn.model.compile(version.optimizers.SGD(0.05), drawn.loss, run_eagerly=True)
    start = tf.nest.flatten(tuple(before.global_model_weights))
    expected = round_in_keras(drawn.model, start, clients_of(corpus.train))
    assert max(np.abs(a - b).max() for a, b in zip(start, expected, strict=True)) > 1e-3
    assert_close(tf.nest.flatten(tuple(after.global_model_weights)), expected, 2e-5)
