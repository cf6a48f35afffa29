"""Recurrent layers on top of each other."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import tensorflow as tf

from fedsim.models import initializers, layers
from fedsim.models.features import NO_TAP, Tap
from fedsim.models.layers import KernelAndBias, Tensors
from fedsim.models.recurrent.cell import Cell

if TYPE_CHECKING:
    import tf_keras


class _Layer(NamedTuple):
    """The weights of one recurrent layer, with Keras's names and in Keras's order."""

    kernel: tf.Tensor
    recurrent_kernel: tf.Tensor
    bias: tf.Tensor


@dataclasses.dataclass(frozen=True)
class Stack:
    """Layers of one cell and one size. Its methods take their weights as one flat list."""

    cell: Cell
    units: int
    num_layers: int

    def initial_weights(self, input_size: int, seed: int, first_index: int) -> Tensors:
        """Draws the weights. `first_index` is the number of the model's weights before these."""
        width = len(self.cell.gate_biases) * self.units
        weights: Tensors = []
        for _ in range(self.num_layers):
            index = first_index + len(weights)
            weights += [
                initializers.kernel([input_size, width], seed, index, initializers.he_normal),
                initializers.kernel([self.units, width], seed, index + 1, initializers.orthogonal),
                tf.repeat(self.cell.gate_biases, self.units),
            ]
            input_size = self.units
        return weights

    def weight_names(self) -> list[str]:
        """Returns names such as "lstm_1/recurrent_kernel", in the order of the weights."""
        return [f"{layer}/{weight}" for layer in self._layer_names() for weight in _Layer._fields]

    def run(
        self,
        weights: Tensors,
        embeddings: tf.Tensor,
        tokens: tf.Tensor,
        initial_outputs: Sequence[tf.Tensor] = (),
        tap: Tap = NO_TAP,
    ) -> tf.Tensor:
        """Returns the last layer's outputs for tokens [rows, time], as [time * rows, units].

        `initial_outputs` gives each layer's output before the first token, in place of zeros. It
        suits a cell that uses that output only in its recurrent product, as the LSTM does.
        """
        rows = tf.shape(tokens)[0]
        length = tokens.shape[1]
        # Time-major and flat, so that all but the recurrence is one large product a layer.
        outputs = tf.gather(embeddings, tf.reshape(tf.transpose(tokens), [-1]))
        for index, layer in enumerate(_by_layer(weights)):
            tap.show_by_time(self._layer_names()[index], outputs, length)
            inputs = layers.dense(outputs, KernelAndBias(layer.kernel, layer.bias))
            inputs = tf.reshape(inputs, [length, rows, layer.bias.shape[0]])
            if initial_outputs:
                first_product = tf.matmul(initial_outputs[index], layer.recurrent_kernel)
                inputs += tf.pad(first_product[None], [[0, length - 1], [0, 0], [0, 0]])
            outputs = self.cell.run(inputs, layer.recurrent_kernel)
            outputs = tf.reshape(outputs, [-1, self.units])
        return outputs

    def zero_states(self, rows: int) -> Tensors:
        """Returns the states before any token: the first layer's, then the second's, and so on."""
        return [tf.zeros([rows, self.units])] * (self.num_layers * self.cell.num_states)

    def step(self, weights: Tensors, x: tf.Tensor, states: Tensors) -> tuple[tf.Tensor, Tensors]:
        """Reads one time's embedded tokens. Returns the last layer's output and the next states."""
        num_states = self.cell.num_states
        next_states: Tensors = []
        for index, layer in enumerate(_by_layer(weights)):
            layer_states = tuple(states[index * num_states : (index + 1) * num_states])
            inputs = tf.matmul(x, layer.kernel) + layer.bias
            results = self.cell.step(layer.recurrent_kernel, layer_states, inputs)
            next_states += results[:num_states]
            x = results[0]
        return x, next_states

    def keras_layers(self) -> list[tf_keras.layers.Layer]:
        """Returns Keras 2 layers that compute the same, once they have `keras_weights`."""
        import tf_keras

        layer_class = getattr(tf_keras.layers, self.cell.keras_layer)
        names = self._layer_names()
        return [layer_class(self.units, return_sequences=True, name=name) for name in names]

    def keras_weights(self, weights: list[np.ndarray]) -> list[np.ndarray]:
        """Returns the weights in the shapes that `keras_layers` take."""
        converted: list[np.ndarray] = []
        for kernel, recurrent_kernel, bias in _by_layer(weights):
            if self.cell.keras_layer == "GRU":  # It has a second bias, in the recurrent product.
                bias = np.stack([bias, np.zeros_like(bias)])
            converted += [kernel, recurrent_kernel, bias]
        return converted

    def _layer_names(self) -> list[str]:
        return [f"{self.cell.name}_{i + 1}" for i in range(self.num_layers)]


def _by_layer(weights: Tensors) -> list[_Layer]:
    count = len(_Layer._fields)
    return [_Layer(*weights[i : i + count]) for i in range(0, len(weights), count)]
