"""Arithmetic on lists of tensors, such as a model's weights, each list taken as one vector."""

import math
from collections.abc import Sequence

import tensorflow as tf

__all__ = ["dot", "join", "minus", "norm", "plus", "size", "split", "times"]

Weights = list[tf.Tensor]


def size(parts: Sequence[tf.Tensor]) -> int:
    """Returns the number of entries."""
    return sum(math.prod(part.shape) for part in parts)


def norm(parts: Sequence[tf.Tensor]) -> tf.Tensor:
    """Returns the Euclidean norm."""
    return tf.sqrt(2 * tf.add_n([tf.nn.l2_loss(part) for part in parts]))


def dot(a: Sequence[tf.Tensor], b: Sequence[tf.Tensor]) -> tf.Tensor:
    """Returns the inner product."""
    return tf.add_n([tf.reduce_sum(u * v) for u, v in zip(a, b, strict=True)])


def plus(a: Sequence[tf.Tensor], b: Sequence[tf.Tensor]) -> Weights:
    return [u + v for u, v in zip(a, b, strict=True)]


def minus(a: Sequence[tf.Tensor], b: Sequence[tf.Tensor]) -> Weights:
    return [u - v for u, v in zip(a, b, strict=True)]


def times(factor: float | tf.Tensor, parts: Sequence[tf.Tensor]) -> Weights:
    return [factor * part for part in parts]


def join(parts: Sequence[tf.Tensor]) -> tf.Tensor:
    """Returns all entries in one flat tensor."""
    return tf.concat([tf.reshape(part, [-1]) for part in parts], 0)


def split(vector: tf.Tensor, like: Sequence[tf.Tensor]) -> Weights:
    """Undoes `join`: cuts a flat tensor into tensors of the shapes of `like`."""
    pieces = tf.split(vector, [size([part]) for part in like])
    return [tf.reshape(piece, part.shape) for piece, part in zip(pieces, like, strict=True)]
