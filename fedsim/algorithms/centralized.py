"""The baseline without federation: one learner, on examples drawn from the pool of all clients."""

import tensorflow as tf

from fedsim.algorithms import vectors
from fedsim.algorithms.fedavg import FedAvg, Update
from fedsim.algorithms.local_training import Client
from fedsim.algorithms.optimizers import OptimizerState
from fedsim.algorithms.vectors import Weights


class Centralized(FedAvg):
    """A round has one client, whose optimizer's state goes on from round to round as `shared`."""

    communicates = False
    pools_examples = True

    def initial_shared(self, weights: Weights) -> OptimizerState:
        return self.setup.initial_optimizer_state(weights)

    def client_update(self, client: Client) -> Update:
        trained = client.train(optimizer_state=client.shared)
        change = vectors.minus(client.weights, trained.weights)
        return Update(change, trained, extra=trained.optimizer)

    def server_update(
        self, change: Weights, extra: OptimizerState, shared: OptimizerState, weight: tf.Tensor
    ) -> tuple[Weights, OptimizerState]:
        return change, extra
