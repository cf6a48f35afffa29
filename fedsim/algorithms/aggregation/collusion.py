"""Puts the change that colluding attackers agree on in place of their own.

They must wait for the honest updates, so this runs with the server's step. It is no part of the
simulated server, which sees only the result.
"""

import tensorflow as tf

from fedsim.algorithms import vectors
from fedsim.algorithms.aggregation import compression
from fedsim.algorithms.aggregation.attack import Attackers
from fedsim.algorithms.aggregation.held_updates import HeldUpdates
from fedsim.algorithms.aggregation_config import AggregationConfig
from fedsim.algorithms.vectors import Weights


def replace_attackers_updates(
    config: AggregationConfig,
    attackers: Attackers,
    held: HeldUpdates,
    like: Weights,
    clip: tf.Tensor,
    key: tf.Tensor,
) -> HeldUpdates:
    """The joint change is compressed and clipped like any other. Its norm may not be finite."""
    held = held.in_order()
    change = vectors.split(attackers.joint_change(held, key), like)
    is_finite = tf.math.is_finite(vectors.norm(change))  # Compression could hide that it is not.
    change = compression.compress(config, change, key + 1)
    norm = tf.where(is_finite, vectors.norm(change), float("inf"))
    if config.update_clip:
        change = vectors.times(clip / tf.maximum(norm, clip), change)
    attacks = attackers.among(held.clients)
    return held._replace(
        norms=tf.where(attacks, norm, held.norms),
        changes=tf.where(attacks[:, None], vectors.join(change), held.changes),
    )
