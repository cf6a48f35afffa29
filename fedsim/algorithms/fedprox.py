"""FedProx (Li et al., 2020): clients minimise their loss plus mu/2 |w - global w|^2."""

from fedsim.algorithms import vectors
from fedsim.algorithms.fedavg import FedAvg, Update
from fedsim.algorithms.local_training import Client
from fedsim.algorithms.vectors import Weights


class FedProx(FedAvg):
    """FedAvg, with a proximal term that pulls each client back towards the global weights."""

    def client_update(self, client: Client) -> Update:
        mu = self.setup.config.proximal_strength

        def proximal_gradient(weights: Weights) -> Weights:
            # TFF 0.87's FedProx has this difference the other way round, which pushes clients away.
            return vectors.times(mu, vectors.minus(weights, client.weights))

        trained = client.train(proximal_gradient)
        return Update(vectors.minus(client.weights, trained.weights), trained)
