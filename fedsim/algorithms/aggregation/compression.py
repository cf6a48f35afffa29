"""Top-k sparsification and stochastic quantisation. Error feedback is in `../round.py`."""

import math

import tensorflow as tf

from fedsim.algorithms import vectors
from fedsim.algorithms.aggregation_config import AggregationConfig
from fedsim.algorithms.vectors import Weights


def compress(config: AggregationConfig, change: Weights, key: tf.Tensor) -> Weights:
    """Returns the change as the server decodes it."""
    if config.top_k_fraction:
        change = _keep_largest(change, _entries_sent(config, change))
    if config.quantization_bits:
        levels = 2 ** (config.quantization_bits - 1) - 1  # On each side of zero.
        change = [_quantize(part, levels, tf.stack([key, i])) for i, part in enumerate(change)]
    return change


def size_in_bytes(config: AggregationConfig, change: Weights) -> int:
    """Returns the size of a change as a client would send it."""
    entries = _entries_sent(config, change)
    if config.quantization_bits:
        scales = 4 * len(change)  # A float32 for each tensor.
        values = math.ceil(entries * config.quantization_bits / 8) + scales
    else:
        values = 4 * entries
    indices = 4 * entries if config.top_k_fraction else 0
    return values + indices


def _entries_sent(config: AggregationConfig, change: Weights) -> int:
    return max(1, round((config.top_k_fraction or 1) * vectors.size(change)))


def _keep_largest(change: Weights, count: int) -> Weights:
    flat = vectors.join(change)
    indices = tf.math.top_k(tf.abs(flat), count, sorted=False).indices
    sparse = tf.scatter_nd(indices[:, None], tf.gather(flat, indices), flat.shape)
    return vectors.split(sparse, change)


def _quantize(part: tf.Tensor, levels: int, seed: tf.Tensor) -> tf.Tensor:
    """As in QSGD (Alistarh et al., 2017) with the largest entry for a scale. Zero stays zero."""
    unit = tf.reduce_max(tf.abs(part)) / levels
    scaled = tf.math.divide_no_nan(part, unit)
    below = tf.floor(scaled)
    rounds_up = tf.random.stateless_uniform(part.shape, seed) < scaled - below
    return unit * tf.clip_by_value(below + tf.cast(rounds_up, tf.float32), -levels, levels)
