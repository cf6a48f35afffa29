"""Ditto (Li et al., 2021): beside FedAvg, each client trains a model near the global one."""

from fedsim.algorithms import vectors
from fedsim.algorithms.fedavg import FedAvg, Update
from fedsim.algorithms.local_training import Client
from fedsim.algorithms.vectors import Weights


class Ditto(FedAvg):
    """A client's `memory` is its personal model, which starts as the global one."""

    def initial_memory(self, weights: Weights, statistics: Weights) -> Weights:
        return weights + statistics

    def model_for(self, client: Client) -> Weights:
        return client.memory

    def client_update(self, client: Client) -> Update:
        config = self.setup.config

        def pull(weights: Weights) -> Weights:
            return vectors.times(config.ditto_strength, vectors.minus(weights, client.weights))

        personal = client.with_model(client.memory).train(pull, epochs=config.personal_epochs)
        update = super().client_update(client)
        return update._replace(memory=personal.weights + personal.statistics)
