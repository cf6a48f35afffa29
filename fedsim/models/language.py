"""The next-token model of Reddi et al. (2021): an embedding, recurrent layers and a dense layer."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from fedsim.base.model import Model, Place
from fedsim.base.task import Task
from fedsim.models import layers
from fedsim.models.config import ModelConfig
from fedsim.models.recurrent import gru, lstm, rnn
from fedsim.models.recurrent.stack import Stack, Tensors

# From a token for each row and the states: the next token's logits, and the next states.
Stepper = Callable[[tf.Tensor, Tensors], tuple[tf.Tensor, Tensors]]

_CELLS = {"gru": gru.CELL, "rnn": rnn.CELL}


class LanguageModel(Model):
    def __init__(self, task: Task, config: ModelConfig):
        self._embedding = task.num_outputs, config.embedding_size
        cell = _CELLS.get(str(config.model), lstm.CELL)
        self.stack = Stack(cell, config.rnn_size, config.num_layers)

    def initial_weights(self, seed: int) -> Tensors:
        tokens, width = self._embedding
        weights = [layers.kernel(self._embedding, seed, 0, "RandomUniform")]
        weights += self.stack.initial_weights(width, seed, len(weights))
        head = layers.kernel([self.stack.units, tokens], seed, len(weights))
        return [*weights, head, tf.zeros(tokens)]

    def predict(
        self, weights: Tensors, x: tf.Tensor, place: Place | None, start: Sequence[tf.Tensor] = ()
    ) -> tf.Tensor:
        rows, length = tf.shape(x)[0], x.shape[1]
        h = self.stack.read(weights[1:-2], weights[0], x, start)
        logits = tf.reshape(layers.dense(h, *weights[-2:]), [length, rows, self._embedding[0]])
        return tf.transpose(logits, [1, 0, 2])

    def stepper(self, weights: Tensors) -> Stepper:
        recur = self.stack.stepper(weights[1:-2])

        def step(tokens: tf.Tensor, states: Tensors) -> tuple[tf.Tensor, Tensors]:
            h, states = recur(tf.gather(weights[0], tokens), states)
            return tf.matmul(h, weights[-2]) + weights[-1], states

        return step

    def to_keras(self, weights: list[np.ndarray], non_trainable: list[np.ndarray]) -> Any:
        from tf_keras import layers as keras

        name = self.stack.cell.keras_layer
        weights = list(weights)
        if name == "GRU":  # Keras's has a second bias, in the recurrent product.
            weights[3:-2:3] = [np.stack([bias, np.zeros_like(bias)]) for bias in weights[3:-2:3]]
        recurrent = (
            getattr(keras, name)(self.stack.units, return_sequences=True)
            for _ in range(self.stack.depth)
        )
        parts = [keras.Embedding(*self._embedding), *recurrent, keras.Dense(self._embedding[0])]
        return layers.sequential((None,), "int32", parts, weights)
