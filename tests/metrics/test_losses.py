"""Losses and their gradients against Keras's, and the weights of classes and examples."""

import dataclasses
import logging

import keras
import numpy as np
import pytest
import scipy.special
import sklearn.metrics
import tensorflow as tf
from sklearn.utils.class_weight import compute_class_weight

import fedsim
from fedsim.base import parts
from fedsim.base.model import Compiled, Model, OutputForm
from fedsim.base.task import Task
from fedsim.data.corpus import ArraySplit
from fedsim.metrics import own_loss
from fedsim.metrics.choosing_loss import choose_objective
from fedsim.metrics.config import LOSSES
from fedsim.metrics.metric_set import MetricSet
from fedsim.runtime.config import MachineConfig
from fedsim.runtime.startup import open_runtime
from fedsim.training.trainer import Trainer
from tests.metrics.test_contract import TASKS, examples, results_of
from tests.support import assert_close, config_of, corpus_of, train_rounds, weights_of

BINARY = Task("classification", (6,), "float32", 2, classes=("well", "sick"))
K = keras.losses


def objective_of(task, returned=None, compiled=None, counts=None, **options):
    model = Model()
    model.output_forms = (returned,) if returned else ()
    model.compiled = (Compiled(compiled),) if compiled else ()
    return choose_objective(config_of(**options), TASKS.get(task, task), model, counts)


def assert_equals(objective, outputs, y, reference):
    """`reference` gives the mean loss of the outputs, and TensorFlow its gradient."""
    outputs, y = tf.constant(outputs), tf.constant(y)
    with tf.GradientTape() as tape:
        tape.watch(outputs)
        expected = reference(outputs)
    gradient = objective.compute(outputs, y).gradient / objective.count_labels(y)
    assert_close(
        [objective.mean(outputs, y), gradient], [expected, tape.gradient(expected, outputs)]
    )


def one_hot(y):
    return np.eye(8, dtype=np.float32)[y]


def mine(y_true, y_pred):
    return tf.reduce_mean(tf.abs(y_pred - y_true) ** 3)


@pytest.mark.parametrize(
    "kind, options, reference",
    [
        ("regression", {"loss": "mse"}, K.MeanSquaredError()),
        ("regression", {"loss": "mae"}, K.MeanAbsoluteError()),
        ("regression", {"loss": "huber"}, K.Huber()),
        ("regression", {"loss": "keras:LogCosh"}, K.LogCosh()),
        ("regression", {"loss": K.Huber(0.3)}, K.Huber(0.3)),
        ("regression", {"loss": mine}, lambda y, outputs: mine(y[:, None], outputs)),
        ("multi_label", {}, K.BinaryCrossentropy(True)),
        ("multi_label", {"label_smoothing": 0.2}, K.BinaryCrossentropy(True, 0.2)),
        ("multi_label", {"loss": "focal"}, K.BinaryFocalCrossentropy(from_logits=True)),
        ("classification", {"label_smoothing": 0.2}, K.CategoricalCrossentropy(True, 0.2)),
        (
            "classification",
            {"loss": "focal"},
            K.CategoricalFocalCrossentropy(1.0, from_logits=True),
        ),
        ("classification", {"loss": "keras:CategoricalHinge"}, K.CategoricalHinge()),
        ("text", {"label_smoothing": 0.2}, K.CategoricalCrossentropy(True, 0.2)),
    ],
)
def test_a_loss_and_its_gradient_equal_those_of_keras(kind, options, reference):
    outputs, y = examples(kind)

    def expected(outputs):
        if kind == "text":
            return reference(one_hot(y[y >= 0]), outputs[y >= 0])
        return reference(one_hot(y) if kind == "classification" else y, outputs)

    assert_equals(objective_of(kind, **options), outputs, y, expected)


@pytest.mark.parametrize("name", LOSSES)
def test_every_loss_of_the_table_is_one_of_each_example_and_runs_on_lanes(name):
    function = parts.load("loss", name, LOSSES)
    for kind in LOSSES[name].tasks:
        assert not own_loss.adapt(function, TASKS[kind], OutputForm(), False).is_batch_mean
    task = TASKS[LOSSES[name].tasks[-1]]
    split = ArraySplit("ab", [25, 15], examples("text")[1].astype(np.float32), examples(task)[1])
    corpus = dataclasses.replace(corpus_of(), task=task, train=split, test=split)
    with open_runtime(MachineConfig(execution="lanes", device="cpu")) as lanes:
        trainer = Trainer(config_of(model="linear", loss=name), corpus)
        lanes.check_runnable(trainer.calls(trainer.process.initialize()))


