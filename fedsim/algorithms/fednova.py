"""FedNova (Wang et al., 2020): changes are averaged per unit of local work, then scaled back."""

from typing import Any

import tensorflow as tf

from fedsim.algorithms import vectors
from fedsim.algorithms.fedavg import FedAvg, Update
from fedsim.algorithms.local_training import Client
from fedsim.algorithms.vectors import Weights


class FedNova(FedAvg):
    """Each client sends its amount of work as `extra`. With plain SGD, that is its steps."""

    def client_update(self, client: Client) -> Update:
        config = self.setup.config
        trained = client.train()
        steps = tf.cast(trained.steps, tf.float32)
        rho = config.client_momentum if config.client_optimizer == "momentum" else 0.0
        work = (steps - rho * (1 - rho**steps) / (1 - rho)) / (1 - rho)  # The paper's |a|.
        change = vectors.minus(client.weights, trained.weights)
        normalised_change = vectors.times(tf.math.reciprocal_no_nan(work), change)
        return Update(normalised_change, trained, extra=work)

    def server_update(
        self, change: Weights, extra: tf.Tensor, shared: Any, weight: tf.Tensor
    ) -> tuple[Weights, Any]:
        mean_work = extra
        return vectors.times(mean_work, change), shared
