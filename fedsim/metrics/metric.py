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

    | Task           | `outputs`               | `labels` and `losses` |
    |----------------|-------------------------|-----------------------|
    | classification | [examples, classes]     | [examples]            |
    | text           | [tokens, vocabulary]    | [tokens]              |
    | regression     | [examples, targets]     | [examples, targets]   |
    """

    losses: tf.Tensor  # The loss that training minimises, for each label.
    _outputs: tf.Tensor
    _labels: tf.Tensor
    _task: Task

    @property
    def outputs(self) -> tf.Tensor:
        """The float32 logits, or a regression's predictions as float64 in the data's own unit."""
        return self._in_own_unit(self._outputs)

    @property
    def labels(self) -> tf.Tensor:
        """The int32 classes, or a regression's targets as float64 in the data's own unit."""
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
