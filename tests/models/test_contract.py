"""What every model in the table `MODELS` must do. A new model is checked with no edit here."""

import re
from typing import NamedTuple

import numpy as np
import pytest
import tensorflow as tf

from fedsim.base.errors import InputError
from fedsim.base.model import Model, Place
from fedsim.base.task import Task
from fedsim.models.config import MODELS, ModelConfig
from fedsim.models.loading import build_model
from tests.support import assert_close

# A small task for each thing that a model may read.
TASKS = {
    "features": Task("classification", (3, 4), "float32", 4),
    "images": Task("classification", (17, 16, 3), "uint8", 4),
    "text": Task("text", (5,), "int32", 11),
    "labelled texts": Task("classification", (5,), "int32", 3, vocabulary_size=11),
    "its own targets": Task("regression", (3, 4), "float32", 12),
}
NUM_EXAMPLES = 5


def place_at(step=0, row=0):
    """A tensor that was made on import would start TensorFlow before the tests set it up."""
    return Place(tf.constant(7, tf.int64), step, row)


class Case(NamedTuple):
    model: Model
    task: Task
    x: np.ndarray
    weights: list  # Moved away from their first values, so that no bias is zero.
    non_trainable: list
    train: object  # Maps weights, examples and their first row to a `Forward` and gradients.


def examples_of(task):
    rng = np.random.default_rng(0)
    shape = (NUM_EXAMPLES, *task.input_shape)
    if task.input_dtype == "float32":
        return rng.standard_normal(shape, np.float32)
    end = task.num_outputs if task.kind == "text" else task.vocabulary_size or 256
    return rng.integers(1, end, shape).astype(task.input_dtype)


def objective(result):
    """Returns a smooth number that depends on every part of a `Forward`."""
    terms = [tf.reduce_sum(tf.sin(result.outputs)), result.penalty, result.kl]
    return sum(term for term in terms if term is not None)


@pytest.fixture(scope="module", params=MODELS)
def case(request):
    """Builds each model and traces its training step once, for all the tests."""
    task = TASKS[MODELS[request.param].reads]
    model = build_model(ModelConfig(model=request.param), task)
    rng = np.random.default_rng(0)
    weights = [
        weight.numpy() + 0.01 * rng.standard_normal(weight.shape, np.float32)
        for weight in model.initial_weights(0)
    ]
    non_trainable = [weight.numpy() for weight in model.initial_non_trainable(0)]

    def train(weights, x, row):
        with tf.GradientTape() as tape:
            tape.watch(weights)
            result = model.forward(weights, non_trainable, x, place_at(row=row))
            value = objective(result)
        return result, [tf.convert_to_tensor(g) for g in tape.gradient(value, weights)]

    specs = [
        [tf.TensorSpec(weight.shape) for weight in weights],
        tf.TensorSpec([None, *task.input_shape], task.input_dtype),
        tf.TensorSpec([], tf.int32),
    ]
    traced = tf.function(train, specs, autograph=False)
    return Case(model, task, examples_of(task), weights, non_trainable, traced)


def test_initial_weights_are_float32_and_depend_on_the_seed_alone(case):
    first, other, again = (case.model.initial_weights(seed) for seed in (0, 1, 0))
    assert {weight.dtype for weight in first} == {tf.float32}
    assert all(np.array_equal(a, b) for a, b in zip(first, again, strict=True))
    assert [weight.shape for weight in other] == [weight.shape for weight in first]
    assert not np.array_equal(first[0], other[0])


def test_each_weight_has_a_name_of_its_own_that_begins_with_its_layers(case):
    names = case.model.weight_names()
    assert len(names.trainable) == len(case.weights)
    assert len(names.non_trainable) == len(case.non_trainable)
    every_name = names.trainable + names.non_trainable
    assert len(set(every_name)) == len(every_name)
    assert all(re.fullmatch(r"\w+(/\w+)+", name) for name in every_name)
    for name, weight in zip(names.trainable, case.weights, strict=True):
        assert not name.endswith("/bias") or weight.ndim == 1


