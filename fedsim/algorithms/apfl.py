"""APFL (Deng et al., 2020): a personal model is a learnt mixture of own and shared weights.

As in the authors' code, a client is scored with the mixture of its last step, which has its trained
copy of the global model. Alpha is learnt for that copy, and may fall to nearly 0. A mixture with
the server's next model would then be no more personal than that model.
"""

from typing import NamedTuple

import tensorflow as tf

from fedsim.algorithms import vectors
from fedsim.algorithms.fedavg import FedAvg, Update
from fedsim.algorithms.gradients import BatchResult
from fedsim.algorithms.local_training import Client, GradientAt
from fedsim.algorithms.vectors import Weights


class Own(NamedTuple):
    """What a client trains beside its copy of the global model."""

    alpha: tf.Tensor  # The share of its own weights in the mixture.
    weights: Weights  # The paper's v.
    statistics: Weights  # Those of the mixture.

    def mixed_with(self, weights: Weights) -> Weights:
        gap = vectors.minus(self.weights, weights)
        return vectors.plus(weights, vectors.times(self.alpha, gap)) + self.statistics


class Apfl(FedAvg):
    """A client's `memory` is alpha, its own weights, and its last mixture."""

    def initial_memory(self, weights: Weights, statistics: Weights) -> Weights:
        return [tf.constant(self.setup.config.apfl_alpha), *weights, *weights, *statistics]

    def model_for(self, client: Client) -> Weights:
        return client.memory[1 + len(client.weights) :]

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

        alpha, *own_weights = client.memory[: 1 + len(client.weights)]
        statistics = client.with_model(self.model_for(client)).statistics
        trained, own = client.train_by(step, Own(alpha, own_weights, statistics))
        client.report("alpha", own.alpha)
        memory = [own.alpha, *own.weights, *own.mixed_with(trained.weights)]
        return Update(vectors.minus(client.weights, trained.weights), trained, memory=memory)
