"""Metrics that are no sums in a graph, and are computed from the model's outputs instead.

Evaluation fetches the outputs of some clients at a time, so they are never all in memory.
"""

import itertools
from typing import NamedTuple, Protocol, Self

import numpy as np

from fedsim.base.task import NO_LABEL, Head, Task


class Scored(NamedTuple):
    """Some clients' labels and outputs, in the shapes and units of `Predictions`."""

    labels: np.ndarray
    outputs: np.ndarray
    owners: np.ndarray  # Which of the clients each row belongs to. The numbers never fall.

    def take(self, rows: np.ndarray | slice) -> Self:
        return type(self)(*(array[rows] for array in self))

    def of_target(self, task: Task, head: Head | None) -> "Scored":
        """Given a row an example, as the model has them, returns a row a label of one target."""
        labels, outputs, owners = self
        if head:
            task = head.task
            labels = labels[:, head.labels].astype(task.label_dtype).reshape(-1, *task.label_shape)
            outputs = outputs[:, head.outputs]
        if task.kind == "text":
            is_real = labels != NO_LABEL
            return Scored(labels[is_real], outputs[is_real], owners.repeat(is_real.sum(1)))
        if task.kind == "regression":
            standardised = np.array([labels.reshape(outputs.shape), outputs], np.float64)
            labels, outputs = standardised * task.target_scale + task.target_mean
        return Scored(labels, outputs, owners)


class Tally(Protocol):
    """What a metric remembers of the rows that it has been shown."""

    def add(self, scored: Scored) -> None: ...

    def result(self) -> float:
        """Returns the value over all the rows so far, of which there is at least one."""


class StreamingMetric:
    """A metric of one target."""

    tasks: tuple[str, ...] = ("classification", "regression", "text", "multi_label")
    note = ""  # What was inferred about it, which a run prints as it starts.

    def __init__(self, task: Task):
        self.task = task

    def start(self) -> Tally:
        """Returns the tally of no rows."""
        raise NotImplementedError

    def by_client(self, scored: Scored, num_clients: int) -> np.ndarray:
        """Returns the value on each client, or NaN where it has none."""
        values = np.full(num_clients, np.nan)
        bounds = scored.owners.searchsorted(np.arange(num_clients + 1))
        for client, (start, end) in enumerate(itertools.pairwise(bounds)):
            if end > start:
                values[client] = self.of_client(scored.take(slice(start, end)))
        return values

    def of_client(self, scored: Scored) -> float:
        """Returns the value on one client's rows."""
        tally = self.start()
        tally.add(scored)
        return tally.result()
