"""The coordinate-wise trimmed mean and median (Yin et al., 2018)."""

import tensorflow as tf

from fedsim.algorithms.aggregation.aggregator import Aggregator


class TrimmedMean(Aggregator):
    """The mean of each coordinate, without a share of its largest and of its smallest values."""

    def combine(self, updates: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
        return _mean_of_middle(updates, trimmed=self.num_attackers(updates))


class Median(Aggregator):
    """The middle value of each coordinate, or the mean of the middle two."""

    def combine(self, updates: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
        return _mean_of_middle(updates, trimmed=(tf.shape(updates)[0] - 1) // 2)


def _mean_of_middle(updates: tf.Tensor, trimmed: tf.Tensor) -> tf.Tensor:
    without_smallest = tf.math.top_k(tf.transpose(updates), tf.shape(updates)[0] - trimmed).values
    return tf.reduce_mean(without_smallest[:, trimmed:], 1)
