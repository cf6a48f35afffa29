"""pFedMe (Dinh et al., 2020): the global model descends the clients' Moreau envelopes.

On each batch, a personal model minimises the loss plus lambda/2 |personal - w|^2. The client's
copy w of the global model then moves towards it. The paper's beta is `--server_learning_rate`.
"""

from fedsim.algorithms import vectors
from fedsim.algorithms.fedavg import FedAvg, Update
from fedsim.algorithms.gradients import BatchResult
from fedsim.algorithms.local_training import Client, GradientAt
from fedsim.algorithms.vectors import Weights


class PFedMe(FedAvg):
    """A client's `memory` is the personal model of its last batch."""

    def initial_memory(self, weights: Weights, statistics: Weights) -> Weights:
        return weights + statistics

    def model_for(self, client: Client) -> Weights:
        return client.memory

    def client_update(self, client: Client) -> Update:
        config = self.setup.config
        strength = config.pfedme_strength

        def step(
            weights: Weights, personal: Weights, gradient_at: GradientAt
        ) -> tuple[BatchResult, Weights]:
            results = []
            for _ in range(config.pfedme_steps):
                results.append(gradient_at(personal))
                pull = vectors.times(strength, vectors.minus(personal, weights))
                gradient = vectors.plus(results[-1].gradients, pull)
                move = vectors.times(config.pfedme_learning_rate, gradient)
                personal = vectors.minus(personal, move)
            direction = vectors.times(strength, vectors.minus(weights, personal))
            # The first result's metrics are those of a model that has not yet seen the batch.
            return results[0]._replace(gradients=direction), personal

        trained, personal = client.train_by(step, client.weights)
        change = vectors.minus(client.weights, trained.weights)
        return Update(change, trained, memory=personal + trained.statistics)
