import random

import numpy as np
import pytest
import tensorflow as tf

from fedsim.base.errors import InputError
from fedsim.base.task import Task
from tests.models.keras.one_line import X, only_keras_2, only_keras_3, outputs
from tests.support import assert_close


def test_initial_weights_follow_from_the_seed_and_leave_pythons_generator_alone(model_of):
    state = random.getstate()
    first, again, other = (model_of("head()", seed=seed) for seed in (1, 1, 2))
    assert random.getstate() == state
    np.testing.assert_array_equal(first.initial_weights(1)[0], again.initial_weights(1)[0])
    np.testing.assert_array_equal(first.initial_weights(2)[0], other.initial_weights(2)[0])
    assert (first.initial_weights(1)[0] != other.initial_weights(2)[0]).numpy().all()


@pytest.mark.parametrize(
    "code",
    [
        "S(Input((24,)), L.Dense(3, 'softmax'))",
        "S(Input((4, 6, 1)), L.Rescaling(1 / 255), L.Flatten(), L.Dense(3), L.Softmax())",
        "S(L.Flatten(), L.Dense(3, 'softmax'), L.Reshape((3,)))",
    ],
)
def test_pixels_are_scaled_once_and_softmax_is_applied_once(model_of, code):
    model = model_of(code)
    expected = tf.nn.softmax(X.reshape(8, 24) / 255 @ model.initial_weights(0)[0].numpy())
    np.testing.assert_allclose(tf.nn.softmax(outputs(model)), expected, atol=1e-6)


def test_one_sigmoid_is_the_chance_of_the_second_class(model_of):
    task = Task("classification", (4, 6), "uint8", 2)
    model = model_of("S(L.Flatten(), L.Dense(1, tf.nn.sigmoid))", task)
    expected = tf.sigmoid(X.reshape(8, 24) / 255 @ model.initial_weights(0)[0].numpy())
    np.testing.assert_allclose(tf.nn.softmax(outputs(model))[:, 1:], expected, atol=1e-6)


def test_draws_have_their_distribution_and_differ_by_client_step_layer_and_example(model_of):
    task, x = Task("regression", (3000,), "float32", 3000), np.ones((4, 3000), np.float32)
    scale = "L.Reshape((3000, 1)), L.Dense(1, kernel_initializer='ones')"
    model = model_of(f"S(L.Dropout(0.5), L.Dropout(0.5), {scale})", task)
    kept = outputs(model, (7, 0, 0), x) > 0
    assert kept.mean() == pytest.approx(0.25, abs=0.02)
    for other in (outputs(model, (8, 0, 0), x), outputs(model, (7, 1, 0), x), kept[::-1]):
        assert (kept & (other > 0)).mean() == pytest.approx(1 / 16, abs=0.015)
    assert (outputs(model, None, x) == 1).all()

    noise = outputs(model_of(f"S(L.GaussianNoise(0.5), {scale})", task), (7, 0, 0), x)
    assert (noise.mean(), noise.std()) == pytest.approx((1, 0.5), abs=0.015)
    dice = "Calls(lambda _, x: tf.cast(tf.random.uniform(tf.shape(x), 1, 7, 'int32'), 'float32'))"
    thrown = outputs(model_of(f"S({dice}, {scale})", task), (7, 0, 0), x).astype(int)
    assert np.bincount(thrown.ravel()) / thrown.size == pytest.approx([0] + [1 / 6] * 6, abs=0.02)


@pytest.mark.parametrize(
    "layer, mixes",
    [
        ("Calls(lambda _, x: x - tf.reduce_mean(x, 0))", True),
        ("Calls(lambda self, x: self.add_loss(tf.reduce_sum(x)) or x)", True),
        ("Calls(lambda self, x: self.add_loss(tf.reduce_mean(x)) or x)", False),
        ("L.BatchNormalization()", True),
        ("L.BatchNormalization(trainable=False)", False),
        ("L.Reshape((4, 6, 1)), L.RandomZoom(0.2), L.RandomRotation(0.1)", False),
    ],
)
def test_models_that_windows_would_change_are_found(model_of, layer, mixes):
    assert model_of(f"head({layer})").mixes_examples == mixes


