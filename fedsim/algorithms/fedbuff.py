"""FedBuff (Nguyen et al., 2022), and FedAsync (Xie, Koyejo and Gupta, 2019).

FedBuff's server steps along the mean of a buffer of stale changes. FedAsync's mixes in each
client's model as it arrives.
"""

import tensorflow as tf

from fedsim.algorithms import vectors
from fedsim.algorithms.fedavg import FedAvg
from fedsim.algorithms.vectors import Weights


class FedBuff(FedAvg):
    """FedAvg with asynchronous rounds, in which a staler change counts for less."""

    is_asynchronous = True

    def on_arrival(self, change: Weights, staleness: tf.Tensor, moved: Weights) -> Weights:
        return vectors.times(self.discount(staleness), change)

    def discount(self, staleness: tf.Tensor) -> tf.Tensor:
        """Returns one of the three functions of staleness of Xie et al. (2019)."""
        config = self.setup.config
        if config.staleness_weighting == "polynomial":
            return (1 + staleness) ** -config.staleness_exponent
        if config.staleness_weighting == "hinge":
            excess = tf.maximum(staleness - config.staleness_hinge, 0)
            return 1 / (1 + config.staleness_slope * excess)
        return tf.constant(1.0)


class FedAsync(FedBuff):
    """With SGD at rate 1, a share `a` of the server's next model is the client's."""

    def on_arrival(self, change: Weights, staleness: tf.Tensor, moved: Weights) -> Weights:
        a = self.setup.config.fedasync_alpha * self.discount(staleness)
        servers_minus_clients = vectors.plus(moved, change)
        return vectors.times(a, servers_minus_clients)
