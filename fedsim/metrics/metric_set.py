"""Several metrics, whose sums travel together.

A small model's step costs by its number of operations, so the sums are packed into one float64
vector, which one operation adds to another. Only this file knows where in it a sum lies.
"""

import contextlib
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from fedsim.base import tf_internals
from fedsim.base.model import Model
from fedsim.base.task import Head, Task
from fedsim.metrics import losses
from fedsim.metrics.choosing_metrics import NamedMetric, choose_metrics
from fedsim.metrics.losses import BatchLoss
from fedsim.metrics.metric import Metric, Sums
from fedsim.metrics.objective import Objective, labels_of_head
from fedsim.metrics.streaming import StreamingMetric


class _Slot(NamedTuple):
    """Where a sum lies in the packed vector."""

    start: int
    shape: tuple[int, ...]


class MetricSet:
    """A task's standard metrics, those that `--eval_metrics` chose, and a model's compiled ones.

    Attributes:
      named: Every metric, by its column.
      streaming: Those of them that are computed from the outputs, and have no sums.
      size: The length of the packed sums.
    """

    def __init__(
        self,
        task: Task,
        variational: bool,
        chosen: Sequence[str] = (),
        objective: Objective | None = None,
        model: Model | None = None,
    ):
        self.task = task
        self.objective = objective or Objective.default(task)
        self._variational = variational
        found = choose_metrics(task, variational, chosen, model or Model())
        self.named = {each.column: each for each in found}
        self._summed: dict[str, Metric] = {}
        self.streaming: dict[str, StreamingMetric] = {}
        for each in found:
            if isinstance(each.metric, Metric):
                self._summed[each.column] = each.metric
            else:
                self.streaming[each.column] = each.metric
        self._slots: dict[str, dict[str, _Slot]] = {}  # By column, and then by the sum's name.
        self.size = 0
        self._lay_out()
        for column in self._summed:
            if self.named[column].chosen_as:
                self._try_result(column)

    @property
    def chosen(self) -> list[NamedMetric]:
        """The metrics that are not standard."""
        return [each for each in self.named.values() if each.chosen_as]

    def zeros(self) -> tf.Tensor:
        """Returns the packed sums of no examples."""
        return tf.zeros(self.size, tf.float64)

    def measure(self, loss: BatchLoss, y: tf.Tensor, kl: tf.Tensor | None = None) -> tf.Tensor:
        """Returns the packed sums of one batch. `kl` is a variational model's summed divergence."""
        by_metric = self._sums_of_batch(loss, y, kl)
        sums = [value for own in by_metric.values() for value in own.values()]
        if all(value.shape.rank == 0 and value.dtype == tf.float32 for value in sums):
            return tf.cast(tf.stack(sums), tf.float64)
        return tf.concat([tf.reshape(tf.cast(value, tf.float64), [-1]) for value in sums], 0)

    def sums(self, packed: tf.Tensor, column: str = "loss") -> Sums:
        """Returns the sums that a metric is given, by name. The loss has just the common ones.

        Only chosen metrics have sums that are arrays, and those are read in NumPy, not in a graph.
        """
        sums = {}
        common = self._slots[_common(self.named[column].head)]
        for name, slot in (common | self._slots[column]).items():
            if slot.shape:
                end = slot.start + math.prod(slot.shape)
                sums[name] = np.reshape(packed[slot.start : end], slot.shape)
            else:
                sums[name] = packed[slot.start]
        return sums

    def result(self, packed: tf.Tensor, column: str) -> tf.Tensor:
        """Returns the value of one metric that has sums, which is NaN if there were no labels."""
        with self.named[column].blamed():
            value = self._summed[column].result(self.sums(packed, column))
            return float(value) if self.named[column].chosen_as else value

    def results(self, packed: tf.Tensor) -> dict[str, tf.Tensor]:
        """Returns the value of every metric that has sums, by its column."""
        return {column: self.result(packed, column) for column in self._summed}

    def results_by_client(self, packed: np.ndarray) -> dict[str, np.ndarray]:
        """Takes a column of sums for each client, and returns what `results` would for each."""
        found = {}
        for column, metric in self._summed.items():
            if not self.named[column].chosen_as:  # A standard one takes all clients at once.
                found[column] = self.result(packed, column)
                continue
            found[column] = np.full(packed.shape[1], np.nan)
            with self.named[column].blamed():
                for client, own in enumerate(packed.T):
                    with _undefined_ignored():
                        found[column][client] = float(metric.result(self.sums(own, column)))
        return found

    def num_examples(self, packed: tf.Tensor) -> tf.Tensor:
        """Returns the number of examples in these sums, as an int64 tensor."""
        return tf.cast(packed[self._slots[_common(None)]["num_examples"].start], tf.int64)

    def _try_result(self, column: str) -> None:
        """Shows a mistake in a formula, such as a misspelt sum, before the run has any output."""
        sums = self.sums(np.ones(self.size), column)
        # These sums are made up, so the formula is not to blame if it is undefined for them.
        with self.named[column].blamed(), np.errstate(all="ignore"), _undefined_ignored():
            float(self._summed[column].result(sums))

    def _lay_out(self) -> None:
        """Traces the metrics once, to check them and learn the names and shapes of their sums."""
        task = self.task

        def trace(outputs: tf.Tensor, y: tf.Tensor, kl: tf.Tensor) -> None:
            loss = self.objective.compute(outputs, y)
            for column, sums in self._sums_of_batch(loss, y, kl, check=True).items():
                self._slots[column] = {}
                for name, value in sums.items():
                    self._slots[column][name] = _Slot(self.size, tuple(value.shape))
                    self.size += math.prod(value.shape)

        # With the batch's size unknown, an axis of fixed length cannot be that of the labels.
        outputs = tf.TensorSpec([None, *task.output_shape])
        tf_internals.wrap_function(trace, [outputs, self.objective.y_spec, tf.TensorSpec([])])

    def _sums_of_batch(
        self, loss: BatchLoss, y: tf.Tensor, kl: tf.Tensor | None, check: bool = False
    ) -> dict[str, dict[str, tf.Tensor]]:
        labels = self.objective.labels(y)
        by_column = {_common(None): _common_sums(self.task, loss, labels)}
        if self._variational:
            by_column[_common(None)]["kl"] = kl
        loss_of_target = {_common(None): loss}
        for head, own_loss in zip(self.task.heads, loss.heads, strict=True):
            own_labels = labels_of_head(labels, head)
            by_column[_common(head)] = _common_sums(head.task, own_loss, own_labels)
            loss_of_target[_common(head)] = own_loss
        for column, metric in self._summed.items():
            named = self.named[column]
            own_loss = loss_of_target[_common(named.head)]
            with named.blamed():
                terms = metric.measure(own_loss.predictions)
                if check and named.chosen_as:
                    _check_terms(terms, own_loss)
                by_column[column] = {
                    name: _sum_over_labels(terms[name], own_loss) for name in sorted(terms)
                }
        return by_column


