"""Krum and multi-Krum (Blanchard et al., 2017): the updates closest to their neighbours."""

import tensorflow as tf

from fedsim.algorithms.aggregation.aggregator import Aggregator
from fedsim.algorithms.setup import Setup
from fedsim.base.errors import InputError


class Krum(Aggregator):
    """Of n updates with f attackers, it picks the closest to its n - f - 2 nearest others."""

    def combine(self, updates: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
        return updates[tf.argmin(self.scores(updates))]

    def scores(self, updates: tf.Tensor) -> tf.Tensor:
        """Returns each update's sum of squared distances to its nearest others."""
        exact = tf.cast(updates, tf.float64)  # Distances are small differences of large products.
        products = tf.matmul(exact, exact, transpose_b=True)
        products = (products + tf.transpose(products)) / 2
        squares = tf.linalg.diag_part(products)
        distances = tf.sort(squares[:, None] + squares - 2 * products)
        num_neighbours = tf.maximum(tf.shape(updates)[0] - self.num_attackers(updates) - 2, 1)
        # The first distance in each row is that of an update to itself.
        return tf.reduce_sum(distances[:, 1 : 1 + num_neighbours], 1)

    def bytes_needed(self, num_clients: int, num_weights: int) -> int:
        distances = 8 * num_clients**2
        return super().bytes_needed(num_clients, num_weights) + distances


class MultiKrum(Krum):
    """The mean of the `num_selected` updates with Krum's best scores, by default n - f."""

    def __init__(self, setup: Setup, num_selected: int | None = None):
        super().__init__(setup)
        if num_selected is not None and not 1 <= num_selected <= setup.clients_per_round:
            raise InputError(
                f"--aggregator_arg=num_selected must be from 1 to {setup.clients_per_round}, the "
                f"clients of a round, not {num_selected}."
            )
        self.num_selected = num_selected

    def combine(self, updates: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
        num_selected = self.num_selected or tf.shape(updates)[0] - self.num_attackers(updates)
        best = tf.argsort(self.scores(updates))[:num_selected]
        return tf.reduce_mean(tf.gather(updates, best), 0)
