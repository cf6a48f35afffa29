"""A plain LSTM layer takes fedsim's loop, any other takes Keras's, and both give Keras's values."""

import numpy as np
import pytest
import tensorflow as tf

from fedsim.base.model import Place
from tests.models.keras.one_line import X, only_keras_3
from tests.support import assert_close

PLAIN = [
    "L.LSTM(5, return_sequences=True), L.LSTM(3, use_bias=False, go_backwards=True)",
    "L.Bidirectional(L.LSTM(2, return_sequences=True, kernel_regularizer='l2'))",
]
OTHERS = ["L.LSTM(3, activation='relu')", "L.Masking(), L.LSTM(3)"]


@only_keras_3
@pytest.mark.parametrize("layers", PLAIN + OTHERS)
def test_outputs_and_gradients_are_those_of_keras(model_of, layers):
    model = model_of(f"head({layers})")
    weights = model.initial_weights(0)
    x = X.copy()
    x[0, 1] = 0  # A time that the mask leaves out.

    @tf.function(autograph=False)
    def step():
        with tf.GradientTape() as tape:
            tape.watch(weights)
            place = Place(tf.constant(0, tf.int64), tf.constant(0), tf.constant(0))
            outputs = model.forward(weights, [], x, place).outputs
            total = tf.reduce_sum(tf.sin(outputs))
        return [outputs, *tape.gradient(total, weights)]

    twin = model.to_keras([weight.numpy() for weight in weights], [])
    with tf.GradientTape() as tape:
        expected = twin(np.float32(x / 255))
        total = tf.reduce_sum(tf.sin(expected))
    assert_close(step(), [expected, *tape.gradient(total, twin.trainable_weights)])
    operations = {op.type for op in step.get_concrete_function().graph.get_operations()}
    assert ("TensorListReserve" in operations) == (layers in OTHERS)
