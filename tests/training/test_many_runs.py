"""A process may make many runs, so each must free what it built."""

import gc

import pytest
import tensorflow as tf
import tf_keras

from fedsim.data.corpus import Corpus
from fedsim.training.trainer import Trainer
from tests.support import sentences, write_texts


def build(task):
    layers = [tf_keras.layers.Flatten(input_shape=task.input_shape), tf_keras.layers.Dense(10)]
    return tf_keras.Sequential(layers)


def live_objects():
    for _ in range(2):  # Freeing a computation releases its programs to the next collection.
        gc.collect()
    kinds = (tf.Graph, tf_keras.Model, Corpus, Trainer)
    return [each for each in gc.get_objects() if issubclass(type(each), kinds)]


@pytest.mark.parametrize("model", [build, "rnn"])
def test_a_run_frees_its_graphs_model_and_data(train, tmp_path, model):
    options = {"model": model, "total_rounds": 1, "overwrite": True}
    if model == "rnn":
        texts = write_texts(tmp_path / "texts", sentences())
        options |= {"data": texts, "rnn_size": 4, "num_layers": 1, "sequence_length": 8}
    train(**options)
    before = len(live_objects())
    result = train(**options)
    assert len(live_objects()) <= before
    assert len(result.results) == 2
