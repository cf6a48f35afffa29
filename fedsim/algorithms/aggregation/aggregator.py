"""Aggregators that see every client's update, and how a round collects the updates for one."""

import tensorflow as tf

from fedsim.algorithms import vectors
from fedsim.algorithms.aggregation import building
from fedsim.algorithms.aggregation_config import AGGREGATORS
from fedsim.algorithms.setup import Setup
from fedsim.algorithms.vectors import Weights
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


class RobustAggregation:
    """A round's use of the aggregator that `--aggregator` names."""

    def __init__(self, setup: Setup):
        self._name = setup.config.aggregator
        self._cohort_size = setup.clients_per_round
        self._aggregator = building.build("aggregator", AGGREGATORS, Aggregator, setup)

    def as_row(self, change: Weights, client: tf.Tensor, is_counted: tf.Tensor) -> Weights:
        """Returns a client's number and its change in the form that is collected and not summed.

        Both have one row, or none if the client is not counted.
        """
        with parts.blamed("aggregator", self._name):
            needed = int(self._aggregator.bytes_needed(self._cohort_size, vectors.size(change)))
        if needed > MAX_HELD_BYTES:
            raise InputError(
                f"--aggregator={self._name} holds every update of a round, which for "
                f"{self._cohort_size:,} clients is past its limit of 2 GiB. Lower "
                "--clients_per_round."
            )
        num_rows = tf.cast(is_counted, tf.int32)
        return [tf.fill([num_rows], client), vectors.join(change)[None][:num_rows]]

    def combine(self, collected: Weights, like: Weights, key: tf.Tensor) -> Weights:
        """Returns the cohort's change, in the shapes of `like`."""
        clients, rows = collected
        updates = tf.gather(rows, tf.argsort(clients))
        with parts.blamed("aggregator", self._name):
            combined = tf.convert_to_tensor(self._aggregator.combine(updates, key), tf.float32)
            combined.shape.assert_is_compatible_with([vectors.size(like)])
        return vectors.split(combined, like)
