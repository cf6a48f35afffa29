"""FedDyn (Acar et al., 2021): a changing regulariser makes the clients' optima agree."""

from typing import Any

import tensorflow as tf

from fedsim.algorithms import vectors
from fedsim.algorithms.fedavg import FedAvg, Update
from fedsim.algorithms.local_training import Client
from fedsim.algorithms.vectors import Weights


class FedDyn(FedAvg):
    """A client's `memory` is its last gradient, and the server's `shared` is h over alpha."""

    sends_shared = False

    def initial_shared(self, weights: Weights) -> Weights:
        return [tf.zeros_like(weight) for weight in weights]

    def memory_like(self, weights: Weights, statistics: Weights) -> Weights:
        return weights

    def client_update(self, client: Client) -> Update:
        alpha = self.setup.config.feddyn_strength

        def regulariser_gradient(weights: Weights) -> Weights:
            pull = vectors.times(alpha, vectors.minus(weights, client.weights))
            return vectors.minus(pull, client.memory)

        trained = client.train(regulariser_gradient)
        change = vectors.minus(client.weights, trained.weights)
        gradient = vectors.plus(client.memory, vectors.times(alpha, change))
        return Update(change, trained, memory=gradient)

    def server_update(
        self, change: Weights, extra: Any, shared: Weights, weight: tf.Tensor
    ) -> tuple[Weights, Weights]:
        shared = vectors.plus(shared, vectors.times(weight / self.setup.num_clients, change))
        return vectors.plus(change, shared), shared
