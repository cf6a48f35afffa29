"""A function in scikit-learn's style, such as `matthews_corrcoef(y_true, y_pred)`, as a metric.

It is called once with the examples of all clients, so its memory grows with their number.
"""

import inspect
import re
import warnings
from collections.abc import Callable

import numpy as np
import scipy.special

from fedsim.base.task import Task
from fedsim.metrics import forms
from fedsim.metrics.streaming import Scored, StreamingMetric, Tally


class FunctionMetric(StreamingMetric):
    """The name of its second parameter says whether it takes classes or their probabilities."""

    def __init__(self, task: Task, function: Callable[..., object]):
        super().__init__(task)
        self._function = function
        _, second, *_ = inspect.signature(function).parameters
        self._takes_probabilities = re.search("score|prob", second) is not None
        self.note = f"is given {self._describe()}"
        labels, outputs = forms.made_up_rows(task)
        try:
            self.call(*self.present(Scored(labels, outputs, np.zeros(len(labels)))))
        except ValueError as error:
            # The made-up rows lack some of many classes, for which a function is not to blame.
            if len(labels) > task.num_outputs:
                raise ValueError(f"{error} (It {self.note}.)") from error
        except Exception as error:
            raise TypeError(f"{error} (It {self.note}.)") from error

    def start(self) -> Tally:
        return _AllRows(self)

    def of_client(self, scored: Scored) -> float:
        try:
            return super().of_client(scored)
        except (ValueError, ArithmeticError):  # Such as an AUC on a client of one class.
            return np.nan

    def present(self, scored: Scored) -> tuple[np.ndarray, np.ndarray]:
        """Returns the function's two arguments."""
        labels, outputs, _ = scored
        task = self.task
        if task.kind == "regression":
            return (labels, outputs) if task.label_shape else (labels[:, 0], outputs[:, 0])
        if task.kind == "multi_label":
            probabilities = scipy.special.expit(outputs.astype(float))
            predicted = (outputs > 0).astype(int)
        else:
            probabilities = scipy.special.softmax(outputs.astype(float), axis=1)
            predicted = outputs.argmax(axis=1)
        if task.is_binary:
            labels = labels == task.positive_class
            predicted = (predicted == task.positive_class).astype(int)
            probabilities = probabilities[:, task.positive_class]
        return labels.astype(int), probabilities if self._takes_probabilities else predicted

    def call(self, y_true: np.ndarray, y_pred: np.ndarray) -> float:
        """Returns the function's value, or the mean if it gives one for each example."""
        with warnings.catch_warnings():  # Each small client would get a warning in each round.
            warnings.simplefilter("ignore")
            values = np.asarray(self._function(y_true, y_pred), float)
        if values.size != 1 and values.shape[0] != len(y_true):
            raise TypeError(f"it returned the shape {list(values.shape)}. Return one number")
        return float(values.mean())

    def _describe(self) -> str:
        if self.task.kind == "regression":
            return "the targets and the predictions"
        labels = "the classes by number"
        if self.task.is_binary:
            labels = "1 for the positive class and 0 for the other"
        elif self.task.kind == "multi_label":
            labels = "the labels as 0 or 1"
        if self._takes_probabilities:
            return f"{labels}, and their probabilities"
        return f"{labels}, as they are and as predicted; a parameter y_score gets probabilities"


class _AllRows:
    def __init__(self, metric: FunctionMetric):
        self._metric = metric
        self._parts: list[tuple[np.ndarray, np.ndarray]] = []

    def add(self, scored: Scored) -> None:
        self._parts.append(self._metric.present(scored))

    def result(self) -> float:
        return self._metric.call(*map(np.concatenate, zip(*self._parts, strict=True)))
