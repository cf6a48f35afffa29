"""From a model's outputs to columns in the data's own labels and units."""

import re
from collections.abc import Callable, Sequence

import numpy as np
from scipy import special

from fedsim.base.task import Head, Task
from fedsim.data.encoding.description import Description

Columns = dict[str, np.ndarray]
Labeller = Callable[[Sequence[str]], np.ndarray]  # From the names of classes to their values.

_INTEGER = re.compile(r"[-+]?(0|[1-9]\d{0,17})")
_DECIMAL = re.compile(r"[-+]?(0|[1-9]\d{0,14})(\.\d+)?(e[-+]?\d+)?")


def typed(classes: Sequence[str]) -> np.ndarray:
    """Returns the classes as integers, floats or booleans, if that loses nothing, or as text."""
    values: list[object] = []
    if all(map(_INTEGER.fullmatch, classes)):
        values = [int(name) for name in classes]
    elif all(map(_DECIMAL.fullmatch, classes)):
        values = [float(name) for name in classes]
    elif all(name.lower() in ("false", "true") for name in classes):
        values = [name.lower() == "true" for name in classes]
    return np.array(values) if len(set(values)) == len(classes) else np.array(classes, object)


def targets_of(task: Task) -> list[Head]:
    """Returns a task's several targets, or its only one, which has no name."""
    return task.heads or [Head("", task, slice(None), slice(0, task.num_outputs))]


def column(*parts: str) -> str:
    """Returns a name such as "probability/outcome/ill". A target with no name adds nothing."""
    return "/".join(filter(None, parts))


class Answers:
    """Makes the columns: every target's prediction, and then the probabilities."""

    def __init__(self, description: Description, labeller: Labeller = typed):
        task = Task.from_json(description["task"])
        self._targets = targets_of(task)
        self._labels = {name: labeller(own.classes) for name, own, _, _ in self._targets}
        if task.kind == "multi_label":
            words = description["answers"]
            self._labels = {name: labeller(words.get(name, ["0", "1"])) for name in task.classes}

    def __call__(self, outputs: np.ndarray) -> Columns:
        predictions: Columns = {}
        probabilities: Columns = {}
        for name, task, _, place in self._targets:
            own = outputs[:, place].astype(np.float64)
            if task.kind == "regression":
                predictions |= _numbers(name, own * task.target_scale + task.target_mean)
                continue
            if task.kind == "multi_label":
                chances = special.expit(own)
                for label, is_present in zip(task.classes, own.T > 0, strict=True):
                    predictions[column("prediction", label)] = self._labels[label].take(is_present)
            else:
                chances = special.softmax(own, axis=1)
                predictions[column("prediction", name)] = self._labels[name][own.argmax(axis=1)]
            for label, values in zip(task.classes, chances.T, strict=True):
                probabilities[column("probability", name, label)] = values
        return predictions | probabilities


def _numbers(name: str, values: np.ndarray) -> Columns:
    if values.shape[1] == 1:
        return {column("prediction", name): values[:, 0]}
    return {column("prediction", name, str(index)): each for index, each in enumerate(values.T)}
