"""SCAFFOLD (Karimireddy et al., 2020), with option II: control variates correct client drift."""

import tensorflow as tf

from fedsim.algorithms import vectors
from fedsim.algorithms.fedavg import FedAvg, Update
from fedsim.algorithms.local_training import Client
from fedsim.algorithms.vectors import Weights


class Scaffold(FedAvg):
    """The server's control variate is `shared`, and a client's own is its `memory`."""

    def initial_shared(self, weights: Weights) -> Weights:
        return [tf.zeros_like(weight) for weight in weights]

    def memory_like(self, weights: Weights, statistics: Weights) -> Weights:
        return weights

    def client_update(self, client: Client) -> Update:
        correction = vectors.minus(client.shared, client.memory)
        trained = client.train(lambda _: correction)
        change = vectors.minus(client.weights, trained.weights)
        total_rate = tf.cast(trained.steps, tf.float32) * client.learning_rate
        mean_gradient = vectors.times(tf.math.reciprocal_no_nan(total_rate), change)
        variate_change = vectors.minus(mean_gradient, client.shared)
        variate = vectors.plus(client.memory, variate_change)
        return Update(change, trained, extra=variate_change, memory=variate)

    def server_update(
        self, change: Weights, extra: Weights, shared: Weights, weight: tf.Tensor
    ) -> tuple[Weights, Weights]:
        setup = self.setup
        weight_of_all = setup.num_examples if setup.config.weighs_examples else setup.num_clients
        return change, vectors.plus(shared, vectors.times(weight / weight_of_all, extra))
