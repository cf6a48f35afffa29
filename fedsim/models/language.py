"""The next-token model of Reddi et al. (2021): an embedding, recurrent layers and a dense layer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import tensorflow as tf

from fedsim.base.model import Place, WeightNames
from fedsim.base.task import Task
from fedsim.models import initializers, layers
from fedsim.models.config import ModelConfig
from fedsim.models.features import NO_TAP, Tap, TappedModel
from fedsim.models.layers import KernelAndBias, Tensors
from fedsim.models.recurrent import gru, lstm, rnn
from fedsim.models.recurrent.stack import Stack

if TYPE_CHECKING:
    import tf_keras

_CELLS = {cell.name: cell for cell in (lstm.CELL, gru.CELL, rnn.CELL)}


class _Parts(NamedTuple):
    """The model's flat list of weights, taken apart."""

    embeddings: tf.Tensor
    recurrent: Tensors
    output_layer: KernelAndBias

    @classmethod
    def of(cls, weights: Tensors) -> _Parts:
        embeddings, *recurrent, kernel, bias = weights
        return cls(embeddings, recurrent, KernelAndBias(kernel, bias))


class LanguageModel(TappedModel):
    """The models `lstm`, `gru` and `rnn`, which differ only in their cell."""

    def __init__(self, task: Task, config: ModelConfig):
        self._vocabulary_size = task.num_outputs
        self._embedding_size = config.embedding_size
        # The default model and the VAE's decoder name no cell, and are LSTMs.
        cell = _CELLS.get(str(config.model), lstm.CELL)
        self.stack = Stack(cell, config.rnn_size, config.num_layers)

    def initial_weights(self, seed: int) -> Tensors:
        embeddings_shape = [self._vocabulary_size, self._embedding_size]
        weights = [initializers.kernel(embeddings_shape, seed, 0, initializers.random_uniform)]
        weights += self.stack.initial_weights(self._embedding_size, seed, len(weights))
        kernel = initializers.kernel([self.stack.units, self._vocabulary_size], seed, len(weights))
        return [*weights, kernel, tf.zeros(self._vocabulary_size)]

    def weight_names(self) -> WeightNames:
        names = ["embedding/embeddings", *self.stack.weight_names()]
        names += layers.kernel_and_bias_names(["dense_1"])
        return WeightNames(names, non_trainable=[])

    def predict(
        self,
        weights: Tensors,
        x: tf.Tensor,
        place: Place | None,
        tap: Tap = NO_TAP,
        initial_outputs: Sequence[tf.Tensor] = (),
    ) -> tf.Tensor:
        """Returns logits as [rows, time, vocabulary]. See `Stack.run` for `initial_outputs`."""
        parts = _Parts.of(weights)
        rows = tf.shape(x)[0]
        length = x.shape[1]
        outputs = self.stack.run(parts.recurrent, parts.embeddings, x, initial_outputs, tap)
        tap.show_by_time("dense_1", outputs, length)
        logits = layers.dense(outputs, parts.output_layer)
        logits = tf.reshape(logits, [length, rows, self._vocabulary_size])
        return tf.transpose(logits, [1, 0, 2])

    def empty_states(self, rows: int) -> Tensors:
        """Returns the states before the first token."""
        return self.stack.zero_states(rows)

    def step(
        self, weights: Tensors, tokens: tf.Tensor, states: Tensors
    ) -> tuple[tf.Tensor, Tensors]:
        """Reads one token for each row. Returns the next token's logits, and the next states."""
        parts = _Parts.of(weights)
        inputs = tf.gather(parts.embeddings, tokens)
        outputs, states = self.stack.step(parts.recurrent, inputs, states)
        logits = tf.matmul(outputs, parts.output_layer.kernel) + parts.output_layer.bias
        return logits, states

    def to_keras(
        self, weights: list[np.ndarray], non_trainable: list[np.ndarray]
    ) -> tf_keras.Model:
        from tf_keras.layers import Dense, Embedding

        parts = _Parts.of(weights)
        keras_layers = [
            Embedding(self._vocabulary_size, self._embedding_size, name="embedding"),
            *self.stack.keras_layers(),
            Dense(self._vocabulary_size, name="dense_1"),
        ]
        recurrent = self.stack.keras_weights(parts.recurrent)
        keras_weights = [parts.embeddings, *recurrent, *parts.output_layer]
        return layers.keras_sequential([None], "int32", keras_layers, keras_weights)
