"""FedBuff (Nguyen et al., 2022): the server steps along the mean of a buffer of stale changes."""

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
