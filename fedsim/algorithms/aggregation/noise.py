"""The Gaussian noise of user-level differential privacy (McMahan et al., 2018).

Sums are divided by the expected size of the cohort, since its real size would tell who took part.
"""

import tensorflow as tf

from fedsim.algorithms import vectors
from fedsim.algorithms.setup import Setup
from fedsim.algorithms.vectors import Weights
from fedsim.base import seeds


def mean_change(setup: Setup, total: Weights, clip: tf.Tensor, rounds: tf.Tensor) -> Weights:
    """Returns the noised mean, from the sum of the clients' clipped changes."""
    deviation = _multiplier_on_sum(setup) * clip
    draws = vectors.split(_normal(setup, [vectors.size(total)], "noise", rounds), total)
    noised = vectors.plus(total, vectors.times(deviation, draws))
    return [part / setup.clients_per_round for part in noised]


def share(
    setup: Setup, num_unclipped: tf.Tensor, num_trained: tf.Tensor, rounds: tf.Tensor
) -> tf.Tensor:
    """Returns the noised share of updates that were within the clip, if the clip adapts to it."""
    if not setup.config.update_clip_quantile:
        return tf.constant(0.0)
    votes = num_unclipped - tf.cast(num_trained, tf.float32) / 2  # Each is a half, for or against.
    noised = votes + _deviation_on_count(setup) * _normal(setup, [], "count noise", rounds)
    return noised / setup.clients_per_round + 0.5


def _deviation_on_count(setup: Setup) -> float:
    return max(setup.clients_per_round / 20, setup.noise_multiplier)


def _multiplier_on_sum(setup: Setup) -> float:
    """Shares the noise between the sum and the count (Andrew et al., 2021, theorem 1)."""
    if not setup.config.update_clip_quantile:
        return setup.noise_multiplier
    return (setup.noise_multiplier**-2 - (2 * _deviation_on_count(setup)) ** -2) ** -0.5


def _normal(setup: Setup, shape: list[int], purpose: str, rounds: tf.Tensor) -> tf.Tensor:
    seed = tf.stack([seeds.derive(setup.config.seed, purpose), rounds])
    return tf.random.stateless_normal(shape, seed)
