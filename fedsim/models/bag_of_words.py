"""A text classifier in the manner of fastText (Joulin et al., 2017).

It adds up the embeddings of a text's tokens, scales the sum to a length of 1, and applies a dense
layer. The scaling lets one learning rate suit texts of any length.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import tensorflow as tf

from fedsim.base.model import Place, WeightNames
from fedsim.base.task import Task
from fedsim.models import initializers, layers
from fedsim.models.config import ModelConfig
from fedsim.models.features import NO_TAP, Tap, TappedModel
from fedsim.models.layers import KernelAndBias, Tensors

if TYPE_CHECKING:
    import tf_keras

# A rare word keeps its first embedding as noise, so that starts smaller than in Keras.
_INITIAL_SCALE = 0.2


class BagOfWords(TappedModel):
    """The model `bag_of_words`. Padding, which is token 0, adds nothing."""

    def __init__(self, task: Task, config: ModelConfig):
        self._task = task
        self._embedding_size = config.embedding_size

    def initial_weights(self, seed: int) -> Tensors:
        task = self._task
        shape = [task.vocabulary_size, self._embedding_size]
        embeddings = initializers.kernel(shape, seed, 0, initializers.random_uniform)
        kernel = initializers.kernel([self._embedding_size, task.num_outputs], seed, 1)
        return [_INITIAL_SCALE * embeddings, kernel, tf.zeros(task.num_outputs)]

    def weight_names(self) -> WeightNames:
        names = ["embedding/embeddings", *layers.kernel_and_bias_names(["dense_1"])]
        return WeightNames(names, non_trainable=[])

    def predict(
        self, weights: Tensors, x: tf.Tensor, place: Place | None, tap: Tap = NO_TAP
    ) -> tf.Tensor:
        embeddings, kernel, bias = weights
        is_token = tf.cast(x > 0, tf.float32)
        total = tf.reduce_sum(tf.gather(embeddings, x) * is_token[:, :, None], axis=1)
        direction = tf.math.l2_normalize(total, axis=1)
        tap.show("dense_1", direction)
        return layers.dense(direction, KernelAndBias(kernel, bias))

    def to_keras(
        self, weights: list[np.ndarray], non_trainable: list[np.ndarray]
    ) -> tf_keras.Model:
        from tf_keras.layers import (
            Dense,
            Embedding,
            GlobalAveragePooling1D,
            Rescaling,
            UnitNormalization,
        )

        task = self._task
        [length] = task.input_shape
        keras_layers = [
            Embedding(task.vocabulary_size, self._embedding_size, name="embedding"),
            GlobalAveragePooling1D(),
            Rescaling(length),
            UnitNormalization(),
            Dense(task.num_outputs, name="dense_1"),
        ]
        # Keras's own mask would give NaN for an empty text, so the padding's embedding is zero.
        embeddings = np.array(weights[0])
        embeddings[0] = 0
        return layers.keras_sequential([length], "int32", keras_layers, [embeddings, *weights[1:]])
