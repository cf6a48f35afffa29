"""Federated Averaging (McMahan et al., 2017), with the server optimizers of Reddi et al. (2021).

Each client trains from the global weights. The server takes the mean of their changes, weighted
by examples, as a gradient; with SGD at rate 1 that is the weighted mean of the clients' weights.
`round.py` calls the methods here, and takes that mean.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from fedsim.algorithms import vectors
from fedsim.algorithms.local_training import Client, Trained
from fedsim.algorithms.setup import Setup
from fedsim.algorithms.vectors import Weights


class Update(NamedTuple):
    """What comes of one client's round."""

    change: Weights  # The initial weights minus the trained ones.
    trained: Trained  # What `client.train` returned.
    extra: Any = ()  # Any nest of float32 tensors, of which the server gets the weighted mean.
    memory: Weights | None = None  # What a client with state keeps for its next round.


class FedAvg:
    """Other algorithms override some of these methods, each of which builds a part of a graph."""

    # Whether weights and updates cross a network, and so count in the columns `bytes/*`.
    communicates = True
    # Whether the server's weights are a model to score and publish. If not, see `model_for`.
    has_global_model = True
    # Whether a round has one client in place of a cohort, with examples drawn from all clients.
    pools_examples = False
    # Whether clients are sent `shared`. If not, it is the server's alone.
    sends_shared = True
    # Whether the server updates its model while other clients are still training from older ones.
    is_asynchronous = False

    def __init__(self, setup: Setup):
        self.setup = setup

    def client_update(self, client: Client) -> Update:
        """Trains one client, and returns what it sends to the server."""
        trained = client.train()
        return Update(vectors.minus(client.weights, trained.weights), trained)

    def on_arrival(self, change: Weights, staleness: tf.Tensor, moved: Weights) -> Weights:
        """Returns what a client's change counts as in the mean, if rounds are asynchronous.

        Since the client's download, the server has made `staleness` updates, a float32, which
        have added `moved` to its weights. The change has been compressed and clipped.
        """
        return change

    def server_update(
        self, change: Weights, extra: Any, shared: Any, weight: tf.Tensor
    ) -> tuple[Weights, Any]:
        """Returns the server optimizer's gradient, and the next `shared`.

        `change` and `extra` are means over the cohort, whose clients' weights add up to `weight`.
        """
        return change, shared

    def initial_shared(self, weights: Weights) -> Any:
        """Returns what the server holds and broadcasts beside the weights: any nest of tensors."""
        return ()

    def memory_like(self, weights: Weights, statistics: Weights) -> Weights:
        """Returns tensors of the shapes that each client keeps, which start as zeros."""
        return []

    def initial_memory(self, weights: Weights, statistics: Weights) -> Weights:
        """Returns what a client starts from, given the model that it gets in its first round.

        Override this in place of `memory_like`, if zeros will not do.
        """
        return [tf.zeros(part.shape) for part in self.memory_like(weights, statistics)]

    def choose_private_layers(self) -> Sequence[str]:
        """Returns the names of the layers that each client keeps for itself, and never sends."""
        return self.setup.config.private_layers

    def model_for(self, client: Client) -> Weights:
        """Returns a client's personal model, which is scored as `personalized/*`.

        The client's own statistics, such as batch norm's, may follow the weights in the list.
        """
        return client.weights
