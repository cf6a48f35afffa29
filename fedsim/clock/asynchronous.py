"""Rounds that overlap: some clients are always at work, and a full buffer updates the model.

The clock goes from event to event. At each time, the updates that are due arrive first, in the
order in which their clients started. Then new clients take the free places, and download the newest
model. Nothing is computed until a buffer is full, so an update that is lost costs nothing.
"""

import dataclasses
import heapq
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fedsim.clock.config import ClockConfig
from fedsim.clock.costs import TOLERANCE
from fedsim.clock.history import Attendance
from fedsim.clock.schedule import Devices, NobodyLeftError, Plan, Schedule
from fedsim.clock.selector import Selector

# After so many events in a row in which no update was on its way, none ever will be.
_MAX_FRUITLESS_EVENTS = 20_000


class Buffering(NamedTuple):
    """How an asynchronous server works."""

    concurrency: int  # The clients that are at work at once.
    buffer_size: int  # The updates that make a round.
    max_staleness: int | None
    # Whether a client starts again only after the round that uses its update. It must, if it keeps
    # a state, since that round computes the state.
    clients_wait: bool


class _Job(NamedTuple):
    """A client at work. Jobs sort by when they end."""

    ends: float
    number: int  # Jobs are numbered as they start.
    client: int
    version: int
    arrives: bool  # If not, it ends by going offline.


@dataclasses.dataclass
class _Events:
    """What has happened in the round so far."""

    selected: list[int] = dataclasses.field(default_factory=list)
    lost: list[int] = dataclasses.field(default_factory=list)
    buffer: list[_Job] = dataclasses.field(default_factory=list)
    num_fruitless: int = 0


class Asynchronous(Schedule):
    """A round is one update of the server's model. Version N is the model after round N."""

    def __init__(
        self, config: ClockConfig, devices: Devices, selector: Selector, buffering: Buffering
    ):
        self._is_busy = devices.sizes == 0  # Those would fill the buffer with nothing.
        super().__init__(config, devices, selector, self._is_busy)
        self._buffering = buffering
        self._jobs: list[_Job] = []  # A heap.
        self._num_started = 0
        self._num_on_their_way = 0

    def plan(self, round_num: int) -> Plan:
        rng = self._begin(round_num)
        newest = round_num - 1
        late = self._stop_stale_jobs(newest)
        events = _Events()
        while len(events.buffer) < self._buffering.buffer_size:
            if self._jobs and self._jobs[0].ends <= self.clients.now * (1 + TOLERANCE):
                self._end_job(events)
            else:
                self._fill_places(newest, rng, events)
                self._wait_for_next_event(events)

        buffer = sorted(events.buffer, key=lambda job: (job.client, job.number))
        arrived = np.array([job.client for job in buffer])
        versions = np.array([job.version for job in buffer])
        if self._buffering.clients_wait:
            self._is_busy[arrived] = False
        selected, late_clients, lost = (
            np.array(clients, np.int64) for clients in (events.selected, late, events.lost)
        )
        staleness = newest - versions
        row = {"staleness/mean": float(staleness.mean()), "staleness/max": int(staleness.max())}
        attendance = Attendance(selected, arrived, late_clients, lost)
        return Plan(attendance, len(selected), row, versions=versions)

    def versions_in_use(self) -> set[int]:
        return {job.version for job in self._jobs if job.arrives}

    def to_arrays(self) -> dict[str, np.ndarray]:
        jobs = np.array(self._jobs, np.float64).reshape(-1, len(_Job._fields))
        return super().to_arrays() | {"jobs": jobs, "num_started": np.array(self._num_started)}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        super().restore(arrays)
        self._num_started = int(arrays["num_started"])
        self._jobs = []
        self._is_busy[:] = self.devices.sizes == 0
        self._num_on_their_way = 0
        for ends, number, client, version, arrives in arrays["jobs"].tolist():
            self._start(_Job(ends, int(number), int(client), int(version), bool(arrives)))

    def _fill_places(self, version: int, rng: np.random.Generator, events: _Events) -> None:
        num_free = self._buffering.concurrency - len(self._jobs)
        if not num_free:
            return
        now = self.clients.now
        clients = self.selector.select(self.clients, num_free, rng)
        leaving = [math.inf] * len(clients)
        if not self.devices.availability.is_constant:
            leaving = self.devices.availability.online_until(clients, now).tolist()
        for client, leaves in zip(clients.tolist(), leaving, strict=True):
            finishes = now + self.clients.seconds.item(client)
            arrives = finishes <= leaves * (1 + TOLERANCE)
            self._start(_Job(min(finishes, leaves), self._num_started, client, version, arrives))
            self._num_started += 1
            events.selected.append(client)

    def _start(self, job: _Job) -> None:
        heapq.heappush(self._jobs, job)
        self._is_busy[job.client] = True
        self._num_on_their_way += job.arrives

    def _end_job(self, events: _Events) -> None:
        job = heapq.heappop(self._jobs)
        self._is_busy[job.client] = job.arrives and self._buffering.clients_wait
        self._num_on_their_way -= job.arrives
        if job.arrives:
            events.buffer.append(job)
        else:
            events.lost.append(job.client)

    def _wait_for_next_event(self, events: _Events) -> None:
        """The next event is the end of a job or, if a place is free, a client coming online."""
        later = self._jobs[0].ends if self._jobs else math.inf
        if len(self._jobs) < self._buffering.concurrency:
            later = min(later, self.devices.availability.next_start(self.clients.now))
        events.num_fruitless = 0 if self._num_on_their_way else events.num_fruitless + 1
        if later == math.inf and not self.devices.availability.is_constant:
            raise self._nobody_left()
        if later == math.inf or events.num_fruitless > _MAX_FRUITLESS_EVENTS:
            raise self._stuck(events)
        self.clients.now = later

    def _stop_stale_jobs(self, newest: int) -> list[int]:
        """Stops the clients whose updates would be too stale, and returns them."""
        if self._buffering.max_staleness is None:
            return []
        oldest = newest - self._buffering.max_staleness
        stale = sorted(job.client for job in self._jobs if job.version < oldest)
        if stale:
            self._is_busy[stale] = False
            self._jobs = sorted(job for job in self._jobs if job.version >= oldest)
            self._num_on_their_way = sum(job.arrives for job in self._jobs)
        return stale

    def _stuck(self, events: _Events) -> NobodyLeftError:
        cause = f"--selection={self.config.selection} chooses too few clients. Use another"
        if events.buffer and self._buffering.clients_wait:
            cause = "clients that keep state give it one update each. Lower --buffer_size"
        if events.lost:
            cause = (
                f"{len(events.lost):,} clients went offline before they had finished. Lengthen "
                "the intervals of --availability, or give clients less work"
            )
        return NobodyLeftError(
            f"The buffer of round {self.clients.round_num} never fills: {cause}."
        )
