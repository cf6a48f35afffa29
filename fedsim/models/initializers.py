"""Keras's rules for a kernel's first values. They give Keras 2's numbers, without importing it."""

import math
from collections.abc import Callable, Sequence

import tensorflow as tf

Shape = Sequence[int]
Seed = Sequence[int]  # Two numbers, as TensorFlow's stateless draws take.

# The standard deviation of a standard normal distribution that is cut off at -2 and 2.
_TRUNCATED_DEVIATION = 0.87962566103423978


def random_uniform(shape: Shape, seed: Seed) -> tf.Tensor:
    return tf.random.stateless_uniform(shape, seed, -0.05, 0.05)


def glorot_uniform(shape: Shape, seed: Seed) -> tf.Tensor:
    fan_in = math.prod(shape[:-1])
    fan_out = math.prod(shape[:-2]) * shape[-1]
    limit = math.sqrt(6 / (fan_in + fan_out))
    return tf.random.stateless_uniform(shape, seed, -limit, limit)


def he_normal(shape: Shape, seed: Seed) -> tf.Tensor:
    deviation = math.sqrt(2 / math.prod(shape[:-1])) / _TRUNCATED_DEVIATION
    return tf.random.stateless_truncated_normal(shape, seed, 0.0, deviation)


def orthogonal(shape: Shape, seed: Seed) -> tf.Tensor:
    rows, columns = shape
    q, r = tf.linalg.qr(tf.random.stateless_normal([max(shape), min(shape)], seed))
    q *= tf.sign(tf.linalg.diag_part(r))  # Makes the distribution uniform.
    return tf.transpose(q) if rows < columns else q


RULES: dict[str, Callable[[Shape, Seed], tf.Tensor]] = {
    "RandomUniform": random_uniform,
    "GlorotUniform": glorot_uniform,
    "HeNormal": he_normal,
    "Orthogonal": orthogonal,
}