def _common(head: Head | None) -> str:
    """Returns what stands in place of a column for the sums that a target's metrics all get."""
    return f"common sums of {head.name}" if head else "common sums"


def _common_sums(task: Task, loss: BatchLoss, y: tf.Tensor) -> dict[str, tf.Tensor]:
    num_labels = losses.count_labels(task, y)
    return {
        "loss": _sum_over_labels(loss.predictions.losses, loss),
        "num_labels": num_labels,
        "num_examples": tf.cast(tf.shape(y)[0], tf.float32) if task.label_shape else num_labels,
    }


def _undefined_ignored() -> contextlib.suppress:
    return contextlib.suppress(ArithmeticError, ValueError)


def _check_terms(terms: object, loss: BatchLoss) -> None:
    """Refuses what `measure` returned, unless it has a term for each label."""
    if not isinstance(terms, Mapping):
        raise TypeError(f"measure() must return a dict of tensors, not a {type(terms).__name__}")
    labels = loss.predictions.losses.shape
    for name, term in terms.items():
        shape = tf.convert_to_tensor(term).shape
        has_label_axes = shape[: labels.rank].is_compatible_with(labels) and shape[0] is None
        if not has_label_axes or not shape[labels.rank :].is_fully_defined():
            raise ValueError(
                f'measure() returned "{name}" with the shape {shape}, where the labels have '
                f"{labels}. Return a term for each label, which fedsim adds up."
            )


def _sum_over_labels(terms: tf.Tensor, loss: BatchLoss) -> tf.Tensor:
    if terms.dtype != tf.float64:
        terms = tf.cast(terms, tf.float32)
    label_axes = loss.predictions.losses.shape.rank
    further_axes = terms.shape.rank - label_axes
    if loss.mask is not None:
        mask = tf.reshape(loss.mask, [-1] + [1] * further_axes) if further_axes else loss.mask
        terms *= tf.cast(mask, terms.dtype)
    return tf.reduce_sum(terms, list(range(label_axes)) if further_axes else None)