def test_forward_returns_what_the_task_needs_and_the_model_declares(case):
    model, task = case.model, case.task
    result, _ = case.train(case.weights, case.x, 0)
    positions = task.input_shape if task.kind == "text" else ()
    assert result.outputs.shape == (NUM_EXAMPLES, *positions, task.num_outputs)
    assert result.outputs.dtype == tf.float32
    assert np.isfinite(result.outputs).all()
    assert (result.kl is not None) == model.variational
    expected_shapes = [case.non_trainable[index].shape for index in model.statistics]
    assert [value.shape for value in result.statistics] == expected_shapes


def test_training_keeps_no_state(case):
    graph = case.train.get_concrete_function().graph
    assert not graph.variables
    first, again = (case.train(case.weights, case.x, 0)[0].outputs for _ in range(2))
    np.testing.assert_array_equal(first, again)


def test_a_window_gives_its_part_of_the_batchs_outputs(case):
    if case.model.mixes_examples:
        pytest.skip("The batches of this model are never cut into windows.")
    whole, _ = case.train(case.weights, case.x, 0)
    window, _ = case.train(case.weights, case.x[2:], 2)
    assert_close([window.outputs], [whole.outputs[2:]], 1e-5)


def test_the_gradient_agrees_with_a_central_difference(case):
    _, gradients = case.train(case.weights, case.x, 0)
    assert [gradient.shape for gradient in gradients] == [weight.shape for weight in case.weights]
    norms = [float(np.linalg.norm(gradient)) for gradient in gradients]
    assert min(norms) > 0

    # Each weight moves along its own gradient, by a step that adds an equal share to the change.
    change = 0.01
    pairs = zip(gradients, norms, strict=True)
    steps = [change / len(norms) * gradient / norm**2 for gradient, norm in pairs]

    def objective_at(sign):
        moved = [weight + sign * step for weight, step in zip(case.weights, steps, strict=True)]
        return float(objective(case.train(moved, case.x, 0)[0]))

    assert (objective_at(1) - objective_at(-1)) / 2 == pytest.approx(change, rel=0.03)


def test_what_is_exported_computes_what_evaluation_does(case):
    model = case.model

    @tf.function(autograph=False)
    def evaluate(weights, x):
        outputs = model.forward(weights, case.non_trainable, x, None).outputs
        return outputs, model.infer(weights, case.non_trainable, x)

    expected, inferred = evaluate(case.weights, case.x)
    assert_close([inferred], [expected])

    twin = model.to_keras(case.weights, case.non_trainable)
    if twin is not None:  # A model need not offer one.
        x = case.x / 255 if model.conventions.get("pixels") == "0-1" else case.x
        if case.task.kind != "text":  # A model that is written in Keras keeps its input's shape.
            x = x.reshape(-1, *twin.input_shape[1:])
        assert_close([twin(x)], [expected], 1e-5)
        with_weights = [layer.name for layer in twin.layers if layer.trainable_weights]
        named = [name.partition("/")[0] for name in model.weight_names().trainable]
        assert with_weights == list(dict.fromkeys(named))


def test_the_output_layer_makes_the_outputs_from_its_features(case):
    names = case.model.weight_names().trainable
    # The VAE's weights are stored with those of its decoder first.
    layer = "decoder/dense_1" if case.model.variational else names[-1].rpartition("/")[0]
    kernel, bias = (case.weights[names.index(f"{layer}/{part}")] for part in ("kernel", "bias"))
    plain, _ = case.train(case.weights, case.x, 0)
    model = case.model.with_features(layer)
    result = model.forward(case.weights, case.non_trainable, tf.constant(case.x), place_at())
    outputs = result.features.numpy() @ kernel + bias
    if case.task.kind == "regression":
        outputs = tf.sigmoid(outputs)
    assert plain.features is None
    assert_close([result.outputs, outputs], [plain.outputs] * 2, 1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_examples_that_it_cannot_read_are_refused(name):
    unreadable = TASKS["features" if MODELS[name].reads == "text" else "text"]
    with pytest.raises(InputError, match=f"--model={name} "):
        build_model(ModelConfig(model=name), unreadable)
