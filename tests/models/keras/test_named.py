"""Several inputs and outputs, labels and texts, against plain Keras on the same weights."""

import dataclasses
import re

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from fedsim.base.errors import InputError
from fedsim.base.model import Compiled, OutputForm
from fedsim.base.task import NamedInput, Task
from fedsim.models.loading import build_model
from tests.models.keras.one_line import only_keras_3, outputs
from tests.support import assert_close, config_of

PARTS = (
    NamedInput("weight", 0, (1,)),
    NamedInput("Age (years)", 1, (1,)),
    NamedInput("city", 2, (3,), "one_hot"),
    NamedInput("scan", 5, (2, 2), "pixels"),
)
TABLE = Task("classification", (9,), "float32", 3, inputs=PARTS)
TARGETS = (
    ("sick", Task("classification", (9,), "float32", 2)),
    ("days", Task("regression", (9,), "float32", 1)),
    ("ward", Task("classification", (9,), "float32", 3)),
)
SEVERAL = Task("multi_output", (9,), "float32", 6, targets=TARGETS, inputs=PARTS)
LABELS = Task("multi_label", (9,), "float32", 2, classes=("b", "a"))
TEXTS = Task("classification", (5,), "int32", 2, vocabulary_size=20)
BYTES = np.random.default_rng(0).integers(256, size=(6, 9))
X = np.float32(BYTES) / np.float32(255)
either_version = pytest.mark.parametrize("version", [keras, tf_keras], ids=["keras", "tf.keras"])


def hospital(version=keras, as_dicts=False):
    """Its inputs and outputs are in another order than the task's."""
    L = version.layers
    shapes = {"scan": (2, 2, 1), "others": (4,), "age_years": (1,)}
    inputs = {key: version.Input(shapes[key], name=key) for key in shapes}
    scan = L.Flatten()(L.Rescaling(1 / 255)(inputs["scan"]))
    x = L.Dense(5, "tanh")(L.Concatenate()([scan, inputs["others"], inputs["age_years"]]))
    last = {"ward": (3, "softmax"), "sick": (1, "sigmoid"), "days": (1, None)}
    results = {key: L.Dense(*last[key], name=None if as_dicts else key)(x) for key in last}
    if as_dicts:
        return version.Model(inputs, results)
    return version.Model(list(inputs.values()), list(results.values()))


def twin_of(model):
    return model.to_keras(model.initial_weights(0), model.initial_non_trainable(0))


@either_version
@pytest.mark.parametrize("as_dicts", [False, True])
def test_inputs_and_outputs_go_by_name_with_the_gradient_of_plain_keras(version, as_dicts):
    losses = {"ward": "sparse_categorical_crossentropy", "sick": "bce", "days": "mae"}

    def build():
        made = hospital(version, as_dicts)
        weights = {"ward": 1.0, "sick": 1.0, "days": 0.5}
        made.compile(loss=losses, loss_weights=weights, metrics={"sick": ["AUC"]})
        return made

    model = build_model(config_of(model=build), SEVERAL)
    assert 'The input "others" gets the rest: weight, city.' in model.notes
    assert model.conventions["pixels/scan"] == "0-255"
    assert model.output_forms == (OutputForm(True, True), OutputForm(), OutputForm(True))
    assert model.compiled == (
        Compiled("bce", 1.0, ("AUC",)),
        Compiled("mae", 0.5),
        Compiled(losses["ward"]),
    )

    weights = model.initial_weights(0)
    twin = twin_of(model)
    scan = np.float32(BYTES[:, 5:]).reshape(-1, 2, 2, 1)
    fed = {"scan": scan, "others": X[:, [0, 2, 3, 4]], "age_years": X[:, 1:2]}
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(weights)
        sick, days, ward = tf.split(model.forward(weights, [], X, None).outputs, [2, 1, 3], 1)
        found = [tf.nn.softmax(ward), tf.nn.softmax(sick)[:, 1:], days]
        returned = twin(fed if as_dicts else list(fed.values()))
        expected = [returned[name] for name in losses] if as_dicts else returned
        totals = [tf.reduce_sum(tf.sin(tf.concat(parts, 1))) for parts in (found, expected)]
    assert_close(found, expected)
    expected_gradients = tape.gradient(totals[1], twin.trainable_weights)
    assert_close(tape.gradient(totals[0], weights), expected_gradients, 1e-5)


@pytest.mark.parametrize(
    ("version", "expected"),
    [(keras, [("mae",), ("mape",), ("mse",)]), (tf_keras, [("mse", "mae", "mape")] * 3)],
)
def test_a_list_of_metrics_means_what_it_does_in_that_keras(version, expected):
    made = hospital(version)
    made.compile(loss=[None, "hinge", "huber"], metrics=["mse", "mae", "mape"])
    model = build_model(config_of(model=made), SEVERAL)
    assert [one.loss for one in model.compiled] == ["hinge", "huber", None]
    assert [one.metrics for one in model.compiled] == expected


