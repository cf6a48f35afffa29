"""What the graph of a Keras model is made of, which the kernel and other executors rely on."""

import functools
import re

import keras
import numpy as np
import pytest
import tensorflow as tf

from fedsim.base import tf_internals
from fedsim.base.model import Place
from fedsim.base.task import Task
from fedsim.models.keras.adapter import KerasModel
from fedsim.models.loading import build_model
from tests.models.keras import examples
from tests.support import assert_close, config_of

UNWANTED = re.compile("Variable|VarHandle|Call$|Cudnn|^Random|GetKeyCounter|String")
TEXT = Task("text", (4,), "int32", 7)


def step_of(model, task):
    """Returns a function from examples and the first one's row to outputs and gradients."""
    others = model.initial_non_trainable(0)

    def step(x, row):
        weights = model.initial_weights(0)
        with tf.GradientTape() as tape:
            tape.watch(weights)
            outputs = model.forward(weights, others, x, Place(3, 1, row)).outputs
        return outputs, tape.gradient(outputs, weights)

    specs = tf.TensorSpec([None, *task.input_shape], task.input_dtype), tf.TensorSpec([], "int32")
    return tf.function(step, autograph=False).get_concrete_function(*specs)


def operations_in(function):
    graph = function.graph.as_graph_def()
    inner = [node for called in graph.library.function for node in called.node_def]
    return {node.op for node in [*graph.node, *inner]}


@pytest.mark.parametrize("name", ["noisy", "legacy_noisy", "augmented", "sampling"])
def test_draws_are_stateless_and_of_a_constant_width_even_with_deterministic_operations(name):
    kind, shape = examples.EXAMPLES[name.removeprefix("legacy_")]
    task = Task(kind, shape, "float32", 3)
    tf.config.experimental.enable_op_determinism()
    try:
        model = build_model(config_of(model=f"{examples.__file__}:{name}"), task)
        step = step_of(model, task)
    finally:
        tf_internals.disable_op_determinism()
    assert not list(filter(UNWANTED.search, operations_in(step)))
    draws = [op for op in step.graph.get_operations() if op.type.startswith("StatelessRandom")]
    assert {op.type for op in draws} <= {"StatelessRandomUniformV2", "StatelessRandomNormalV2"}
    assert draws and all(op.outputs[0].shape[1] for op in draws)
    assert not model.mixes_examples


def test_recurrent_layers_stay_off_cudnn_where_there_is_a_gpu(monkeypatch):
    gpu = tf.config.LogicalDevice("/device:GPU:0", "GPU")
    monkeypatch.setattr(tf.config, "list_logical_devices", lambda *_: [gpu])

    def build():
        L = keras.layers
        both_ways = L.Bidirectional(L.LSTM(2, return_sequences=True, use_cudnn=True))
        return keras.Sequential([L.Embedding(7, 3), both_ways, L.GRU(7, return_sequences=True)])

    operations = operations_in(step_of(KerasModel(build, TEXT, config_of()), TEXT))
    assert not list(filter(UNWANTED.search, operations))


@functools.cache
def text_model_and_step(name):
    model = build_model(config_of(model=f"{examples.__file__}:{name}"), TEXT)
    return model, step_of(model, TEXT)


@pytest.mark.parametrize("name", ["recurrent", "attentive"])
def test_padding_is_masked_as_in_keras(name):
    model, step = text_model_and_step(name)
    x = np.int32([[3, 0, 5, 0], [1, 2, 0, 0]])
    twin = model.to_keras([weight.numpy() for weight in model.initial_weights(0)], [])
    outputs, _ = step(x, 0)
    assert_close([tf.nn.softmax(outputs)], [twin(x)])


def test_the_mask_reaches_the_second_of_two_recurrent_layers():
    _, step = text_model_and_step("recurrent")
    outputs, _ = step(np.int32([[3, 0, 0, 5], [3, 5, 0, 0]]), 0)
    assert_close([outputs[0, 3]], [outputs[1, 1]])


def test_dropout_in_attention_follows_the_example():
    def build():
        tokens = keras.Input((4,), dtype="int32")
        x = keras.layers.Embedding(7, 7)(tokens)
        return keras.Model(tokens, keras.layers.MultiHeadAttention(2, 3, dropout=0.5)(x, x))

    step = step_of(KerasModel(build, TEXT, config_of()), TEXT)
    x = np.tile(np.int32([1, 2, 3, 4]), (3, 1))
    whole, _ = step(x, 0)
    assert_close([step(x[:1], 2)[0]], [whole[2:]])
    assert not np.allclose(whole[0], whole[1])


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        ("L.Conv2D(4, 1, 2, 'same')", (8, 7, 3)),
        ("L.Conv2D(4, 1, (1, 3))", (8, 7, 1)),
        ("L.Conv1D(4, 1, 2)", (64, 4)),
        ("L.Conv3D(4, 1, 2)", (5, 6, 7, 3)),
        ("L.Conv2DTranspose(3, 1, 2)", (8, 7, 4)),
        ("L.ConvLSTM2D(2, 1, 2)", (2, 8, 7, 3)),
    ],
)
def test_the_gradient_of_a_strided_1x1_filter_is_taken_without_strides(model_of, layer, shape):
    task = Task("regression", shape, "float32", 3)
    model = model_of(f"head({layer})", task)
    step = step_of(model, task)
    graph = step.graph.as_graph_def()
    nodes = [*graph.node, *(node for f in graph.library.function for node in f.node_def)]
    strides = [max(n.attr["strides"].list.i) for n in nodes if "BackpropFilter" in n.op]
    assert set(strides) == {1}

    x = np.random.default_rng(0).normal(size=(4, *shape)).astype(np.float32)
    weights = model.initial_weights(0)
    _, gradients = step(tf.constant(x), tf.constant(0))
    # TensorFlow's own gradient is the faulty one, so the check is a central difference.
    direction = np.random.default_rng(1).normal(size=weights[0].shape).astype(np.float32)
    up, down = (
        np.sum(model.forward([weights[0] + shift * direction, *weights[1:]], [], x, None).outputs)
        for shift in (1e-3, -1e-3)
    )
    assert np.sum(gradients[0] * direction) == pytest.approx((up - down) / 2e-3, rel=0.02, abs=0.01)
