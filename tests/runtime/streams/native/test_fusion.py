"""Whole graphs: what goes into the kernel, and that sharing memory within it changes nothing."""

import logging
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from fedsim.base.task import Task
from fedsim.data.corpus import ArraySplit, Corpus
from fedsim.runtime.streams.native import library
from tests.runtime.streams.native.comparing import assert_same, both, fused, operations_left
from tests.support import assert_close, corpus_of, train_rounds, weights_of

X, Y = np.random.default_rng(0).normal(size=(2, 4, 4)).astype(np.float32) / 2
STEPS = [
    tf.add,
    tf.subtract,
    tf.multiply,
    tf.matmul,
    lambda a, b: tf.tanh(a),
    lambda a, b: tf.sin(a),  # Not known to the kernel.
    lambda a, b: tf.transpose(a),
    lambda a, b: tf.identity(a),
    lambda a, b: tf.reshape(a, [4, 4]),
    lambda a, b: a[0] * b,
    lambda a, b: a - tf.matmul(tf.transpose(b), a),
    lambda a, b: tf.tensor_scatter_nd_update(a, [[1], [2]], b[:2]),
]


def random_graph(seed):
    def grow(rng, tensors, depth):
        for _ in range(8):
            a, b = (tensors[-1 - i % len(tensors)] for i in rng.geometric(0.5, 2) - 1)
            if depth and rng.random() < 0.2:
                inner = rng.integers(2**32)

                def turn(a, b, inner=inner):
                    made = grow(np.random.default_rng(inner), [a, b], depth - 1)
                    return [tf.tanh(made[-1]), a][:: 1 - 2 * (inner % 2)]

                turns = rng.integers(3)
                tensors += tf.while_loop(lambda *_: True, turn, [a, b], maximum_iterations=turns)
            else:
                tensors.append(tf.reshape(STEPS[rng.integers(len(STEPS))](a, b), [4, 4]))
        return tensors

    def graph(x, y):
        start = [tf.reshape(x, [4, 4]), tf.reshape(y, [4, 4])]
        return grow(np.random.default_rng(seed), start, depth=2)[::-3]

    return graph


@pytest.mark.parametrize("seed", range(20))
def test_a_random_graph_with_loops_gives_tensorflows_results(seed):
    assert_same(*both(random_graph(seed), X, Y))


def descend(weights, x):
    def step(i, weights):
        return i + 1, weights - tf.matmul(x, tf.tanh(tf.matmul(x, weights)), transpose_a=True)

    return tf.while_loop(lambda i, _: i < 3, step, (0, weights))[1]


def test_a_loop_of_known_operations_is_one_node():
    assert operations_left(descend, X, Y) == ["FedsimFused"]


def test_an_unknown_operation_stays_between_two_nodes():
    left = operations_left(lambda x: tf.sin(x * x + 1) * x - 2, X)
    assert left == ["FedsimFused", "FedsimFused", "Sin"]


def test_an_operation_still_waits_for_an_assertion():
    def guarded(x):
        with tf.control_dependencies([tf.debugging.assert_less(x, 0.0, "too large")]):
            return x + 1

    with pytest.raises(tf.errors.InvalidArgumentError, match="too large"):
        fused(guarded, X)


def test_a_function_that_xla_must_compile_is_left_alone():
    compiled = tf.function(lambda x: x * x + 1, jit_compile=True)
    assert_same(*both(lambda x: compiled(x) + 1, X))


DIGEST = """
import hashlib, sys
from fedsim.runtime.streams.native import library
library.BUILDS = {sys.argv[1]: library.BUILDS[sys.argv[1]]}
from tests.runtime.streams.native.comparing import fused
from tests.runtime.streams.native.test_operations import CASES
names = ["MatMul", "Tanh", "Sum", "L2Loss", "Conv2DBackpropInput"]
cases = [case for name in names for case in CASES[name][:15]]
print(hashlib.sha256(b"".join(r.tobytes() for case in cases for r in fused(*case))).hexdigest())
"""


def test_every_build_that_this_processor_runs_gives_the_same_bits():
    def digest(name):
        command = [sys.executable, "-c", DIGEST, name]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    assert len({digest(name) for name in library.usable_builds()}) == 1


@pytest.mark.parametrize("builds, cause", [({}, "g++"), ({"avx2": __file__}, "Install fedsim")])
def test_without_a_build_that_loads_the_user_is_told_why(builds, cause, monkeypatch, caplog):
    monkeypatch.setattr(library, "usable_builds", lambda: builds)
    with caplog.at_level(logging.WARNING):
        assert not library.load.__wrapped__()
    assert cause in caplog.text


@pytest.mark.parametrize("model", ["2nn", "cnn", "lstm"])
def test_training_without_the_kernel_gives_the_same_weights_to_rounding(model, monkeypatch):
    corpus = corpus_of(shape=(8, 8))
    if model == "lstm":
        tokens = np.random.default_rng(0).integers(5, size=(9, 7), dtype=np.int32)
        split = ArraySplit(["a", "b"], np.array([5, 4]), tokens[:, :-1], tokens[:, 1:])
        corpus = Corpus(Task("text", (6,), "int32", 5), split, split, "test")

    def trained():
        return weights_of(train_rounds(corpus, 1, model=model, client_batch_size=4)[1][-1])

    with_kernel = trained()
    monkeypatch.setattr(library, "load", lambda: False)
    assert_close(trained(), with_kernel)
