"""What the server sends to clients, and the older versions of it that slow clients train from."""

from typing import Any, NamedTuple, Self

import tensorflow as tf
from tensorflow_federated import learning

from fedsim.algorithms import schedules, vectors
from fedsim.base.model import Model


class Broadcast(NamedTuple):
    """What the server sends to every client."""

    weights: learning.models.ModelWeights
    shared: Any
    rates: schedules.Rates
    key: tf.Tensor  # For the round's random draws.
    clip: tf.Tensor
    kl_weight: tf.Tensor

    def as_version(self, model: Model) -> tf.Tensor:
        """Returns all that a client trains from, and that changes, as one flat vector."""
        tensors = tf.nest.flatten(self._changing(model))
        if any(tensor.dtype != tf.float32 for tensor in tensors):
            raise TypeError("in asynchronous rounds, `shared` must hold tensors of float32")
        return vectors.join(tensors)

    def at_version(self, model: Model, version: tf.Tensor) -> Self:
        """Returns the message as it was when `as_version` gave this vector."""
        like = self._changing(model)
        pieces = vectors.split(version, tf.nest.flatten(like))
        trainable, statistics, shared, rates, kl_weight = tf.nest.pack_sequence_as(like, pieces)
        non_trainable = model.with_statistics(list(self.weights.non_trainable), statistics)
        weights = learning.models.ModelWeights(trainable, non_trainable)
        return self._replace(weights=weights, shared=shared, rates=rates, kl_weight=kl_weight)

    def _changing(self, model: Model) -> tuple[Any, ...]:
        trainable = list(self.weights.trainable)
        statistics = model.statistics_in(self.weights.non_trainable)
        return trainable, statistics, self.shared, self.rates, self.kl_weight
