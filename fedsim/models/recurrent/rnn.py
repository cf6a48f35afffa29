"""The plain recurrence: h = tanh(inputs + h @ kernel)."""

import tensorflow as tf

from fedsim.base import tf_internals
from fedsim.models.recurrent import cell
from fedsim.models.recurrent.cell import TensorTuple


def _step(kernel: tf.Tensor, states: TensorTuple, inputs: tf.Tensor) -> TensorTuple:
    (h,) = states
    return (tf.tanh(inputs + tf.matmul(h, kernel)),)


@tf_internals.custom_gradient
def _run(inputs: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, cell.Gradient]:
    (h,) = cell.run_forward(_step, inputs, kernel, num_states=1, num_results=1)

    def gradient(d_outputs: tf.Tensor) -> TensorTuple:
        transposed = tf.transpose(kernel)

        def step_back(later: TensorTuple, now: TensorTuple) -> tuple[TensorTuple, TensorTuple]:
            (d_later_input,) = later
            d_output, output = now
            d_input = cell.through_tanh(output, d_output + tf.matmul(d_later_input, transposed))
            return (d_input,), (d_input,)

        after_the_end = (tf.zeros_like(h[0]),)
        d_inputs, _ = cell.scan(step_back, (d_outputs, h), after_the_end, reverse=True)
        return d_inputs, cell.kernel_gradient(cell.previous(h), d_inputs, kernel)

    return h, gradient


CELL = cell.Cell(
    name="rnn", keras_layer="SimpleRNN", gate_biases=(0.0,), num_states=1, step=_step, run=_run
)
