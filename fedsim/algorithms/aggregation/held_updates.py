"""A round's updates one by one, for a robust aggregator or for attackers who see the others'."""

from typing import NamedTuple, Self

import tensorflow as tf


class HeldUpdates(NamedTuple):
    """Each field has a row for each client that trained. The round joins them, and adds none up."""

    clients: tf.Tensor  # Their numbers.
    weights: tf.Tensor  # What each counts for in a mean.
    norms: tf.Tensor  # Before clipping.
    changes: tf.Tensor  # Flat, after compression and clipping.

    @classmethod
    def of_client(
        cls, number: tf.Tensor, weight: tf.Tensor, norm: tf.Tensor, change: tf.Tensor
    ) -> Self:
        """Returns one row, or none if the client has no weight."""
        num_rows = tf.cast(weight > 0, tf.int32)
        return cls(*(value[None][:num_rows] for value in (number, weight, norm, change)))

    def in_order(self) -> Self:
        """Returns the rows in the order of the clients' numbers, however they arrived."""
        return self._take(tf.argsort(self.clients))

    def only(self, is_kept: tf.Tensor) -> Self:
        """Returns some of the rows, in the same order. Lanes cannot run `tf.boolean_mask`."""
        kept = tf.cast(is_kept, tf.int32)
        places = tf.range(tf.size(kept))
        kept_first = tf.argsort(places - kept * tf.size(kept))
        return self._take(kept_first[: tf.reduce_sum(kept)])

    def _take(self, rows: tf.Tensor) -> Self:
        return type(self)(*(tf.gather(field, rows) for field in self))
