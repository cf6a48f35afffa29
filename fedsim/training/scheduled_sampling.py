"""Who takes part in a round, when a clock or a selection decides that."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fedsim.base.arrays import empty_aligned
from fedsim.clock.schedule import Plan, Schedule
from fedsim.clock.synchronous import ALL_STEPS
from fedsim.data.corpus import Split
from fedsim.runtime.clients import Vectors
from fedsim.training.cohort_sampling import Draw, Sampler
from fedsim.training.cohorts import Assignments
from fedsim.training.rows import Outcome, Row

Arrays = dict[str, np.ndarray]


class ScheduledSampler(Sampler):
    """Turns a schedule's plans into draws, and keeps the models that clients are training from.

    Only `commit` lets a checkpoint see a round, so an interrupt always finds a whole one to save.
    """

    def __init__(
        self,
        split: Split,
        schedule: Schedule,
        download: Callable[[Any], np.ndarray] | None,
        notes: list[tuple[str, str]],
    ):
        """`download` makes a version of the server's state, where rounds are asynchronous."""
        self.notes = notes
        self.schedule = schedule
        self._split = split
        self._download = download
        self._is_timed = schedule.config.setting("client_profiles") is not None
        self._versions: dict[int, np.ndarray] = {}
        self._plan: Plan | None = None  # Of the round that is being computed.
        self._losses: np.ndarray | None = None  # Set once it has been.
        self._committed = self._changing_arrays()

    @property
    def first_row(self) -> Row:
        return {"clock/seconds": 0.0} if self._is_timed else {}

    def draw(self, round_num: int, state: Any = None) -> Draw:
        self.commit()
        plan = self._plan = self.schedule.plan(round_num)
        if self._download:
            self._versions[round_num - 1] = self._download(state)
        clients = plan.attendance.arrived
        assignments = _cut_to(plan.max_steps)
        if plan.versions is not None:
            assignments = _from_versions(clients, plan.versions, self._versions, round_num - 1)
        in_use = self.schedule.versions_in_use()
        self._versions = {key: model for key, model in self._versions.items() if key in in_use}
        return Draw(self._split, clients, plan.row, assignments)

    def example(self, state: Any) -> Draw:
        clients = np.array([self._split.sizes.argmax()])
        is_cut = self.schedule.config.late_clients == "cut"
        assignments = _cut_to(np.array([ALL_STEPS]) if is_cut else None)
        if self._download:
            assignments = _from_versions(clients, np.array([0]), {0: self._download(state)}, 0)
        return Draw(self._split, clients, {}, assignments)

    def finish(self, outcome: Outcome) -> Row:
        assert self._plan
        self._losses = np.zeros((0, 2)) if outcome.losses is None else outcome.losses
        if not self._is_timed:
            return {}
        attendance = self._plan.attendance
        row: Row = {
            "clock/seconds": self.schedule.clients.now,
            "clients/late": len(attendance.late),
            "clients/lost": len(attendance.lost),
        }
        if "bytes/down" in outcome.row:  # The process counts a download for each update it makes.
            num_others = self._plan.num_downloads - len(attendance.arrived)
            down_bytes = self.schedule.devices.costs.down_bytes
            row["bytes/down"] = outcome.row["bytes/down"] + num_others * down_bytes
        return row

    def commit(self) -> None:
        if self._plan is None or self._losses is None:
            return
        self._committed = self._changing_arrays()
        round_num = self.schedule.clients.round_num
        self.schedule.history.record(round_num, self._plan.attendance, self._losses)
        self._plan = None
        self._losses = None

    def participants(self, rounds: range) -> np.ndarray:
        return self.schedule.history.participants(rounds)

    def to_arrays(self) -> Arrays:
        self.schedule.selector.warn_of_unsaved_changes()
        return self._committed | _under("history", self.schedule.history.to_arrays())

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._plan = None
        self._losses = None
        self.schedule.restore(_within("schedule", arrays))
        self.schedule.history.restore(_within("history", arrays))
        self.schedule.selector.restore(_within("selection", arrays))
        self._versions = {int(key): model for key, model in _within("versions", arrays).items()}
        self._committed = self._changing_arrays()

    def _changing_arrays(self) -> Arrays:
        """Returns what `draw` changes. A version never changes, so it needs no copy."""
        return {
            **_under("schedule", self.schedule.to_arrays()),
            **_under("selection", self.schedule.selector.memory()),
            **_under("versions", self._versions),
        }


def _cut_to(max_steps: np.ndarray | None) -> Assignments | None:
    """Gives each client its limit of steps, in a run that has such limits."""
    return None if max_steps is None else Assignments([_numbers(max_steps)], bytes_a_client=0)


def _from_versions(
    clients: np.ndarray, versions: np.ndarray, models: Mapping[int, np.ndarray], newest: int
) -> Assignments:
    """Gives each client the model that it downloaded. `clients` are in order."""
    size = len(models[newest])

    def load(keys: np.ndarray) -> np.ndarray:
        rows = empty_aligned((len(keys), size), np.float32)
        return np.stack([models[key] for key in keys.tolist()], out=rows)

    earlier_updates = np.arange(len(clients)) - clients.searchsorted(clients)
    vectors = [_numbers(newest - versions, earlier_updates), Vectors(load, versions)]
    return Assignments(vectors, bytes_a_client=4 * size)


def _numbers(*columns: np.ndarray) -> Vectors:
    rows = np.column_stack(columns).astype(np.float32)
    return Vectors(rows.__getitem__, np.arange(len(rows)))


def _under(folder: str, arrays: Mapping[Any, np.ndarray]) -> Arrays:
    return {f"{folder}/{name}": array for name, array in arrays.items()}


def _within(folder: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    prefix = f"{folder}/"
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}
