"""What training minimises: a loss for each target, and the weights of classes and examples."""

import dataclasses
import functools
import math
from typing import Self

import numpy as np
import tensorflow as tf

from fedsim.base.task import Head, Task
from fedsim.metrics import loss_functions, losses
from fedsim.metrics.losses import BatchLoss, LossFunction
from fedsim.metrics.metric import Predictions


@dataclasses.dataclass(frozen=True)
class Objective:
    """The methods build parts of a graph. With only a task, it is that task's default loss."""

    task: Task
    function: LossFunction | None = None
    smoothing: float = 0.0
    # A weight for each class. With several labels, a row for absent labels and one for present.
    class_weights: np.ndarray | None = None
    has_weighted_examples: bool = False  # Whether `y` has the example's weight after its label.
    heads: tuple["Objective", ...] = ()  # Of a task with several targets, whose losses are added.
    factor: float = 1.0  # Of a head's loss in that sum.
    notes: tuple[str, ...] = ()  # What was inferred about it, which a run prints as it starts.

    @classmethod
    def default(cls, task: Task) -> Self:
        """Returns the task's default loss on examples without weights."""
        return cls(task, heads=tuple(cls(head.task) for head in task.heads))

    def for_evaluation(self) -> Self:
        """Returns the same loss without weights or smoothing, so that runs can be compared."""
        return dataclasses.replace(
            self,
            smoothing=0.0,
            class_weights=None,
            has_weighted_examples=False,
            heads=tuple(head.for_evaluation() for head in self.heads),
        )

    @property
    def is_default(self) -> bool:
        """Whether it is the task's default loss, with no weights and no smoothing."""
        is_weighted = self.has_weighted_examples or self.class_weights is not None
        return not (self.function or self.smoothing or is_weighted or self.heads)

    @property
    def y_spec(self) -> tf.TensorSpec:
        """A batch's `y`."""
        if self.has_weighted_examples:
            return tf.TensorSpec([None, math.prod(self.task.label_shape) + 1], tf.float32)
        return tf.TensorSpec([None, *self.task.label_shape], self.task.label_dtype)

    def labels(self, y: tf.Tensor) -> tf.Tensor:
        """Returns `y` without the examples' weights."""
        return _labels_in(y, self.task, start=0) if self.has_weighted_examples else y

    def with_labels(self, y: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        """Returns `y` with other labels, and the same weights."""
        if not self.has_weighted_examples:
            return labels
        columns = labels if self.task.label_shape else labels[:, None]
        return tf.concat([tf.cast(columns, tf.float32), y[:, -1:]], 1)

    def count_labels(self, y: tf.Tensor) -> tf.Tensor:
        """Returns the number that a batch's summed loss is divided by. Weights do not change it."""
        return losses.count_labels(self.task, self.labels(y))

    def compute(self, outputs: tf.Tensor, y: tf.Tensor) -> BatchLoss:
        """Returns the loss of a model's outputs on a batch."""
        labels = self.labels(y)
        if self.heads:
            loss = self._sum_of_heads(outputs, labels)
        else:
            loss = losses.compute(self.task, outputs, labels, self._loss_function())
        if self.class_weights is not None and self.task.kind == "classification":
            loss = losses.weighted(loss, tf.gather(self.class_weights, labels))
        if self.has_weighted_examples:
            loss = losses.weighted(loss, y[:, -1])
        return loss

    def mean(self, outputs: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        """Returns a batch's mean loss, for a caller that takes the gradient itself."""
        loss = self.compute(outputs, y)
        by_label = loss.predictions.losses
        if loss.mask is not None:
            by_label *= loss.mask
        return tf.math.divide_no_nan(tf.reduce_sum(by_label), self.count_labels(y))

    def _loss_function(self) -> LossFunction | None:
        if self.class_weights is not None and self.task.kind == "multi_label":
            return self._weighted_by_label
        if self.smoothing:
            return functools.partial(loss_functions.cross_entropy, smoothing=self.smoothing)
        return self.function

    def _weighted_by_label(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        assert self.class_weights is not None
        if_absent, if_present = self.class_weights
        weights = labels * if_present + (1 - labels) * if_absent
        return weights * loss_functions.cross_entropy(labels, logits, self.smoothing)

    def _sum_of_heads(self, outputs: tf.Tensor, y: tf.Tensor) -> BatchLoss:
        parts = []
        totals = []
        gradients = []
        for head, objective in zip(self.task.heads, self.heads, strict=True):
            part = objective.compute(outputs[:, head.outputs], labels_of_head(y, head))
            factor = objective.factor
            by_example = part.predictions.losses
            if by_example.shape.rank == 2:  # A regression counts as the mean over its targets.
                by_example = tf.reduce_sum(by_example, 1)
                factor /= head.task.num_outputs
            parts.append(part)
            totals.append(factor * by_example)
            gradients.append(factor * part.gradient)
        predictions = Predictions(tf.add_n(totals), outputs, y, self.task)
        return BatchLoss(predictions, None, tf.concat(gradients, 1), tuple(parts))


def labels_of_head(y: tf.Tensor, head: Head) -> tf.Tensor:
    """Returns one target's labels, as they would be if it were the only one."""
    return _labels_in(y, head.task, head.labels.start)


def _labels_in(joined: tf.Tensor, task: Task, start: int) -> tf.Tensor:
    if task.label_shape:
        return joined[:, start : start + task.label_shape[0]]
    return tf.cast(joined[:, start], task.label_dtype)
