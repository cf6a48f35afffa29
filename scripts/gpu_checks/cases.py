"""A case, as it passes between the two halves: JSON and arrays in one file. Needs only NumPy."""

import dataclasses
import json

import numpy as np
import workload

from fedsim.base.task import Task
from fedsim.runtime.compiler import plan

_CLASSES = {
    kind.__name__: kind
    for kind in (Task, plan.Plan, plan.Slot, plan.ServerStep, plan.ClientPass, plan.Node)
} | {"Function": plan.Function}


@dataclasses.dataclass
class Case:
    name: str
    task: Task
    train: plan.Plan
    evaluate: plan.Plan
    state: list  # The initial one. A workload's leaves out the weights, which it makes again.
    splits: list | None  # (sizes, x, y) to train on and to score on. None for a workload.
    cohorts: list  # Of each round.
    usual_size: int
    batch_size: int | None
    window_mode: str
    memory_size: int
    loss_place: int  # Of the training loss among the results of `train`.
    reference: list  # On streams: the loss of each of three rounds, and then of an evaluation.
    frozen: dict  # The frozen weights that its plans name.
    drift: float  # How far those move, for a workload, if its first weights change in the last bit.


class Split:
    def __init__(self, sizes, x, y):
        self.ids = list(range(len(sizes)))
        self.sizes = np.asarray(sizes)
        self._starts = np.cumsum(sizes) - sizes
        self._arrays = x, y

    def load(self, clients):
        rows = [self._starts[client] + np.arange(self.sizes[client]) for client in clients]
        return tuple(array[np.concatenate([*rows, []]).astype(int)] for array in self._arrays)


def splits_of(work):
    return [(work.sizes, work.x, work.y), ([len(work.probe[1])], *work.probe)]


def save(case, folder):
    arrays = {}

    def plain(value):
        if isinstance(value, np.ndarray | np.generic):
            arrays[name := f"array_{len(arrays)}"] = value
            return {"array": name}
        if type(value) in _CLASSES.values():
            fields = value if isinstance(value, tuple) else vars(value).values()
            return {"class": type(value).__name__, "fields": [plain(field) for field in fields]}
        if isinstance(value, dict):
            return {"dict": {key: plain(part) for key, part in value.items()}}
        if isinstance(value, tuple):
            return {"tuple": [plain(part) for part in value]}
        return [plain(part) for part in value] if isinstance(value, list) else value

    text = json.dumps(plain(vars(case)))
    np.savez_compressed(folder / f"{case.name}.npz", json=np.bytes_(text), **arrays)


def load(path, work=None):
    """`work` is the case's workload, if the caller has made it already."""
    with np.load(path) as arrays:

        def rebuilt(value):
            if "array" in value:
                return arrays[value["array"]]
            if "class" in value:
                return _CLASSES[value["class"]](*value["fields"])
            return tuple(value["tuple"]) if "tuple" in value else value.get("dict", value)

        case = Case(**json.loads(arrays["json"].item(), object_hook=rebuilt))
    if case.splits is None:
        work = work or workload.load(case.name)
        case.splits = splits_of(work)
        case.state = [*work.initial_weights(), *case.state]
    return case
