"""Computes a plain LSTM layer of Keras 3 by fedsim's own loop over time, as Keras would by cuDNN.

Keras's loop multiplies a few rows by the input kernel at each time, and adds to both kernels'
gradients at each time. fedsim's does those three as one large product each.
"""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator

import keras
import tensorflow as tf

from fedsim.models.keras import layer_calls
from fedsim.models.recurrent import lstm


@contextlib.contextmanager
def substituted(layers: Iterable[keras.Layer]) -> Iterator[None]:
    """Within this, each plain LSTM among the layers uses fedsim's loop where it can."""
    with contextlib.ExitStack() as stack:
        for layer in filter(_is_plain, layers):
            if "call" not in vars(layer):  # It is there while the layer's inputs are recorded.
                call = functools.partial(_call, layer, layer.call)
                stack.enter_context(layer_calls.replaced(layer, call))
        yield


def _is_plain(layer: keras.Layer) -> bool:
    return (
        type(layer) is keras.layers.LSTM
        and layer.activation is keras.activations.tanh
        and layer.recurrent_activation is keras.activations.sigmoid
        and layer.compute_dtype == "float32"
        and not (layer.dropout or layer.recurrent_dropout)
        and not (layer.stateful or layer.return_state)
    )


def _call(
    layer: keras.layers.LSTM,
    keras_call: Callable[..., tf.Tensor],
    sequences: tf.Tensor,
    initial_state: object = None,
    mask: object = None,
    training: bool = False,
) -> tf.Tensor:
    _, length, width = sequences.shape
    if initial_state is not None or mask is not None or not length:
        return keras_call(sequences, initial_state=initial_state, mask=mask, training=training)
    cell = layer.cell
    by_time = tf.transpose(sequences, [1, 0, 2])
    if layer.go_backwards:
        by_time = by_time[::-1]
    inputs = tf.matmul(tf.reshape(by_time, [-1, width]), cell.kernel.value)
    if layer.use_bias:
        inputs = tf.nn.bias_add(inputs, cell.bias.value)
    inputs = tf.reshape(inputs, [length, tf.shape(sequences)[0], 4 * layer.units])
    outputs = lstm.CELL.run(inputs, tf.convert_to_tensor(cell.recurrent_kernel.value))
    outputs.set_shape([length, None, layer.units])
    return tf.transpose(outputs, [1, 0, 2]) if layer.return_sequences else outputs[-1]
