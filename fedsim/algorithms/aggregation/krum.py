"""Krum (Blanchard et al., 2017): the one update that lies closest to its neighbours."""

import tensorflow as tf

from fedsim.algorithms.aggregation.aggregator import Aggregator


class Krum(Aggregator):
    """Of n updates with f attackers, it picks the closest to its n - f - 2 nearest others."""

    def combine(self, updates: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
        exact = tf.cast(updates, tf.float64)  # Distances are small differences of large products.
        products = tf.matmul(exact, exact, transpose_b=True)
        products = (products + tf.transpose(products)) / 2
        squares = tf.linalg.diag_part(products)
        distances = tf.sort(squares[:, None] + squares - 2 * products)
        num_neighbours = tf.maximum(tf.shape(updates)[0] - self.num_attackers(updates) - 2, 1)
        # The first distance in each row is that of an update to itself.
        scores = tf.reduce_sum(distances[:, 1 : 1 + num_neighbours], 1)
        return updates[tf.argmin(scores)]

    def bytes_needed(self, num_clients: int, num_weights: int) -> int:
        distances = 8 * num_clients**2
        return super().bytes_needed(num_clients, num_weights) + distances
