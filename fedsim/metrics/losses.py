"""Each task's loss: squared error for a regression, and otherwise cross-entropy.

Its gradient is written out, since small models spend their time on the number of operations.
"""

from typing import NamedTuple

import tensorflow as tf

from fedsim.base.task import NO_LABEL, Task
from fedsim.metrics.metric import Predictions


class BatchLoss(NamedTuple):
    """The loss on one batch."""

    predictions: Predictions
    mask: tf.Tensor | None  # For text: 1 for each real label, and 0 for padding.
    gradient: tf.Tensor  # Of the summed loss, with respect to the model's outputs.


def compute(task: Task, outputs: tf.Tensor, y: tf.Tensor) -> BatchLoss:
    """Returns the loss of a model's outputs, given the batch's labels."""
    if task.kind == "regression":
        return _squared_error(task, outputs, y)
    if task.kind == "classification":
        return _cross_entropy(task, outputs, y)
    return _cross_entropy_of_tokens(task, outputs, y)


def count_labels(task: Task, y: tf.Tensor) -> tf.Tensor:
    """Returns the number of labels that are not padding, as a float32."""
    if task.kind == "text":
        return tf.reduce_sum(tf.cast(tf.not_equal(y, NO_LABEL), tf.float32))
    return tf.cast(tf.size(y), tf.float32)


def _squared_error(task: Task, outputs: tf.Tensor, y: tf.Tensor) -> BatchLoss:
    targets = y if task.label_shape else y[:, None]
    errors = outputs - targets
    return BatchLoss(Predictions(tf.square(errors), outputs, targets, task), None, 2 * errors)


def _cross_entropy(task: Task, logits: tf.Tensor, labels: tf.Tensor) -> BatchLoss:
    losses, gradient = tf.raw_ops.SparseSoftmaxCrossEntropyWithLogits(
        features=logits, labels=labels
    )
    return BatchLoss(Predictions(losses, logits, labels, task), None, gradient)


def _cross_entropy_of_tokens(task: Task, outputs: tf.Tensor, y: tf.Tensor) -> BatchLoss:
    labels = tf.reshape(y, [-1])
    logits = tf.reshape(outputs, [-1, task.num_outputs])
    unmasked = _cross_entropy(task, logits, tf.maximum(labels, 0))
    mask = tf.cast(tf.not_equal(labels, NO_LABEL), tf.float32)
    gradient = tf.reshape(unmasked.gradient * mask[:, None], tf.shape(outputs))
    return BatchLoss(unmasked.predictions, mask, gradient)
