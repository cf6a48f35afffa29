"""Some clients' data, in the form that a process takes."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fedsim.base.errors import InputError
from fedsim.base.model import ClientData
from fedsim.base.task import Task
from fedsim.runtime.clients import CorpusCohort, Examples, Vectors
from fedsim.training.rows import ClientEvent
from fedsim.windows.cohort import Batching, CohortWindows

if TYPE_CHECKING:  # scripts/check_gpu uses this file where the readers of data are not installed.
    from fedsim.data.corpus import Split


class ExtraInput(NamedTuple):
    """What else each client is given. A member of the cohort is then (data, these tensors)."""

    describe: Callable[[np.ndarray], Examples | Vectors | list[Examples | Vectors]]
    bytes_a_client: int


class Assignments(NamedTuple):
    """What the clock tells each member of a cohort. These vectors follow any `ExtraInput`."""

    vectors: list[Vectors]  # Each has a place for each client that was drawn.
    bytes_a_client: int


class SplitCohort(CorpusCohort):
    """Some clients of a split, with the windows that they get in one pass."""

    def __init__(
        self,
        split: "Split",
        task: Task,
        clients: np.ndarray,
        batching: Batching,
        extra_input: ExtraInput | None = None,
        usual_size: int = 0,
        assignments: Assignments | None = None,
    ):
        self._split = split
        self._batching = batching
        self._extra_input = extra_input
        self.windows = CohortWindows(batching, clients, split.sizes)
        self.clients = self.windows.tried
        self.usual_size = usual_size or len(clients)
        self.lane_limits = batching.windows.lanes
        self._examples = split.sizes[self.clients]
        self._example_bytes = math.prod(task.input_shape) * np.dtype(task.input_dtype).itemsize
        self._other_bytes = extra_input.bytes_a_client if extra_input else 0
        self._assigned: list[Vectors] = []
        if assignments:
            is_tried = ~np.isin(clients, self.windows.skipped)
            self._assigned = [
                Vectors(load, places[is_tried]) for load, places in assignments.vectors
            ]
            self._other_bytes += assignments.bytes_a_client

    def __len__(self) -> int:
        return len(self.clients)

    def __getitem__(self, member: Any) -> Any:
        tensors = tuple(column.of(0) for column in self.pack(np.array([member])))
        count = len(ClientData._fields)
        data = ClientData(*tensors[:count])
        return (data, tensors[count:]) if tensors[count:] else data

    @property
    def sizes(self) -> np.ndarray:
        return self._examples * self._example_bytes + self._other_bytes

    def describe(self, members: np.ndarray) -> list[Examples | Vectors]:
        clients = self.clients[members]
        batches = self._batching.of(clients, self._examples[members])
        examples = Examples(self._split, places=clients, numbers=clients, batches=batches)
        extra = self._extra_input.describe(clients) if self._extra_input else []
        assigned = [Vectors(load, places[members]) for load, places in self._assigned]
        return [examples, *(extra if isinstance(extra, list) else [extra]), *assigned]

    def shrink(self, member: int) -> bool:
        client = int(self.clients[member])
        if self._batching.mode == "whole":
            raise InputError(
                f"Client {self._split.ids[client]!r} ran out of memory, and a model with batch "
                "norm cannot add up a batch in parts. Pass --resume with --window_mode=step, "
                "which takes a step on each part, or lower --client_batch_size."
            )
        return self.windows.shrink(client)

    def settle(self, member: int, fitted: bool) -> None:
        self.windows.settle(int(self.clients[member]), fitted)

    def events(self, phase: str) -> list[ClientEvent]:
        """Returns what became of the clients' windows in this pass."""
        ids = self._split.ids
        windows = self.windows
        events = []
        for client, size in windows.shrinks:
            events.append(ClientEvent(phase, ids[client], "window_shrank", size))
        for client in windows.skipped:
            events.append(ClientEvent(phase, ids[client], "out_of_memory"))
        for client, size in windows.growths:
            events.append(ClientEvent(phase, ids[client], "window_grew", size))
        return events