@either_version
def test_a_subclass_that_looks_names_up_gets_a_dict(version):
    class ByName(version.Model):
        def __init__(self, key="city"):
            super().__init__()
            self.key = key
            self.head = version.layers.Dense(3)

        def call(self, inputs):
            return self.head(inputs[self.key])

    model = build_model(config_of(model=ByName), TABLE)
    assert_close([outputs(model, x=X)], [X[:, 2:5] @ model.initial_weights(0)[0].numpy()])
    with pytest.raises(InputError, match=r"town.*The data has: weight, Age"):
        build_model(config_of(model=ByName, model_arg={"key": "town"}), TABLE)


@only_keras_3
def test_a_lone_input_may_take_one_column_and_the_others_are_named(model_of):
    model = model_of("S(Input((), name='weight'), L.Reshape((1,)), L.Dense(3))", TABLE)
    assert_close([outputs(model, x=X)], [X[:, :1] @ model.initial_weights(0)[0].numpy()])
    assert "No input gets the rest: Age (years), city, scan." in model.notes


@only_keras_3
@pytest.mark.parametrize(
    ("last", "to_probabilities"),
    [
        ("L.Identity()", tf.sigmoid),
        ("L.Activation('sigmoid')", tf.identity),
        ("L.Lambda(lambda x: 1 / (1 + tf.exp(-x)))", tf.identity),
        ("L.Lambda(tf.math.log_sigmoid)", tf.exp),
    ],
)
def test_labels_may_be_logits_or_probabilities(model_of, last, to_probabilities):
    model = model_of(f"S(L.Dense(2), {last})", LABELS)
    assert_close([tf.sigmoid(outputs(model, x=X))], [to_probabilities(twin_of(model)(X))])
    assert model.output_forms == (OutputForm(probabilities=to_probabilities is tf.identity),)


@only_keras_3
def test_each_label_may_have_an_output_of_its_own(model_of):
    made = returning(a="1, 'sigmoid'", b="1, 'sigmoid'")
    model = model_of(f"(m := {made}).compile(loss='bce') or m", LABELS)
    a, b = twin_of(model)(X)
    assert_close([tf.sigmoid(outputs(model, x=X))], [np.hstack([b, a])])
    assert model.compiled == (Compiled("bce"),)
    assert "losses are averaged" in model.notes[-1]


@only_keras_3
@pytest.mark.parametrize("task", [SEVERAL, Task("regression", (9,), "float32", 6)])
def test_one_tensor_may_hold_several_targets(model_of, task):
    model = model_of("S(L.Dense(6))", task)
    assert_close([outputs(model, x=X)], [twin_of(model)(X)])


def test_a_text_classifier_reads_tokens(model_of):
    model = model_of("S(L.Embedding(20, 3, mask_zero=True), L.GRU(2), L.Dense(1))", TEXTS)
    tokens = np.int32([[19, 2, 1, 0, 0], [3, 4, 5, 6, 7]])
    assert_close([outputs(model, x=tokens)[:, 1:]], [twin_of(model)(tokens)])


def test_the_example_in_the_reference_builds(pytestconfig):
    page = (pytestconfig.rootpath / "docs/reference/keras-models.md").read_text()
    defined = {}
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], defined)
    task = dataclasses.replace(SEVERAL, inputs=(NamedInput("age", 0, (1,)), *PARTS[1:]))
    assert outputs(build_model(config_of(model=defined["build"]), task), x=X).shape == (6, 6)


def fed_by(**shapes):
    inputs = ", ".join(f"Input({shape}, name='{name}')" for name, shape in shapes.items())
    return f"keras.Model(x := [{inputs}], L.Dense(3)(L.Concatenate()(x)))"


def returning(**widths):
    layers = ", ".join(f"L.Dense({width}, name='{name}')(x)" for name, width in widths.items())
    return f"keras.Model(x := Input((9,)), [{layers}])"


@only_keras_3
@pytest.mark.parametrize(
    ("code", "task", "message"),
    [
        (fed_by(city=(3,), wieght=(1,)), TABLE, r'It has: weight, Age.*\(6,\).*mean "weight"'),
        (fed_by(a=(3,), b=(6,)), TABLE, '"a" or "b".*Only one input'),
        (fed_by(city=(1,), rest=(6,)), TABLE, r"one-hot vector.*shape \(3,\)"),
        ("keras.Model(x := Input((9,), dtype='string'), L.Identity()(x))", TABLE, "takes strings"),
        (returning(sick=1, day=1, ward=3), SEVERAL, 'each of: sick, days, ward.*mean "days"'),
        (returning(sick=1, days=1), SEVERAL, "no output for ward"),
        (returning(sick=1, days=1, ward=2), SEVERAL, r'for "ward".*needs \(3,\).*Dense\(3\)'),
        ("S(L.Dense(3))", SEVERAL, "one output.*several targets"),
        ("S(L.Dense(2, 'softmax'))", LABELS, "End it with a sigmoid"),
        (f"(m := {returning(a=1, b=1)}).compile(loss=['mse', 'mae']) or m", LABELS, "differ"),
        ("S(L.Embedding(19, 3), L.Flatten(), L.Dense(2))", TEXTS, "task.vocabulary_size"),
        ("S(L.Embedding(20, 3), L.Dense(2))", TEXTS, "GlobalAveragePooling1D"),
    ],
)
def test_names_and_shapes_that_do_not_fit_are_refused(model_of, code, task, message):
    with pytest.raises(InputError, match=f"(?s){message}"):
        model_of(code, task)
