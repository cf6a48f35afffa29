"""The LSTM, whose states are its output `h` and its memory `c`.

The gates are in Keras's order: input `i`, forget `f`, candidate `g` and output `o`.
"""

import tensorflow as tf

from fedsim.base import tf_internals
from fedsim.models.recurrent import cell
from fedsim.models.recurrent.cell import TensorTuple


def _step(kernel: tf.Tensor, states: TensorTuple, inputs: tf.Tensor) -> TensorTuple:
    h, c = states
    i, f, g, o = tf.split(inputs + tf.matmul(h, kernel), 4, axis=1)
    i = tf.sigmoid(i)
    f = tf.sigmoid(f)
    g = tf.tanh(g)
    o = tf.sigmoid(o)
    c = f * c + i * g
    h = o * tf.tanh(c)
    return h, c, tf.concat([i, f, g, o], axis=1)


@tf_internals.custom_gradient
def _run(inputs: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, cell.Gradient]:
    h, c, gates = cell.run_forward(_step, inputs, kernel, num_states=2, num_results=3)

    def gradient(d_outputs: tf.Tensor) -> TensorTuple:
        transposed = tf.transpose(kernel)

        def step_back(later: TensorTuple, now: TensorTuple) -> tuple[TensorTuple, TensorTuple]:
            d_later_input, d_c = later
            gates, d_output, c_previous, c = now
            i, f, g, o = tf.split(gates, 4, axis=1)
            d_h = d_output + tf.matmul(d_later_input, transposed)
            tanh_c = tf.tanh(c)
            d_c += cell.through_tanh(tanh_c, d_h * o)
            d_i = cell.through_sigmoid(i, d_c * g)
            d_f = cell.through_sigmoid(f, d_c * c_previous)
            d_g = cell.through_tanh(g, d_c * i)
            d_o = cell.through_sigmoid(o, d_h * tanh_c)
            d_input = tf.concat([d_i, d_f, d_g, d_o], axis=1)
            d_c_previous = d_c * f
            return (d_input, d_c_previous), (d_input,)

        after_the_end = (tf.zeros_like(gates[0]), tf.zeros_like(h[0]))
        sequences = (gates, d_outputs, cell.previous(c), c)
        d_inputs, *_ = cell.scan(step_back, sequences, after_the_end, reverse=True)
        return d_inputs, cell.kernel_gradient(cell.previous(h), d_inputs, kernel)

    return h, gradient


CELL = cell.Cell(
    name="lstm",
    keras_layer="LSTM",
    gate_biases=(0.0, 1.0, 0.0, 0.0),  # The forget gate starts open.
    num_states=2,
    step=_step,
    run=_run,
)
