"""A process may make many runs, so each must free what it built."""

import gc

import tensorflow as tf
import tf_keras
from tensorflow.python.eager import context

from fedsim.data.corpus import Corpus
from fedsim.training.trainer import Trainer


def build(task):
    layers = [tf_keras.layers.Flatten(input_shape=task.input_shape), tf_keras.layers.Dense(10)]
    return tf_keras.Sequential(layers)


def live_objects():
    for _ in range(2):  # Freeing a computation releases its programs to the next collection.
        gc.collect()
    kinds = (tf.Graph, tf_keras.Model, Corpus, Trainer)
    objects = [each for each in gc.get_objects() if issubclass(type(each), kinds)]
    return [*objects, *context.context().list_function_names()]


def test_a_run_frees_its_graphs_functions_model_and_data(train):
    options = {"model": build, "total_rounds": 1, "overwrite": True}
    train(**options)
    before = len(live_objects())
    result = train(**options)
    assert len(live_objects()) <= before
    assert len(result.results) == 2
