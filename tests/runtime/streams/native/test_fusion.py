"""Whole graphs: what goes into the kernel, and that sharing memory within it changes nothing."""

import json
import logging
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from fedsim.base.task import Task
from fedsim.data.corpus import ArraySplit, Corpus
from fedsim.runtime.streams.native import assembly, fusion, library
from tests.runtime.streams.native import digest
from tests.runtime.streams.native.comparing import (
    assert_same,
    both,
    counting_calls,
    fused,
    operations_left,
)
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


@pytest.mark.parametrize(
    ("depth", "columns", "correction_shape"),
    [(10, 200, (70, 200)), (1, 3, (70, 3)), (0, 3, (70, 3)), (200, 9, (70, 9)), (10, 9, (9,))],
)
def test_a_corrected_step_is_one_instruction_with_the_bits_of_three(
    depth, columns, correction_shape, monkeypatch
):
    def two_steps(weights, x, gradients, rate, correction):
        weights -= tf.matmul(x, gradients, transpose_a=True) + rate * correction
        return weights - (correction * (rate + 1) + tf.matmul(tf.transpose(x), -gradients))

    rng = np.random.default_rng(0)
    shapes = [(70, columns), (depth, 70), (depth, columns), (), correction_shape]
    arrays = [rng.normal(size=shape).astype(np.float32) for shape in shapes]
    traced = tf.compat.v1.wrap_function(two_steps, list(map(tf.TensorSpec, shapes)))
    assert str(fusion.fuse(traced.function_def, [])).count("CorrectedStep") == 2
    found = fused(two_steps, *arrays)
    monkeypatch.setattr(assembly, "_fold_correction", lambda *_: None)
    np.testing.assert_array_equal(found, fused(two_steps, *arrays))


def test_an_unknown_operation_stays_between_two_nodes():
    left = operations_left(lambda x: tf.sin(x * x + 1) * x - 2, X)
    assert left == ["FedsimFused", "FedsimFused", "Sin"]


def test_an_operation_still_waits_for_an_assertion():
    def guarded(x):
        with tf.control_dependencies([tf.debugging.assert_less(x, 0.0, "too large")]):
            return x + 1

    left = operations_left(guarded, X)
    assert "FedsimFused" in left and "AddV2" not in left
    with pytest.raises(tf.errors.InvalidArgumentError, match="too large"):
        fused(guarded, X)


def test_a_function_that_xla_must_compile_is_left_alone():
    compiled = tf.function(lambda x: x * x + 1, jit_compile=True)

    def caller(x):
        return compiled(x) + 1

    # A fused copy of the compiled function would add a second node of the kernel.
    assert operations_left(caller, X) == ["FedsimFused", "PartitionedCall"]
    assert_same(*both(caller, X))


@pytest.mark.needs("avx512")
def test_the_builds_for_avx512_and_for_avx2_give_the_same_bits(pytestconfig):
    command = [sys.executable, "-m", digest.__name__, "avx2"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=pytestconfig.rootpath)
    assert done.returncode == 0, done.stderr
    builds_there, digest_there = json.loads(done.stdout)
    builds_here, digest_here = digest.builds_and_digest()
    assert (builds_here, builds_there) == (["avx512"], ["avx2"])
    assert digest_here == digest_there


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

    def train():
        with counting_calls() as calls:
            state = train_rounds(corpus, 1, model=model, client_batch_size=4)[1][-1]
        return weights_of(state), calls

    with_kernel, calls = train()
    assert with_kernel and calls.with_kernel > 0
    monkeypatch.setattr(library, "load", lambda: False)
    without_kernel, calls = train()
    assert calls.with_kernel == 0 and calls.without_kernel > 0
    assert_close(without_kernel, with_kernel)
