"""APFL (Deng et al., 2020): a personal model is a learnt mixture of own and global weights."""

from typing import NamedTuple

import tensorflow as tf

from fedsim.algorithms import vectors
from fedsim.algorithms.fedavg import FedAvg, Update
from fedsim.algorithms.gradients import BatchResult
from fedsim.algorithms.local_training import Client, GradientAt
from fedsim.algorithms.vectors import Weights


class Own(NamedTuple):
    """What a client keeps."""

    alpha: tf.Tensor  # The share of its own weights in the mixture.
    weights: Weights  # The paper's v.
    statistics: Weights  # Those of the mixture.

    @classmethod
    def of(cls, client: Client) -> "Own":
        alpha, *model = client.memory
        own = client.with_model(model)
        return cls(alpha, own.weights, own.statistics)

    def mixed_with(self, weights: Weights) -> Weights:
        gap = vectors.minus(self.weights, weights)
        return vectors.plus(weights, vectors.times(self.alpha, gap)) + self.statistics


class Apfl(FedAvg):
    """On each batch, the copy of the global model, the own weights and alpha step together."""

    def initial_memory(self, weights: Weights, statistics: Weights) -> Weights:
        return [tf.constant(self.setup.config.apfl_alpha), *weights, *statistics]

    def model_for(self, client: Client) -> Weights:
        return Own.of(client).mixed_with(client.weights)

    def client_update(self, client: Client) -> Update:
        rate = client.learning_rate

        def step(weights: Weights, own: Own, gradient_at: GradientAt) -> tuple[BatchResult, Own]:
            mixed = gradient_at(own.mixed_with(weights))
            moved = vectors.minus(own.weights, vectors.times(rate * own.alpha, mixed.gradients))
            alpha = own.alpha
            if self.setup.config.apfl_learns_alpha:
                gradient = vectors.dot(vectors.minus(own.weights, weights), mixed.gradients)
                alpha = tf.clip_by_value(alpha - rate * gradient, 0.0, 1.0)
            return gradient_at(weights), Own(alpha, moved, mixed.statistics)

        trained, own = client.train_by(step, Own.of(client))
        client.report("alpha", own.alpha)
        change = vectors.minus(client.weights, trained.weights)
        return Update(change, trained, memory=[own.alpha, *own.weights, *own.statistics])