@pytest.mark.parametrize(
    "code, message",
    [
        ("[]", "returned a list. Return a keras.Model"),
        ("1 / 0", "failed in line 12: ZeroDivisionError"),
        ("head(Input((6, 4)))", r"shape \(6, 4\), but the data's are \(4, 6\)"),
        ("head(L.Conv2D(2, 2))", r"cannot take examples of shape \(4, 6\).*min_ndim=4"),
        ("S(L.Flatten(), L.Dense(5))", r"shape \(5,\).*needs \(3,\)"),
        ("S(L.Flatten())", "no trainable weights"),
        ("head(L.LSTM(2, stateful=True, name='memory'))", '"memory" is stateful'),
        ("head(L.Dense(2, kernel_constraint='non_neg'))", "has a constraint"),
        ("head(L.Dense(2, dtype='float64'))", "not plain float32"),
        ("head(L.Dense(2, dtype=keras.mixed_precision.Policy('mixed_bfloat16')))", "not plain"),
        ("keras.Model([a := Input((4, 6)), b := Input((4, 6))], L.Dense(3)(a + b))", "2 inputs"),
        ("keras.Model(a := Input((24,)), [L.Dense(3)(a), L.Dense(3)(a)])", "Return one tensor"),
        ("head(L.SpectralNormalization(L.Dense(2)))", "assigns to .*kernel"),
        ("head(Calls(lambda _, x, v=tf.Variable(2.0): x * v))", "uses ReadVariableOp"),
        ("head(Calls(lambda _, x, v=tf.Variable(2.0): [v.assign(1), x][1]))", "uses AssignVar"),
        ("head(Calls(lambda _, x: x * tf.random.gamma([], 1.0)))", "uses RandomGamma"),
        (
            "head(Calls(lambda _, x: tf.map_fn(lambda r: tf.nn.dropout(r, 0.5), x)))",
            "inside a loop",
        ),
    ],
)
def test_what_cannot_be_trained_is_refused_by_name(model_of, code, message):
    with pytest.raises(InputError, match=f"(?s){message}"):
        model_of(code)


@only_keras_2
def test_a_tf_keras_call_gets_autograph(model_of):
    assert model_of("head(Branches())").mixes_examples


def test_a_draw_in_a_branch_follows_the_example(model_of):
    drop = "lambda _, x: tf.cond(tf.size(x) > 0, lambda: tf.nn.dropout(x, 0.5), lambda: x)"
    model = model_of(f"head(Calls({drop}))")
    whole = outputs(model, (7, 0, 0))
    np.testing.assert_allclose(outputs(model, (7, 0, 5), X[5:]), whole[5:], atol=1e-6)
    assert (outputs(model, (7, 1, 0)) != whole).all()


def test_a_draw_may_be_sized_by_the_values_of_the_examples(model_of):
    # The examples on which a model is tried have no pixel of -1, as the last of these has.
    total = "tf.reduce_sum(tf.nn.dropout(tf.boolean_mask(x, x[:, 0, 0] >= 0), 0.5))"
    task = Task("classification", (4, 6), "float32", 3)
    model = model_of(f"head(Calls(lambda _, x: x + 0 * {total}))", task)
    x = np.float32([X[0], X[1], -np.ones((4, 6))])
    np.testing.assert_array_equal(outputs(model, (7, 0, 0), x), outputs(model, None, x))


@only_keras_3
def test_seed_generators_are_not_weights_and_their_seeds_have_no_effect(model_of):
    layers = "head(L.Dropout(0.5, seed={}), L.BatchNormalization())"
    one, other = (model_of(layers.format(seed)) for seed in (1, 2))
    assert [weight.shape for weight in one.initial_non_trainable(0)] == [(6,), (6,)]
    assert one.statistics == (0, 1)
    np.testing.assert_array_equal(outputs(one, (7, 0, 0)), outputs(other, (7, 0, 0)))


@only_keras_3
def test_keras_draws_follow_the_place_unless_their_seed_is_a_number(model_of):
    layer = "head(Calls(lambda _, x: x + tf.cast(keras.random.{}, 'float32')))"
    fixed = model_of(layer.format("normal((4, 6), seed=1)"))
    np.testing.assert_array_equal(outputs(fixed, (7, 0, 0)), outputs(fixed, (7, 1, 0)))
    free = model_of(layer.format("randint(tf.shape(x), 0, 9)"))
    assert not free.mixes_examples
    assert (outputs(free, (7, 0, 0)) != outputs(free, (7, 1, 0))).all()
    with pytest.raises(InputError, match="uses StatelessTruncatedNormal"):
        model_of(layer.format("truncated_normal((4, 6))"))


def test_the_gradient_in_evaluation_is_right_and_a_second_one_is_refused(model_of):
    model = model_of("head(L.Dropout(0.5), L.GRU(2))")
    weights = model.initial_weights(0)
    twin = model.to_keras([weight.numpy() for weight in weights], [])
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(weights)
        found = model.forward(weights, [], X, None).outputs
        expected = twin(np.float32(X / 255))
    expected = tape.gradient(expected, twin.trainable_weights)
    assert_close(tape.gradient(found, weights), expected, 1e-5)

    @tf.function(autograph=False)
    def curvature(weights):
        with tf.GradientTape() as outer:
            outer.watch(weights)
            with tf.GradientTape() as inner:
                inner.watch(weights)
                squares = model.forward(weights, [], X, None).outputs ** 2
            gradients = inner.gradient(squares, weights)
        return outer.gradient(gradients, weights)

    with pytest.raises(InputError, match="second derivative"):
        curvature(weights)
