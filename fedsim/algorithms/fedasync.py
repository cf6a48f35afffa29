"""FedAsync (Xie, Koyejo and Gupta, 2019): the server mixes in each model as it arrives."""

import tensorflow as tf

from fedsim.algorithms import vectors
from fedsim.algorithms.fedbuff import FedBuff
from fedsim.algorithms.vectors import Weights


class FedAsync(FedBuff):
    """With SGD at rate 1, the server's next model is (1 - a) its own + a the client's."""

    def on_arrival(self, change: Weights, staleness: tf.Tensor, moved: Weights) -> Weights:
        a = self.setup.config.fedasync_alpha * self.discount(staleness)
        servers_minus_clients = vectors.plus(moved, change)
        return vectors.times(a, servers_minus_clients)
