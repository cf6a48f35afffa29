"""All that a client keeps between rounds, as the one flat vector that is stored for it.

The vector holds, in this order, whichever of these the run has:

1. the algorithm's `memory`;
2. the weights of the private layers, and then their statistics;
3. what compression has left unsent, with error feedback;
4. a 1 once the client has trained, if any of the above starts from the model and not from zeros.
"""

import dataclasses
from typing import NamedTuple, Self

import tensorflow as tf

from fedsim.algorithms import layers, vectors
from fedsim.algorithms.fedavg import FedAvg, Update
from fedsim.algorithms.local_training import Client
from fedsim.algorithms.vectors import Weights
from fedsim.base.errors import InputError


class PrivateLayers(NamedTuple):
    """The layers that never leave a client, and their places among the weights and statistics."""

    names: list[str]
    weights: layers.Selection
    statistics: layers.Selection

    @classmethod
    def of(cls, algorithm: FedAvg) -> Self:
        setup = algorithm.setup
        statistics = layers.statistic_names(setup.model)
        chosen = algorithm.choose_private_layers()
        source = "--private_layers" if setup.config.private_layers else "choose_private_layers()"
        names = layers.checked(chosen, setup.weight_names + statistics, source)
        weights = layers.Selection.of(names, setup.weight_names)
        if names and all(weights.is_chosen):
            raise InputError(
                f"With {', '.join(names)} private, no layer is left to share. Use a --model with "
                "more layers, fewer --private_layers, or --algorithm=local_only."
            )
        return cls(names, weights, layers.Selection.of(names, statistics))


class _Parts(NamedTuple):
    """The vector, cut up. Each part is a list of tensors, which may be empty."""

    memory: Weights
    weights: Weights
    statistics: Weights
    residual: Weights
    has_trained: Weights


class ClientMemory:
    """Reads and writes the vector, which is zeros until the client first trains."""

    def __init__(self, algorithm: FedAvg):
        self._algorithm = algorithm
        self.private = PrivateLayers.of(algorithm)
        self._starts_from_model = type(algorithm).initial_memory is not FedAvg.initial_memory
        self._shapes = self._find_shapes()
        self.size = vectors.size(tf.nest.flatten(self._shapes))

    def restore(self, client: Client, vector: tf.Tensor) -> Client:
        """Returns the client with its own private layers and its memory."""
        kept = self._split(vector)

        def or_else(stored: Weights, initial: Weights) -> Weights:
            pairs = zip(stored, initial, strict=True)
            return [tf.where(kept.has_trained[0] > 0, own, first) for own, first in pairs]

        def with_own(places: layers.Selection, sent: Weights, stored: Weights) -> Weights:
            return places.replace(sent, or_else(stored, places.chosen(sent)))

        weights = with_own(self.private.weights, client.weights, kept.weights)
        statistics = with_own(self.private.statistics, client.statistics, kept.statistics)
        memory = kept.memory
        if self._starts_from_model:
            memory = or_else(memory, self._algorithm.initial_memory(weights, statistics))
        return dataclasses.replace(client, weights=weights, statistics=statistics, memory=memory)

    def residual(self, vector: tf.Tensor) -> Weights:
        """Returns what compression has kept from the server so far."""
        return self._split(vector).residual

    def private_part(self, update: Update) -> Weights:
        """Returns the trained weights and statistics of the private layers."""
        weights = self.private.weights.chosen(update.trained.weights)
        return weights + self.private.statistics.chosen(update.trained.statistics)

    def after(
        self,
        vector: tf.Tensor,
        client: Client,
        update: Update,
        residual: Weights,
        is_counted: tf.Tensor,
    ) -> tf.Tensor:
        """Returns the next vector. A client whose update is not counted keeps the one it had."""
        memory = client.memory if update.memory is None else list(update.memory)
        if vectors.size(memory) != vectors.size(client.memory):
            raise TypeError("an update's `memory` must have the shapes of `client.memory`")
        has_trained = [tf.ones(part.shape) for part in self._shapes.has_trained]
        parts = memory + self.private_part(update) + residual + has_trained
        return tf.where(is_counted, vectors.join(parts), vector)

    def _split(self, vector: tf.Tensor) -> _Parts:
        tensors = vectors.split(vector, tf.nest.flatten(self._shapes))
        return tf.nest.pack_sequence_as(self._shapes, tensors)

    def _find_shapes(self) -> _Parts:
        setup = self._algorithm.setup
        with tf.Graph().as_default():  # Only shapes are wanted, so nothing is computed.
            weights, non_trainable = map(list, setup.initial_weights())
            statistics = setup.model.statistics_in(non_trainable)
            sent = self.private.weights.inverse().chosen(weights)
            needs_flag = self._starts_from_model or self.private.names
            parts = _Parts(
                memory=list(self._algorithm.initial_memory(weights, statistics)),
                weights=self.private.weights.chosen(weights),
                statistics=self.private.statistics.chosen(statistics),
                residual=sent if setup.config.error_feedback else [],
                has_trained=[tf.zeros([])] if needs_flag else [],
            )
            if any(part.dtype != tf.float32 for part in parts.memory):
                raise TypeError("initial_memory() must return tensors of float32")
            return tf.nest.map_structure(lambda part: tf.TensorSpec(part.shape), parts)
