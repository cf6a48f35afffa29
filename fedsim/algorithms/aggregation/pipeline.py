"""The way of an update: compressed and clipped on its client, then combined on the server."""

from typing import Any, NamedTuple

import tensorflow as tf

from fedsim.algorithms import vectors
from fedsim.algorithms.aggregation import compression, robust
from fedsim.algorithms.local import Client
from fedsim.algorithms.optimizers import Weights
from fedsim.algorithms.setup import Setup
from fedsim.base.errors import InputError

MAX_HELD_BYTES = 2 << 30
_CLIP_LEARNING_RATE = 0.2


class Sent(NamedTuple):
    """One client's part, or the sum of many. Tensors of no fixed length are joined, not added."""

    change: Weights  # Weighted; for a robust aggregator, client numbers and a row for each.
    norm: tf.Tensor
    unclipped: tf.Tensor


class Pipeline:
    def __init__(self, setup: Setup):
        self._setup, self._config = setup, setup.config
        self.weighs_examples = setup.config.weighs_examples
        if self._config.is_private and setup.model.statistics:
            raise InputError(
                "Privacy would not cover the model's batch-norm statistics. Use a --model with "
                "group or layer normalisation."
            )

    def initial_clip(self) -> tf.Tensor:
        return tf.constant(self._config.update_clip or 0.0)

    def send(
        self, client: Client, change: Weights, norm: tf.Tensor, weight: tf.Tensor, clip: tf.Tensor
    ) -> Sent:
        """A client of weight 0 adds nothing, even if its change is not finite."""
        config, counts = self._config, weight > 0
        if config.top_k_fraction or config.quantization_bits:
            # Clipping comes after this, since quantisation can lengthen an update.
            change = compression.compress(config, change, client.key)
            norm = vectors.norm(change)
        norm = tf.where(counts, norm, 0.0)
        factor = weight * clip / tf.maximum(norm, clip) if config.update_clip else weight
        change = [tf.math.multiply_no_nan(part, factor) for part in change]
        if config.aggregator != "mean":
            self._check_room(change)
            rows = tf.cast(counts, tf.int32)
            change = [tf.fill([rows], client.data.number), vectors.join(change)[None][:rows]]
        return Sent(change, tf.cast(norm, tf.float64), tf.cast(counts & (norm <= clip), tf.float32))

    def combine(self, total: Sent, weight: tf.Tensor, like: Weights) -> Weights:
        """Returns the cohort's change, in a run without privacy."""
        config = self._config
        if config.aggregator == "mean":
            return [part * (1 / weight) for part in total.change]
        numbers, rows = total.change
        rows = tf.gather(rows, tf.argsort(numbers))  # Krum's ties go to the first client.
        chosen = getattr(robust, config.aggregator)(rows, config.robust_fraction)
        return vectors.split(chosen, like)

    def next_clip(self, clip: tf.Tensor, unclipped_share: tf.Tensor) -> tf.Tensor:
        """The geometric update of Andrew et al. (2021)."""
        quantile = self._config.update_clip_quantile
        if not quantile:
            return clip
        return clip * tf.exp(-_CLIP_LEARNING_RATE * (unclipped_share - quantile))

    def metrics(self, total: Sent, trained: tf.Tensor, clip: tf.Tensor) -> dict[str, Any]:
        metrics = {"norm": total.norm / tf.cast(trained, tf.float64)}
        if self._config.update_clip:
            metrics |= {"clip": clip, "clipped": trained - tf.cast(total.unclipped, tf.int64)}
        return metrics

    def _check_room(self, change: Weights) -> None:
        cohort = self._setup.clients_per_round
        distances = 2 * cohort if self._config.aggregator == "krum" else 0
        if 4 * cohort * (vectors.size(change) + distances) > MAX_HELD_BYTES:
            raise InputError(
                f"--aggregator={self._config.aggregator} holds every update of a round, which for "
                f"{cohort:,} clients is past its limit of 2 GiB. Lower --clients_per_round."
            )
