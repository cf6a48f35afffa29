"""The first values of kernels. The rules give Keras 2's numbers, without importing it."""

import math
from collections.abc import Callable, Sequence

import tensorflow as tf

from fedsim.base import seeds

Shape = Sequence[int]
Seed = Sequence[int]  # Two numbers, as TensorFlow's stateless draws take.
Initializer = Callable[[Shape, Seed], tf.Tensor]

# The standard deviation of a standard normal distribution that is cut off at -2 and 2.
_TRUNCATED_DEVIATION = 0.87962566103423978


def random_uniform(shape: Shape, seed: Seed) -> tf.Tensor:
    """Draws uniformly from -0.05 to 0.05, whatever the shape."""
    return tf.random.stateless_uniform(shape, seed, -0.05, 0.05)


def glorot_uniform(shape: Shape, seed: Seed) -> tf.Tensor:
    """Draws uniformly, with the variance of Glorot and Bengio (2010)."""
    fan_in = math.prod(shape[:-1])
    fan_out = math.prod(shape[:-2]) * shape[-1]
    limit = math.sqrt(6 / (fan_in + fan_out))
    return tf.random.stateless_uniform(shape, seed, -limit, limit)


def he_normal(shape: Shape, seed: Seed) -> tf.Tensor:
    """Draws from a truncated normal distribution, with the variance of He et al. (2015)."""
    fan_in = math.prod(shape[:-1])
    deviation = math.sqrt(2 / fan_in) / _TRUNCATED_DEVIATION
    return tf.random.stateless_truncated_normal(shape, seed, 0.0, deviation)


def orthogonal(shape: Shape, seed: Seed) -> tf.Tensor:
    """Draws a matrix whose rows or columns, whichever are fewer, are orthonormal."""
    rows, columns = shape
    q, r = tf.linalg.qr(tf.random.stateless_normal([max(shape), min(shape)], seed))
    q *= tf.sign(tf.linalg.diag_part(r))  # Makes the distribution uniform.
    return tf.transpose(q) if rows < columns else q


def kernel(
    shape: Shape, seed: int, index: int, initializer: Initializer = glorot_uniform
) -> tf.Tensor:
    """Draws one kernel from the run's seed. Each kernel of a model needs an `index` of its own."""
    kernel_seed = seeds.derive(seed, "weights", index) % 2**31
    return initializer(shape, [kernel_seed, 0])


def kernels_and_biases(shapes: Sequence[Shape], seed: int) -> list[tf.Tensor]:
    """Returns a Glorot kernel and a zero bias for each shape, in one flat list."""
    weights = []
    for index, shape in enumerate(shapes):
        weights.append(kernel(shape, seed, index))
        weights.append(tf.zeros(shape[-1]))
    return weights
