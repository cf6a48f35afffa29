"""What a model returns and expects is learnt from what it does, or from what the user declares."""

import numpy as np
import pytest
import tensorflow as tf

import fedsim
from fedsim.base.errors import InputError
from fedsim.base.task import Task
from tests.models.keras.one_line import FILE, IMPORTS, X, only_keras_3, outputs
from tests.support import config_of

TWO_CLASSES = Task("classification", (4, 6), "uint8", 2)
NUMBERS = Task("regression", (4, 6), "float32", 1)


def product(model, x=X / 255):
    """What the model's only dense layer makes of these inputs."""
    return x.reshape(8, 24) @ model.initial_weights(0)[0].numpy()


@pytest.mark.parametrize(
    ("last", "kind"),
    [
        ("L.Lambda(lambda x: tf.exp(x) / tf.reduce_sum(tf.exp(x), 1, True))", "probabilities"),
        ("L.Softmax(), L.Lambda(lambda x: tf.clip_by_value(x, 1e-7, 1))", "probabilities"),
        ("L.Softmax(), L.RepeatVector(2), L.GlobalAveragePooling1D()", "probabilities"),
        ("L.Softmax(), L.Dropout(0.1)", "probabilities"),
        ("L.Activation('log_softmax')", "log-probabilities"),
        ("L.Softmax(), L.Lambda(lambda x: tf.math.log(x))", "log-probabilities"),
        ("L.Identity()", "logits"),
    ],
)
def test_every_way_to_write_the_outputs_gives_the_same_probabilities(model_of, last, kind):
    model = model_of(f"S(L.Flatten(), L.Dense(3), {last})")
    expected = tf.nn.softmax(product(model))
    np.testing.assert_allclose(tf.nn.softmax(outputs(model)), expected, atol=1e-6)
    assert model.conventions["outputs"] == kind


@only_keras_3
@pytest.mark.parametrize(
    "last", ["lambda x: 1 / (1 + tf.exp(-x))", "lambda x: tf.math.log_sigmoid(x)", "lambda x: x"]
)
def test_one_output_stands_for_the_second_class_in_any_form(model_of, last):
    model = model_of(f"S(L.Flatten(), L.Dense(1), L.Lambda({last}))", TWO_CLASSES)
    expected = tf.sigmoid(product(model))
    np.testing.assert_allclose(tf.nn.softmax(outputs(model))[:, 1:], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("first", "seen"),
    [
        ("L.Lambda(lambda x: x / 255)", X / 255),
        ("L.Lambda(keras.applications.mobilenet_v2.preprocess_input)", X / 127.5 - 1),
        ("L.Normalization(axis=None, mean=120.0, variance=3600.0)", (X - 120.0) / 60),
        ("S(S(L.Rescaling(1 / 255)))", X / 255),
        ("L.Rescaling(2.0, -1.0)", X / 127.5 - 1),
    ],
    ids=["lambda", "preprocess_input", "normalization", "nested", "of_fractions"],
)
def test_pixels_are_scaled_once_however_the_model_does_it(model_of, first, seen):
    model = model_of(f"S({first}, L.Flatten(), L.Dense(3))")
    np.testing.assert_allclose(outputs(model), product(model, seen), atol=1e-5)


@only_keras_3
def test_a_user_can_declare_what_behaviour_cannot_show(model_of):
    model = model_of("head()", model_pixels="0-255")
    np.testing.assert_allclose(outputs(model), product(model, X), atol=1e-3)
    model = model_of("S(L.Flatten(), L.Dense(3, 'relu'))", model_outputs="probabilities")
    expected = np.log(product(model).clip(1e-7, 1 - 1e-7))
    np.testing.assert_allclose(outputs(model), expected, atol=1e-4)


@only_keras_3
@pytest.mark.parametrize(
    ("code", "options", "message"),
    [
        ("head()", {"model_outputs": "probabilities"}, "returns logits"),
        ("S(head(), L.Softmax())", {"model_outputs": "logits"}, "returns probabilities"),
        ("head(L.Rescaling(1 / 255))", {"model_pixels": "0-1"}, "pixels of 0 to 255"),
        ("head(L.Rescaling(2.0, -1.0))", {"model_pixels": "0-255"}, "pixels of 0 to 1"),
    ],
)
def test_a_declaration_that_behaviour_contradicts_is_refused(model_of, code, options, message):
    with pytest.raises(InputError, match=message):
        model_of(code, **options)


@only_keras_3
@pytest.mark.parametrize(
    ("code", "options", "warning"),
    [
        ("S(head(), L.ReLU())", {}, "are taken for logits"),
        ("S(head(), L.Softmax(), L.Softmax())", {}, "puts into its last softmax"),
        ("S(L.Flatten(), L.Dense(1, 'softmax'))", {"task": TWO_CLASSES}, "always 1"),
        ("S(L.Flatten(), L.Dense(1, 'relu'))", {"task": NUMBERS}, "cannot reach it"),
        ("S(L.Flatten(), L.Dense(1, 'sigmoid'))", {"task": NUMBERS}, "between 0 and 1"),
        ("(m := head()).compile('adam', 'hinge') or m", {}, "ignores its optimizer (Adam)"),
    ],
)
def test_what_would_spoil_or_miss_the_training_is_said(model_of, code, options, warning, caplog):
    model_of(code, **options)
    assert warning in caplog.text


@only_keras_3
def test_real_examples_show_a_second_scaling_and_targets_out_of_reach(model_of, caplog):
    code = "S(L.Rescaling(1 / 255), L.Flatten(), L.Dense(1, 'relu'))"
    model = model_of(code, NUMBERS, scaling="none")
    model.check_examples(np.float32(X), np.float32([0, 5]))
    assert not caplog.text
    model.check_examples(np.float32(X / 255), np.float32([-5, 5]))
    assert "nearly constant" in caplog.text and "cannot reach 50%" in caplog.text


def test_a_global_mixed_policy_is_named_and_does_not_outlive_its_model(model_of):
    with pytest.raises(InputError, match=r"mixed_float16.*without mixed precision"):
        model_of("keras.mixed_precision.set_global_policy('mixed_float16') or head()")
    assert outputs(model_of("head()")).shape == (8, 3)


def test_a_model_that_fails_only_on_real_examples_is_blamed(tmp_path):
    check = "L.Lambda(lambda x: tf.gather(x, tf.cast(x[0, :1], 'int32'), axis=1))"
    (tmp_path / "m.py").write_text(FILE.format(IMPORTS["keras"], f"head({check})"))
    np.savez(tmp_path / "a.npz", x=np.full((30, 4), 9.5), y=np.arange(30) % 3)
    options = {"model": f"{tmp_path}/m.py:build", "data": tmp_path / "a.npz", "total_rounds": 1}
    with pytest.raises(InputError, match=r"m\.py:build failed as it ran: .*out of bounds"):
        fedsim.run(config_of(root_output_dir=tmp_path, **options), quiet=True)