def test_a_compiled_loss_is_given_what_the_model_returns():
    outputs, y = examples(BINARY)

    def of_probability(y_true, y_pred):
        return tf.square(y_true - y_pred)

    objective = objective_of(BINARY, OutputForm(True, True), of_probability)
    assert_equals(objective, outputs, y, lambda z: K.mean_squared_error(y, tf.nn.softmax(z)[:, 1]))
    assert objective.notes[0].endswith(
        '"sick" and 0 for the other class, and the model\'s probabilities'
    )

    # With a column for each class, this function works only on one-hot labels.
    objective = objective_of(BINARY, OutputForm(True), of_probability)
    assert_equals(
        objective, outputs, y, lambda z: K.MeanSquaredError()(np.eye(2)[y], tf.nn.softmax(z))
    )
    assert "one-hot" in objective.notes[0]


def test_a_compiled_loss_gives_way_to_the_flag_and_costs_nothing_if_it_is_the_default(caplog):
    assert objective_of(BINARY, compiled="binary_crossentropy").is_default
    assert objective_of("regression", compiled=K.MeanSquaredError()).is_default
    assert not objective_of(BINARY, compiled=K.BinaryCrossentropy(label_smoothing=0.1)).is_default
    overridden = objective_of("regression", compiled="mae", loss="mse")
    assert overridden.is_default and "in place of" in overridden.notes[0]
    with caplog.at_level(logging.WARNING):
        assert objective_of("regression", compiled="categorical_crossentropy").is_default
    assert "compiled loss is ignored" in caplog.text


def test_classes_and_examples_are_weighted_as_in_keras_and_only_in_training():
    outputs, y = examples(BINARY)
    weights = np.random.default_rng(0).uniform(0, 3, len(y)).astype(np.float32)
    task = dataclasses.replace(BINARY, weighted=True)
    objective = objective_of(task, counts=np.bincount(y), class_weight="balanced")
    by_class = compute_class_weight("balanced", classes=np.arange(2), y=y)
    loss = K.SparseCategoricalCrossentropy(from_logits=True)
    packed = np.column_stack([y, weights]).astype(np.float32)
    assert_equals(objective, outputs, packed, lambda z: loss(y, z, weights * by_class[y]))
    assert_equals(objective.for_evaluation(), outputs, y, lambda z: loss(y, z))
    assert objective_of(BINARY, class_weight={"sick": 9}).class_weights.tolist() == [1, 9]


@pytest.mark.parametrize(
    "classes, label",
    [(("No", "Yes"), "yes"), (("0", "1"), 1.0), (("0", "1"), True), (("false", "true"), 1)],
)
def test_a_weight_finds_its_class_however_the_label_is_written(classes, label):
    task = dataclasses.replace(BINARY, classes=classes)
    assert objective_of(task, class_weight={label: 9}).class_weights.tolist() == [1, 9]


def test_of_several_labels_a_weight_is_that_of_a_label_that_is_present():
    outputs, y = examples("multi_label")

    def expected(logits):
        return tf.reduce_mean(
            tf.nn.weighted_cross_entropy_with_logits(y, logits, tf.constant([1.0, 5, 1]))
        )

    assert_equals(objective_of("multi_label", class_weight="1=5"), outputs, y, expected)


def test_the_losses_of_several_targets_are_added_by_their_compiled_weights():
    targets = (("sick", BINARY), ("age", TASKS["regression"]))
    task = Task("multi_output", (6,), "float32", 3, targets=targets)
    outputs, y = map(np.column_stack, zip(*(examples(own) for _, own in targets), strict=True))
    model = Model()
    model.compiled = (Compiled(None, 2.0), Compiled("mae", 0.5))

    def expected(outputs):
        sick = K.SparseCategoricalCrossentropy(from_logits=True)(y[:, 0], outputs[:, :2])
        return 2 * sick + 0.5 * K.MeanAbsoluteError()(y[:, 1], outputs[:, 2])

    objective = choose_objective(config_of(), task, model)
    assert_equals(objective, outputs, y.astype(np.float32), expected)


