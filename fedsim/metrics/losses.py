"""The loss on a batch, and its gradient with respect to the model's outputs.

A task's default loss is squared error for a regression, and otherwise cross-entropy. Its gradient
is written out, since small models spend their time on the number of operations.
"""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from fedsim.base.task import NO_LABEL, Task
from fedsim.metrics.metric import Predictions

# Takes labels and outputs in the shapes of `Predictions`, but a regression's still standardised.
# Returns a loss for each example, or one for each of its outputs, or their mean.
LossFunction = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]


class BatchLoss(NamedTuple):
    """The loss on one batch."""

    predictions: Predictions
    mask: tf.Tensor | None  # For text: 1 for each real label, and 0 for padding.
    gradient: tf.Tensor  # Of the summed loss, with respect to the model's outputs.
    heads: tuple["BatchLoss", ...] = ()  # The loss on each target, if there are several.


def compute(
    task: Task, outputs: tf.Tensor, y: tf.Tensor, function: LossFunction | None = None
) -> BatchLoss:
    """Returns the loss of a model's outputs on one target: `function`, or the task's default."""
    if task.kind == "text":
        return _of_tokens(task, outputs, y, function)
    if task.kind == "regression" and not task.label_shape:
        y = y[:, None]
    return of_rows(task, outputs, y, function)


def count_labels(task: Task, y: tf.Tensor) -> tf.Tensor:
    """Returns the number of losses that are not those of padding, as a float32."""
    if task.kind == "text":
        return tf.reduce_sum(tf.cast(tf.not_equal(y, NO_LABEL), tf.float32))
    if task.kind in ("multi_label", "multi_output"):
        return tf.cast(tf.shape(y)[0], tf.float32)
    return tf.cast(tf.size(y), tf.float32)


def weighted(loss: BatchLoss, weights: tf.Tensor) -> BatchLoss:
    """Multiplies each example's loss by its weight. It is not for text."""
    losses = loss.predictions.losses
    losses *= weights if losses.shape.rank == 1 else weights[:, None]
    predictions = dataclasses.replace(loss.predictions, losses=losses, _has_default_loss=False)
    return loss._replace(predictions=predictions, gradient=loss.gradient * weights[:, None])


def of_rows(
    task: Task, outputs: tf.Tensor, labels: tf.Tensor, function: LossFunction | None
) -> BatchLoss:
    """Returns the loss of labels and outputs that have the shapes of `Predictions`."""
    if function:
        return _differentiated(task, outputs, labels, function)
    if task.kind == "regression":
        return _squared_error(task, outputs, labels)
    if task.kind == "multi_label":
        return _binary_cross_entropy(task, outputs, labels)
    return _cross_entropy(task, outputs, labels)


def _squared_error(task: Task, outputs: tf.Tensor, targets: tf.Tensor) -> BatchLoss:
    errors = outputs - targets
    return BatchLoss(Predictions(tf.square(errors), outputs, targets, task), None, 2 * errors)


def _cross_entropy(task: Task, logits: tf.Tensor, labels: tf.Tensor) -> BatchLoss:
    losses, gradient = tf.raw_ops.SparseSoftmaxCrossEntropyWithLogits(
        features=logits, labels=labels
    )
    return BatchLoss(Predictions(losses, logits, labels, task), None, gradient)


def _binary_cross_entropy(task: Task, logits: tf.Tensor, labels: tf.Tensor) -> BatchLoss:
    """An example's loss is the mean over its labels, as in Keras."""
    losses = tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(labels, logits), 1)
    gradient = (tf.sigmoid(logits) - labels) / task.num_outputs
    return BatchLoss(Predictions(losses, logits, labels, task), None, gradient)


def _differentiated(
    task: Task, outputs: tf.Tensor, labels: tf.Tensor, function: LossFunction
) -> BatchLoss:
    with tf.GradientTape() as tape:
        tape.watch(outputs)
        losses = tf.cast(function(labels, outputs), tf.float32)
        if task.kind == "regression":  # It has a loss for each target.
            losses = losses[:, None] if losses.shape.rank == 1 else losses
            losses += tf.zeros_like(outputs)
        else:
            losses = tf.reduce_mean(losses, 1) if losses.shape.rank == 2 else losses
            losses += tf.zeros_like(outputs[:, 0])
    gradient = tape.gradient(losses, outputs)
    if gradient is None:
        raise ValueError("it has no gradient with respect to the model's outputs")
    predictions = Predictions(losses, outputs, labels, task, _has_default_loss=False)
    return BatchLoss(predictions, None, tf.convert_to_tensor(gradient))


def _of_tokens(
    task: Task, outputs: tf.Tensor, y: tf.Tensor, function: LossFunction | None
) -> BatchLoss:
    labels = tf.reshape(y, [-1])
    logits = tf.reshape(outputs, [-1, task.num_outputs])
    unmasked = of_rows(task, logits, tf.maximum(labels, 0), function)
    mask = tf.cast(tf.not_equal(labels, NO_LABEL), tf.float32)
    gradient = tf.reshape(unmasked.gradient * mask[:, None], tf.shape(outputs))
    return BatchLoss(unmasked.predictions, mask, gradient)
