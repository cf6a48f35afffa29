"""A metric of Keras, or a user's subclass of one, as a streaming metric."""

from typing import Any

import numpy as np
import tensorflow as tf

from fedsim.base.model import OutputForm
from fedsim.base.task import Task
from fedsim.metrics import forms, keras_parts
from fedsim.metrics.forms import Form
from fedsim.metrics.streaming import Scored, StreamingMetric, Tally

_ROWS_AT_ONCE = 4096  # Some of Keras's metrics hold hundreds of values for each row.


class KerasMetric(StreamingMetric):
    """One Keras object serves every tally, each of which keeps the values of its variables."""

    def __init__(self, task: Task, metric: Any, returned: OutputForm, is_compiled: bool):
        """`metric` is an instance, or a function whose mean over the examples is wanted."""
        super().__init__(task)
        candidates = forms.candidates(metric, task, returned, is_compiled)
        if not keras_parts.is_a("Metric", metric):
            import tf_keras

            metric = tf_keras.metrics.MeanMetricWrapper(metric)
        self._metric = metric
        errors = []
        for form in candidates:
            try:
                self._set_up(form)
                return
            except Exception as error:
                errors.append(error)
        raise errors[0]

    def start(self) -> Tally:
        return _Variables(self)

    def _set_up(self, form: Form) -> None:
        """Tries the metric on made-up rows, which also makes the variables that it makes late."""
        metric = self._metric
        labels, outputs = map(tf.constant, forms.made_up_rows(self.task))
        metric.update_state(*form.present(labels, outputs))
        num_values = np.asarray(metric.result(), float).size
        metric.reset_state()
        self.initial = [tf.identity(variable) for variable in metric.variables]

        def update(
            state: list[tf.Tensor], labels: tf.Tensor, outputs: tf.Tensor
        ) -> tuple[list[tf.Tensor], tf.Tensor]:
            for variable, value in zip(metric.variables, state, strict=True):
                variable.assign(value)
            metric.update_state(*form.present(labels, outputs))
            return [tf.identity(variable) for variable in metric.variables], metric.result()

        self.specs = [
            tf.TensorSpec([None, *each.shape[1:]], each.dtype) for each in (labels, outputs)
        ]
        self.update = tf.function(update).get_concrete_function(self.initial, *self.specs)
        self.note = f"is given {form}"
        if num_values > 1:
            self.note += f"; the mean of its {num_values} values is recorded"


class _Variables:
    def __init__(self, metric: KerasMetric):
        self._metric = metric
        self._state = metric.initial
        self._result = np.nan

    def add(self, scored: Scored) -> None:
        labels_spec, outputs_spec = self._metric.specs
        for start in range(0, len(scored.labels), _ROWS_AT_ONCE):
            part = scored.take(slice(start, start + _ROWS_AT_ONCE))
            labels = tf.constant(part.labels, labels_spec.dtype)
            outputs = tf.constant(part.outputs, outputs_spec.dtype)
            self._state, self._result = self._metric.update(self._state, labels, outputs)

    def result(self) -> float:
        return float(np.mean(self._result))
