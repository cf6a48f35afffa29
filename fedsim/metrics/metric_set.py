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

from fedsim.base import parts
from fedsim.base.errors import InputError
from fedsim.base.task import Task
from fedsim.metrics import losses, standard
from fedsim.metrics.config import METRICS, column_name
from fedsim.metrics.losses import BatchLoss
from fedsim.metrics.metric import Metric, Sums

_FLAG = "eval_metrics"
_COMMON = "common sums"  # In place of a metric's name: the sums that every metric is given.
_OTHER_COLUMNS = ("num_examples", "num_clients", "non_finite_clients", "by_client")


class _Slot(NamedTuple):
    """Where a sum lies in the packed vector."""

    start: int
    shape: tuple[int, ...]


class MetricSet:
    """A task's standard metrics, and any more that `--eval_metrics` chose."""

    def __init__(self, task: Task, variational: bool, chosen: Sequence[str] = ()):
        self.task = task
        self._variational = variational
        self._metrics = standard.for_task(task, variational)
        self._chosen_as: dict[str, str] = {}  # The value of the option, by the name of the column.
        for value in chosen:
            self._add(value)
        self._slots: dict[str, dict[str, _Slot]] = {}  # By metric, and then by the sum's name.
        self.size = 0
        self._lay_out()
        for metric in self._chosen_as:
            self._try_result(metric)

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

    def sums(self, packed: tf.Tensor, metric: str = _COMMON) -> Sums:
        """Returns the sums that a metric is given, by name.

        Only chosen metrics have sums that are arrays, and those are read in NumPy, not in a graph.
        """
        sums = {}
        for name, slot in (self._slots[_COMMON] | self._slots[metric]).items():
            if slot.shape:
                end = slot.start + math.prod(slot.shape)
                sums[name] = np.reshape(packed[slot.start : end], slot.shape)
            else:
                sums[name] = packed[slot.start]
        return sums

    def result(self, packed: tf.Tensor, metric: str) -> tf.Tensor:
        """Returns one metric's value, which is NaN if there were no labels.

        A standard metric also takes a matrix with a column a client, and gives each one's value.
        """
        with self._blamed(metric):
            value = self._metrics[metric].result(self.sums(packed, metric))
            return float(value) if metric in self._chosen_as else value

    def results(self, packed: tf.Tensor) -> dict[str, tf.Tensor]:
        """Returns the value of every metric, by name."""
        return {metric: self.result(packed, metric) for metric in self._metrics}

    def num_examples(self, packed: tf.Tensor) -> tf.Tensor:
        """Returns the number of examples in these sums, as an int64 tensor."""
        return tf.cast(packed[self._slots[_COMMON]["num_examples"].start], tf.int64)

    def _add(self, value: str) -> None:
        name = column_name(value)
        if name in self._metrics or name in _OTHER_COLUMNS:
            raise InputError(
                f'--{_FLAG}: there is already a column "{name}". Remove {value}, or rename it.'
            )
        metric = parts.build(_FLAG, value, METRICS, Metric, self.task)
        if self.task.kind not in metric.tasks:
            raise InputError(
                f"--{_FLAG}={value} is for {' or '.join(metric.tasks)}, but this is a "
                f"{self.task.kind} task. Remove it."
            )
        self._metrics[name] = metric
        self._chosen_as[name] = value

    def _try_result(self, name: str) -> None:
        """Shows a mistake in a formula, such as a misspelt sum, before the run has any output."""
        sums = self.sums(np.ones(self.size), name)
        # These sums are made up, so the formula is not to blame if it is undefined for them.
        undefined = contextlib.suppress(ArithmeticError, ValueError)
        with self._blamed(name), np.errstate(all="ignore"), undefined:
            float(self._metrics[name].result(sums))

    def _lay_out(self) -> None:
        """Traces the metrics once, to check them and learn the names and shapes of their sums."""
        task = self.task

        def trace(outputs: tf.Tensor, y: tf.Tensor, kl: tf.Tensor) -> None:
            loss = losses.compute(task, outputs, y)
            for name in self._chosen_as:
                with self._blamed(name):
                    _check_terms(self._metrics[name].measure(loss.predictions), loss)
            for metric, sums in self._sums_of_batch(loss, y, kl).items():
                self._slots[metric] = {}
                for name, value in sums.items():
                    self._slots[metric][name] = _Slot(self.size, tuple(value.shape))
                    self.size += math.prod(value.shape)

        # With the batch's size unknown, an axis of fixed length cannot be that of the labels.
        tokens = task.label_shape if task.kind == "text" else ()
        specs = [
            tf.TensorSpec([None, *tokens, task.num_outputs]),
            tf.TensorSpec([None, *task.label_shape], task.label_dtype),
            tf.TensorSpec([]),
        ]
        tf.compat.v1.wrap_function(trace, specs)

    def _sums_of_batch(
        self, loss: BatchLoss, y: tf.Tensor, kl: tf.Tensor | None
    ) -> dict[str, dict[str, tf.Tensor]]:
        num_labels = losses.count_labels(self.task, y)
        num_examples = tf.cast(tf.shape(y)[0], tf.float32) if self.task.label_shape else num_labels
        common = {
            "loss": _sum_over_labels(loss.predictions.losses, loss),
            "num_labels": num_labels,
            "num_examples": num_examples,
        }
        if self._variational:
            common["kl"] = kl
        by_metric = {_COMMON: common}
        for name, metric in self._metrics.items():
            with self._blamed(name):
                terms = metric.measure(loss.predictions)
                by_metric[name] = {key: _sum_over_labels(terms[key], loss) for key in sorted(terms)}
        return by_metric

    def _blamed(self, metric: str) -> contextlib.AbstractContextManager[None]:
        return parts.blamed(_FLAG, self._chosen_as.get(metric, metric))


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
