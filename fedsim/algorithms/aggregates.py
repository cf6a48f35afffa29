"""What the server learns of a round. Its next state depends on the clients through this alone."""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from fedsim.algorithms import objective, vectors
from fedsim.algorithms.aggregation.pipeline import Pipeline
from fedsim.algorithms.optimizers import Weights
from fedsim.algorithms.reports import Report
from fedsim.algorithms.setup import Setup
from fedsim.base import seeds


class Means(NamedTuple):
    change: Weights
    extra: Any
    statistics: Weights  # Their change.


class Aggregate(NamedTuple):
    has_update: tf.Tensor
    means: Callable[[], Means]  # They exist only if there is an update.
    weight: tf.Tensor  # What the means are divided by.
    samples: tf.Tensor
    unclipped_share: tf.Tensor


def exact(setup: Setup, total: Report, pipeline: Pipeline, like: Weights) -> Aggregate:
    weight = tf.cast(total.weight, tf.float32)
    has_update = total.trained > 0

    def means() -> Means:
        others = tf.nest.map_structure(lambda sum_: sum_ / weight, (total.extra, total.statistics))
        return Means(pipeline.combine(total.sent, weight, like), *others)

    share = total.sent.unclipped / tf.cast(total.trained, tf.float32)
    share = tf.where(has_update, share, setup.config.update_clip_quantile or 0.0)
    return Aggregate(has_update, means, weight, objective.count_examples(total.totals), share)


def private(setup: Setup, total: Report, clip: tf.Tensor, rounds: tf.Tensor) -> Aggregate:
    """Every field is a noised sum or a public number. That is all that epsilon rests on."""

    def normal(shape: list[int], purpose: str) -> tf.Tensor:
        seed = tf.stack([seeds.derive(setup.config.seed, purpose), rounds])
        return tf.random.stateless_normal(shape, seed)

    cohort = setup.clients_per_round  # The expected size: the real one would tell who took part.
    on_sum, on_count = _noise_multipliers(setup)
    sums = total.sent.change
    noise = vectors.split(normal([vectors.size(sums)], "noise"), sums)
    change = [(sum_ + on_sum * clip * n) / cohort for sum_, n in zip(sums, noise, strict=True)]
    share = tf.constant(0.0)
    if setup.config.update_clip_quantile:  # Each client adds a half, or takes a half away.
        votes = total.sent.unclipped - tf.cast(total.trained, tf.float32) / 2
        share = (votes + on_count * normal([], "count noise")) / cohort + 0.5
    return Aggregate(
        has_update=tf.constant(True),  # Even if nobody came, or the model would tell.
        means=lambda: Means(change, extra=(), statistics=[]),
        weight=tf.constant(cohort, tf.float32),
        samples=tf.constant(0, tf.int64),
        unclipped_share=share,
    )


def _noise_multipliers(setup: Setup) -> tuple[float, float]:
    """Shares the noise between the sum and the count (Andrew et al., 2021, theorem 1)."""
    multiplier = setup.noise_multiplier
    if not setup.config.update_clip_quantile:
        return multiplier, 0.0
    on_count = max(setup.clients_per_round / 20, multiplier)
    return (multiplier**-2 - (2 * on_count) ** -2) ** -0.5, on_count
