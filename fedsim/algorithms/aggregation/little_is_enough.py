"""The attack of "A Little Is Enough" (Baruch et al., 2019), which hides among honest updates."""

import tensorflow as tf

from fedsim.algorithms.aggregation.attack import Attack
from fedsim.algorithms.setup import Setup


class LittleIsEnough(Attack):
    """Each weight that the attackers send lies `z` standard deviations above the honest mean.

    By default `z` is the largest with which they can still expect to win a median.
    """

    def __init__(self, setup: Setup, z: float | None = None):
        super().__init__(setup)
        self.z = z

    def collude(self, honest: tf.Tensor, num_attackers: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
        z = _largest_z(tf.shape(honest)[0], num_attackers) if self.z is None else self.z
        # A change is the initial weights minus the trained ones, so a higher weight is less.
        return tf.reduce_mean(honest, 0) - z * tf.math.reduce_std(honest, 0)


def _largest_z(num_honest: tf.Tensor, num_attackers: tf.Tensor) -> tf.Tensor:
    """The attackers are a majority together with their supporters, who lie further out."""
    majority = (num_honest + num_attackers) // 2 + 1
    num_supporters = tf.maximum(majority - num_attackers, 1)  # With none, z would be infinite.
    share_within = 1 - tf.cast(num_supporters, tf.float32) / tf.cast(num_honest, tf.float32)
    return tf.math.ndtri(tf.maximum(share_within, 0.5))  # Too few attackers get a z of 0.