def test_perplexity_and_bits_stay_those_of_the_cross_entropy_under_another_loss():
    outputs, y = examples("text")
    metrics = MetricSet(TASKS["text"], False, ["perplexity"], objective_of("text", loss="focal"))
    found = results_of(metrics, outputs, y)
    expected = sklearn.metrics.log_loss(y[y >= 0], scipy.special.softmax(outputs[y >= 0], 1))
    assert found["loss"] < 0.95 * expected
    assert found["perplexity"] == pytest.approx(np.exp(expected), rel=1e-5)
    assert found["bits_per_character"] == pytest.approx(expected / np.log(2), rel=1e-5)


def summed(y_true, y_pred):
    return tf.reduce_sum(tf.square(y_pred - y_true))


def without_gradient(y_true, y_pred):
    return tf.cast(y_pred > y_true, tf.float32)


def pairwise(y_true, y_pred):
    return y_pred - tf.transpose(y_true)


@pytest.mark.parametrize(
    "task, options, message",
    [
        ("regression", {"loss": "focal"}, "does not suit this regression task. Choose from: huber"),
        ("regression", {"loss": "hubber"}, 'Did you mean "huber"'),
        ("regression", {"loss": "keras:Hubber"}, 'Did you mean "huber"'),
        ("regression", {"loss": "keras:Poisson"}, "Pass --scaling=none"),
        ("regression", {"loss": summed}, "depends on how the examples are batched"),
        ("regression", {"loss": without_gradient}, "has no gradient"),
        ("regression", {"loss": pairwise}, "returned the shape .13, 13."),
        ("regression", {"label_smoothing": 0.1}, "needs classes"),
        ("regression", {"class_weight": "balanced"}, "this is a regression task"),
        ("classification", {"loss": "keras:BinaryCrossentropy"}, "there are 8"),
        (BINARY, {"class_weight": "sik=3"}, 'Did you mean "sick"'),
        (BINARY, {"class_weight": "sick=3,Sick=2"}, 'the class "sick" twice'),
        (BINARY, {"class_weight": "sick=-3"}, "a weight of at least 0"),
        (BINARY, {"class_weight": "sick=3", "loss": mine}, "no example can be weighted"),
        (BINARY, {"loss": "focal", "label_smoothing": 0.1}, "would be ignored by --loss=focal"),
    ],
)
def test_what_cannot_work_is_refused_with_its_cause(task, options, message):
    with pytest.raises(fedsim.InputError, match=message):
        objective_of(task, **options)


def test_a_weight_of_two_trains_like_a_repeated_example_on_streams_and_on_lanes(quick_compiling):
    corpus = corpus_of(sizes=[12, 12])
    x, y = corpus.train.x, corpus.train.y
    weights = np.tile([2, 0, 1], 8)
    repeated = ArraySplit("ab", [12, 12], x.repeat(weights, 0), y.repeat(weights))
    weighted = ArraySplit("ab", [12, 12], x, np.column_stack([y, weights]).astype(np.float32))
    options = {
        "model": "linear",
        "loss": "focal",
        "class_weight": "0=3",
        "attack": "label_flip",
        "attacker_fraction": 0.5,
        "finetune_epochs": 1,
    }
    trainer, states, _ = train_rounds(dataclasses.replace(corpus, train=repeated), 2, **options)
    expected = trainer.evaluate(states[-1]).row["personalized/loss"]
    task = dataclasses.replace(corpus.task, weighted=True)
    corpus = dataclasses.replace(corpus, task=task, train=weighted)
    for execution in ("streams", "lanes"):
        with open_runtime(MachineConfig(execution=execution, device="cpu")):
            trainer, found, _ = train_rounds(corpus, 2, **options)
            row = trainer.evaluate(found[-1]).row
        assert_close(weights_of(found[-1]), weights_of(states[-1]))
        assert row["personalized/loss"] == pytest.approx(expected, rel=1e-5)
