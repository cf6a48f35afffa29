"""MOON (Li et al., 2021): a contrastive loss keeps a client's features near the global model's."""

import tensorflow as tf

from fedsim.algorithms import vectors
from fedsim.algorithms.fedavg import FedAvg, Update
from fedsim.algorithms.gradients import ForwardPass
from fedsim.algorithms.local_training import Client
from fedsim.algorithms.setup import Setup
from fedsim.algorithms.vectors import Weights
from fedsim.base.errors import InputError


class Moon(FedAvg):
    """The features are the last layer's input. A client's `memory` is its last trained model."""

    def __init__(self, setup: Setup):
        super().__init__(setup)
        if len(setup.layer_names) < 2 or setup.task.kind == "text":
            raise InputError(
                "--algorithm=moon compares one vector of learnt features for each example, which "
                "a model of one layer and a language model lack. Use another --model."
            )

    def initial_memory(self, weights: Weights, statistics: Weights) -> Weights:
        return weights + statistics

    def client_update(self, client: Client) -> Update:
        config = self.setup.config

        def contrastive_loss(batch: ForwardPass) -> tf.Tensor:
            features = _unit_length(batch.features)
            of_global = _unit_length(batch.under(client.weights + client.statistics).features)
            of_previous = _unit_length(batch.under(client.memory).features)
            # This is -log softmax of the two cosines, at the global model's.
            gap = tf.reduce_sum(features * (of_previous - of_global), -1)
            return config.moon_strength * tf.nn.softplus(gap / config.moon_temperature)

        trained = client.train(extra_loss=contrastive_loss, features=self.setup.layer_names[-1])
        change = vectors.minus(client.weights, trained.weights)
        return Update(change, trained, memory=trained.weights + trained.statistics)


def _unit_length(features: tf.Tensor) -> tf.Tensor:
    return tf.math.l2_normalize(features, -1)
