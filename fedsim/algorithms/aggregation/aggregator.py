"""Aggregators that see every client's update, and how a round calls one."""

import tensorflow as tf

from fedsim.algorithms import building
from fedsim.algorithms.aggregation.held_updates import HeldUpdates
from fedsim.algorithms.aggregation_config import AGGREGATORS
from fedsim.algorithms.setup import Setup
from fedsim.base import parts
from fedsim.base.errors import InputError

MAX_HELD_BYTES = 2 << 30


class Aggregator:
    """Takes the place of the weighted mean."""

    def __init__(self, setup: Setup):
        self.setup = setup

    def combine(self, updates: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
        """Returns one flat vector, from a matrix with a row for each client that trained.

        It builds a part of a graph. There is at least one row, and the rows are in the order of
        the clients' numbers. `key` is an int64 for stateless draws, which is new each round.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a method combine()")

    def bytes_needed(self, num_clients: int, num_weights: int) -> int:
        """Returns the memory that `combine` takes. A run that needs over 2 GiB is refused."""
        return 4 * num_clients * num_weights

    def num_attackers(self, updates: tf.Tensor) -> tf.Tensor:
        """Returns how many of the updates `--robust_fraction` distrusts: always under half."""
        count = tf.shape(updates)[0]
        share = tf.cast(count, tf.float64) * self.setup.config.robust_fraction
        rounded_down = tf.cast(share + 1e-9, tf.int32)  # The product may fall just short of whole.
        return tf.minimum(rounded_down, (count - 1) // 2)


class HeldAggregation:
    """Combines the updates of a round that holds them, by the mean or by `--aggregator`."""

    def __init__(self, setup: Setup):
        self._setup = setup
        self._name = setup.config.aggregator
        self._aggregator = None
        if self._name != "mean":
            self._aggregator = building.build("aggregator", AGGREGATORS, Aggregator, setup)

    def check_memory(self, num_weights: int) -> None:
        """Refuses a cohort whose updates are too large to hold."""
        cohort_size = self._setup.clients_per_round
        aggregator = self._aggregator or Aggregator(self._setup)
        with parts.blamed("aggregator", self._name):
            needed = int(aggregator.bytes_needed(cohort_size, num_weights))
        if needed > MAX_HELD_BYTES:
            flag = "aggregator" if self._aggregator else "attack"
            raise InputError(
                f"--{flag}={getattr(self._setup.config, flag)} holds every update of a round, "
                f"which for {cohort_size:,} clients is past its limit of 2 GiB. Lower "
                "--clients_per_round."
            )

    def combine(self, held: HeldUpdates, key: tf.Tensor) -> tf.Tensor:
        """Returns the cohort's change, as one flat vector."""
        if self._aggregator is None:
            shares = held.weights / tf.reduce_sum(held.weights)
            return tf.reduce_sum(shares[:, None] * held.changes, 0)
        with parts.blamed("aggregator", self._name):
            combined = tf.convert_to_tensor(self._aggregator.combine(held.changes, key), tf.float32)
            combined.shape.assert_is_compatible_with(held.changes.shape[1:])
        return combined
