"""The baseline without communication: each client trains, and is scored on, a model of its own."""

import tensorflow as tf

from fedsim.algorithms import vectors
from fedsim.algorithms.fedavg import FedAvg, Update
from fedsim.algorithms.local_training import Client
from fedsim.algorithms.vectors import Weights


class LocalOnly(FedAvg):
    """The server keeps the initial model, and a client's `memory` is its distance from that."""

    communicates = False
    has_global_model = False

    def memory_like(self, weights: Weights, statistics: Weights) -> Weights:
        return weights + statistics

    def model_for(self, client: Client) -> Weights:
        return vectors.plus(client.weights + client.statistics, client.memory)

    def client_update(self, client: Client) -> Update:
        trained = client.with_model(self.model_for(client)).train()
        initial_model = client.weights + client.statistics
        memory = vectors.minus(trained.weights + trained.statistics, initial_model)
        no_change = [tf.zeros_like(weight) for weight in client.weights]
        return Update(no_change, trained._replace(statistics=client.statistics), memory=memory)
