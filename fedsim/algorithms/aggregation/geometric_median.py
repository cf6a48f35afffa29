"""The geometric median, by the smoothed Weiszfeld algorithm (Pillutla et al., 2022)."""

import tensorflow as tf

from fedsim.algorithms.aggregation.aggregator import Aggregator
from fedsim.algorithms.setup import Setup
from fedsim.base.errors import InputError

_LEAST_DISTANCE = 1e-6  # The smoothing, without which an estimate at an update would divide by 0.


class GeometricMedian(Aggregator):
    """The point whose distances to the updates have the least sum.

    It starts from the mean. Each iteration takes the mean again, with each update weighted by the
    inverse of its distance to the estimate so far.
    """

    def __init__(self, setup: Setup, iterations: int = 100):
        super().__init__(setup)
        if not 1 <= iterations <= 1_000_000:
            raise InputError(
                f"--aggregator_arg=iterations must be from 1 to 1,000,000, not {iterations}."
            )
        self.iterations = iterations

    def combine(self, updates: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
        # Every estimate is a weighted mean, so its distances follow from the updates' products.
        # An iteration therefore costs nothing for the size of the model.
        exact = tf.cast(updates, tf.float64)
        products = tf.matmul(exact, exact, transpose_b=True)
        squares = tf.linalg.diag_part(products)

        def reweigh(iteration: tf.Tensor, shares: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            with_estimate = tf.reduce_sum(products * shares, 1)
            squared_distances = squares - 2 * with_estimate + tf.reduce_sum(shares * with_estimate)
            inverses = tf.math.rsqrt(tf.maximum(squared_distances, _LEAST_DISTANCE**2))
            return iteration + 1, inverses / tf.reduce_sum(inverses)

        equal_shares = tf.ones_like(squares) / tf.cast(tf.size(squares), tf.float64)
        _, shares = tf.while_loop(
            lambda iteration, _: iteration < self.iterations, reweigh, (0, equal_shares)
        )
        return tf.cast(tf.matmul(shares[None], exact)[0], tf.float32)

    def bytes_needed(self, num_clients: int, num_weights: int) -> int:
        products = 8 * num_clients**2
        return super().bytes_needed(num_clients, num_weights) + products
