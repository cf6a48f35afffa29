"""The GRU in Keras's form, which applies the reset gate after the product `h @ kernel`.

The gates are in Keras's order: update `z`, reset `r` and candidate `n`.
"""

import tensorflow as tf

from fedsim.base import tf_internals
from fedsim.models.recurrent import cell
from fedsim.models.recurrent.cell import TensorTuple


def _step(kernel: tf.Tensor, states: TensorTuple, inputs: tf.Tensor) -> TensorTuple:
    (h,) = states
    input_z, input_r, input_n = tf.split(inputs, 3, axis=1)
    product_z, product_r, product_n = tf.split(tf.matmul(h, kernel), 3, axis=1)
    z = tf.sigmoid(input_z + product_z)
    r = tf.sigmoid(input_r + product_r)
    n = tf.tanh(input_n + r * product_n)
    h = n + z * (h - n)
    return h, product_n, tf.concat([z, r, n], axis=1)


@tf_internals.custom_gradient
def _run(inputs: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, cell.Gradient]:
    h, product_n, gates = cell.run_forward(_step, inputs, kernel, num_states=1, num_results=3)

    def gradient(d_outputs: tf.Tensor) -> TensorTuple:
        z, r, n = tf.split(gates, 3, axis=2)
        h_previous = cell.previous(h)
        # The derivatives of a step's output by each gate's input need no loop over time.
        h_by_n = cell.through_tanh(n, 1 - z)
        h_by_z = cell.through_sigmoid(z, h_previous - n)
        h_by_r = cell.through_sigmoid(r, h_by_n * product_n)
        h_by_products = tf.concat([h_by_z, h_by_r, h_by_n * r], axis=2)
        transposed = tf.transpose(kernel)

        def step_back(later: TensorTuple, now: TensorTuple) -> tuple[TensorTuple, TensorTuple]:
            d_later_product, d_h_kept = later
            h_by_product, d_output, z = now
            d_h = d_output + d_h_kept + tf.matmul(d_later_product, transposed)
            d_product = tf.concat([d_h, d_h, d_h], axis=1) * h_by_product
            return (d_product, d_h * z), (d_product, d_h)

        after_the_end = (tf.zeros_like(gates[0]), tf.zeros_like(h[0]))
        sequences = (h_by_products, d_outputs, z)
        d_products, d_h, _ = cell.scan(step_back, sequences, after_the_end, reverse=True)
        # The inputs have the products' gradient, except that the reset gate does not scale them.
        units = kernel.shape[0]
        d_inputs = tf.concat([d_products[:, :, : 2 * units], d_h * h_by_n], axis=2)
        return d_inputs, cell.kernel_gradient(h_previous, d_products, kernel)

    return h, gradient


CELL = cell.Cell(
    name="gru", keras_layer="GRU", gate_biases=(0.0, 0.0, 0.0), num_states=1, step=_step, run=_run
)
