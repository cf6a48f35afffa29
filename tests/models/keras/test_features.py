"""The input of an inner layer of a Keras model."""

import numpy as np
import pytest
import tensorflow as tf

from fedsim.algorithms.layers import layers_of
from fedsim.base.errors import InputError
from fedsim.base.model import Place
from tests.models.keras.one_line import X, outputs
from tests.support import assert_close

# A subclassed model that holds a functional one, in which a Sequential one holds the layer.
NESTED = """Outer()
class Outer(keras.Model):
    def __init__(self):
        super().__init__()
        x = Input((24,))
        hidden = L.Dense(5, "tanh", kernel_regularizer="l2", name="hidden")(x)
        top = keras.Sequential([L.Dense(3, name="out")], name="top")
        self.body = keras.Model(x, top(hidden), name="body")
    def call(self, x):
        return self.body(tf.reshape(x, [-1, 24]))
"""
AWKWARD = """Awkward()
class Awkward(keras.Model):
    def __init__(self):
        super().__init__()
        self.twice, self.folded = L.Dense(6, name="twice"), L.Dense(2, name="folded")
        self.top = keras.Sequential([Input((8,)), L.Dense(3, name="out")], name="top")
    def call(self, x):
        x = self.folded(tf.reshape(self.twice(self.twice(x)), [-1, 6]))
        return self.top(inputs=tf.reshape(x, [-1, 8]))
"""


def place():
    return Place(tf.constant(7, tf.int64), 0, 0)


@pytest.mark.parametrize("training", [True, False])
def test_gradients_flow_from_outputs_and_features_together(model_of, training):
    model = model_of(NESTED)
    weights = model.initial_weights(0)

    def by_fedsim():
        tapped = model.with_features("body/top/out")  # As an algorithm may, within a graph.
        result = tapped.forward(weights, [], X, place() if training else None)
        return result.outputs, result.features, result.penalty if training else 0

    def by_hand():
        hidden = tf.tanh(X.reshape(8, 24) / np.float32(255) @ weights[0] + weights[1])
        penalty = 0.01 * tf.reduce_sum(weights[0] ** 2) if training else 0
        return hidden @ weights[2] + weights[3], hidden, penalty

    def gradients(forward):
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(weights)
            logits, features, penalty = forward()
            alone = tf.reduce_sum(features**3)
            together = tf.reduce_sum(tf.sin(logits)) + alone + penalty
        return [features, *tape.gradient(together, weights), *tape.gradient(alone, weights[:2])]

    assert_close(tf.function(gradients, autograph=False)(by_fedsim), gradients(by_hand), 1e-5)


def test_the_pass_keeps_its_draws_and_statistics(model_of):
    recurrent = "L.Bidirectional(L.SimpleRNN(2, dropout=0.5, unroll=True))"
    model = model_of(f"S({recurrent}, L.BatchNormalization(), L.Dropout(0.5), L.Dense(3))")
    weights = model.initial_weights(0), model.initial_non_trainable(0)
    plain = model.forward(*weights, X, place())
    result = model.with_features("dense").forward(*weights, X, place())
    assert plain.features is None
    assert_close([result.outputs, *result.statistics], [plain.outputs, *plain.statistics])
    assert_close([result.features @ weights[0][-2]], [plain.outputs])


def test_a_refusal_lists_the_layers_that_work_and_leaves_the_model_as_it_was(model_of):
    model = model_of(AWKWARD)
    for layer in ("twice", "folded", "unknown"):
        with pytest.raises(
            InputError, match=rf'no layer "{layer}" .* Choose from: top, top/out\.$'
        ):
            model.with_features(layer)
    assert not any("call" in vars(layer) for layer in model.built.network.layers())
    assert outputs(model).shape == (8, 3)


BACKWARDS = """Backwards()
class Backwards(keras.Model):
    def __init__(self):
        super().__init__()
        self.out, self.norm = L.Dense(3, name="out"), L.LayerNormalization(name="norm")
        self.memory, self.first = L.LSTM(4, name="memory"), L.Dense(5, name="first")
    def call(self, x):
        return self.out(self.norm(self.memory(self.first(x))))
"""


def test_layers_are_in_the_order_of_their_calls(model_of):
    names = model_of(BACKWARDS).weights_in_order_of_use()
    assert layers_of(names) == ["first", "memory", "norm", "out"]
