"""What a metric is, and what it is shown of a batch."""

import dataclasses
from collections.abc import Mapping

import tensorflow as tf

from fedsim.base.task import Task

# Sums by name. They are tensors in training, where results are computed in the graph, and NumPy
# values in evaluation.
Sums = Mapping[str, tf.Tensor]


@dataclasses.dataclass(frozen=True)
class Predictions:
    """A model's outputs on a batch, beside the labels.

    | Task           | `outputs`               | `labels`            | `losses`            |
    |----------------|-------------------------|---------------------|---------------------|
    | classification | [examples, classes]     | [examples]          | [examples]          |
    | text           | [tokens, vocabulary]    | [tokens]            | [tokens]            |
    | regression     | [examples, targets]     | [examples, targets] | [examples, targets] |
    | multi_label    | [examples, labels]      | [examples, labels]  | [examples]          |
    """

    losses: tf.Tensor  # The run's loss, for each label.
    _outputs: tf.Tensor
    _labels: tf.Tensor
    _task: Task
    _has_default_loss: bool = True

    @property
    def cross_entropy(self) -> tf.Tensor:
        """Minus the log of each label's probability. It is `losses`, unless another was chosen."""
        if self._has_default_loss:
            return self.losses
        return tf.raw_ops.SparseSoftmaxCrossEntropyWithLogits(
            features=self._outputs, labels=self._labels
        ).loss

    @property
    def outputs(self) -> tf.Tensor:
        """The float32 logits, or a regression's predictions as float64 in the data's own unit."""
        return self._in_own_unit(self._outputs)

    @property
    def labels(self) -> tf.Tensor:
        """The int32 classes, float32 rows of 0 and 1, or targets in the form of `outputs`."""
        return self._in_own_unit(self._labels)

    @property
    def standardised_errors(self) -> tf.Tensor:
        """A regression's predictions minus its targets, in units of `task.target_scale`."""
        return self._outputs - self._labels

    def _in_own_unit(self, values: tf.Tensor) -> tf.Tensor:
        if self._task.kind != "regression":
            return values
        return tf.cast(values, tf.float64) * self._task.target_scale + self._task.target_mean


class Metric:
    """A number that follows from sums over the labels.

    Sums can be added up over batches and clients in any grouping, so a metric has the value that
    it would have if all examples were in one place.
    """

    # The kinds of task that the metric makes sense for. On any other it is refused.
    # "multi_label" is one more. Of several targets, it measures each one that it suits.
    tasks: tuple[str, ...] = ("classification", "regression", "text")

    def __init__(self, task: Task):
        self.task = task

    def measure(self, predictions: Predictions) -> Mapping[str, tf.Tensor]:
        """Returns the terms of the metric's sums, by name. It builds a part of a graph.

        Each tensor has the shape of `predictions.losses`, and may have further axes after those.
        fedsim adds the terms up, and leaves out those of a text's padding.
        """
        return {}

    def result(self, sums: Sums) -> tf.Tensor:
        """Returns the metric's value.

        `sums` has the sums of what `measure` returned, and also "loss", "num_labels" and
        "num_examples".
        """
        raise NotImplementedError(f"{type(self).__name__} needs a method result(self, sums)")
