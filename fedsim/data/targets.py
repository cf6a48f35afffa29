"""From stored labels to a model's targets, scaled by what the training rows alone show."""

import dataclasses
from typing import NamedTuple

import numpy as np

from fedsim.base.errors import InputError
from fedsim.base.task import Task
from fedsim.data import classes, scaling
from fedsim.data.store.stored import Stored, StoredTarget


def has_numbers(stored: Stored) -> bool:
    """Returns whether any of a corpus's targets is a regression's."""
    targets = stored.traits.get("targets", [])
    return stored.kind == "regression" or any(not target["classes"] for target in targets)


class _Target(NamedTuple):
    stored: StoredTarget
    columns: slice  # Its place in a row of `y`.
    moments: scaling.Moments | None  # None if it is left as it is.


class TargetEncoder:
    """Scales each regression target if `standard`. The numbers of a vector share one scale."""

    def __init__(self, stored: Stored, y: np.ndarray, train_rows: np.ndarray, standard: bool):
        self._stored = stored
        rows_of_y = y.reshape(len(y), -1)
        [name, *_] = stored.details.get("labels", [""])
        only_target = StoredTarget(name=name, classes=stored.classes, width=rows_of_y.shape[1])
        self._targets: list[_Target] = []
        for target in stored.traits.get("targets", [only_target]):
            start = self._targets[-1].columns.stop if self._targets else 0
            columns = slice(start, start + target["width"])
            moments = None
            if standard and not target["classes"]:
                values = rows_of_y[train_rows, columns].reshape(-1)
                moments = scaling.moments(values, np.arange(len(values)))
            self._targets.append(_Target(target, columns, moments))
        self.scales = standard and has_numbers(stored)

    def __call__(self, y: np.ndarray) -> np.ndarray:
        """Returns stored labels as the task's `y`."""
        if self._stored.kind == "classification":
            return y
        encoded = y.reshape(len(y), -1).astype(np.float32)
        for _, columns, moments in self._targets:
            if moments:
                values = y.reshape(encoded.shape)[:, columns]
                encoded[:, columns] = (values - moments.mean) / moments.deviation
        return encoded.reshape(y.shape)

    def of(self, source: Stored) -> np.ndarray:
        """Returns the `y` of all examples of a corpus, which may be another with such labels."""
        if source.traits.get("targets") != self._stored.traits.get("targets"):
            raise InputError(
                f"The corpora {source.id} and {self._stored.id} differ in their labels or classes, "
                "so a model of one cannot be scored on the other. Train both on the same labels."
            )
        return self(source.array("y"))

    def task(self, example: np.ndarray) -> Task:
        """Returns the task of these targets, given an array of one encoded input."""
        targets = tuple(
            (target.stored["name"], self._task_of(target, example)) for target in self._targets
        )
        _, first = targets[0]
        if self._stored.kind == "multi_output":
            num_outputs = sum(task.num_outputs for _, task in targets)
            return Task(
                "multi_output", first.input_shape, first.input_dtype, num_outputs, targets=targets
            )
        if self._stored.kind == "multi_label":
            labels = tuple(self._stored.classes)
            return dataclasses.replace(first, kind="multi_label", classes=labels)
        return first

    def _task_of(self, target: _Target, example: np.ndarray) -> Task:
        names = target.stored["classes"]
        moments = target.moments
        return Task(
            "classification" if names else "regression",
            input_shape=example.shape[1:],
            input_dtype=example.dtype.name,
            num_outputs=len(names) or target.stored["width"],
            target_mean=moments.mean.item() if moments else 0.0,
            target_scale=moments.deviation.item() if moments else 1.0,
            classes=classes.as_written(names, target.stored["name"], self._stored),
        )
