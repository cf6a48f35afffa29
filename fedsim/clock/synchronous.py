"""Rounds in which the server selects a cohort, waits for it, and then updates the model.

A round ends with its last client, with the last that it needs if it has selected too many, or at
its deadline. Whoever is still at work then is late, and whoever went offline before is lost.
"""

import math

import numpy as np

from fedsim.base import seeds
from fedsim.base.errors import InputError
from fedsim.clock.config import ClockConfig
from fedsim.clock.costs import TOLERANCE
from fedsim.clock.history import Attendance
from fedsim.clock.profiles import Profiles
from fedsim.clock.schedule import Devices, Plan, Schedule
from fedsim.clock.selector import Selector

ALL_STEPS = 2**30  # The limit of a client that is not cut short.


class Synchronous(Schedule):
    """`cohort_size` is the number of updates that a round wants."""

    def __init__(
        self,
        config: ClockConfig,
        devices: Devices,
        selector: Selector,
        cohort_size: int,
        dropout_rate: float,
    ):
        super().__init__(config, devices, selector)
        self._cohort_size = cohort_size
        self._dropout_rate = dropout_rate
        self._deadline = config.round_deadline_s or math.inf
        wanted = math.ceil(cohort_size * config.overselect * (1 - TOLERANCE))
        self.num_selected = min(wanted, len(devices.sizes))
        self._refuse_unsuitable_options()

    def plan(self, round_num: int) -> Plan:
        rng = self._begin(round_num)
        self._wait_for_anyone()
        selected = self.selector.select(self.clients, self.num_selected, rng)
        started = drop_out(self.config.seed, round_num, selected, self._dropout_rate)

        # These times count from the start of the round.
        now = self.clients.now
        finishes, max_steps = self._finishes(started)
        online_until = self.devices.availability.online_until(started, now)
        leaves = online_until - now
        stays = finishes <= leaves + TOLERANCE * (now + finishes)
        arrives = stays & (finishes <= self._deadline * (1 + TOLERANCE))
        length = min(np.where(stays, finishes, leaves).max(initial=0), self._deadline)
        is_empty = self.devices.sizes[started] == 0
        with_updates = np.flatnonzero(arrives & ~is_empty)
        if self.config.overselect > 1 and len(with_updates) >= self._cohort_size:
            first = self._first_to_arrive(started, with_updates, rng)
            arrives = is_empty | np.isin(np.arange(len(started)), first)
            length = finishes[first].max()
        is_lost = ~stays & (leaves <= length)
        is_cut = arrives & (max_steps < ALL_STEPS)
        is_late = is_cut | ~(arrives | is_lost)

        # The sum could round to just before a lost client's end, and so find it online again.
        self.clients.now = float(online_until[is_lost].max(initial=now + length))
        if not len(selected):
            self._wait_for_a_change()
        row: dict[str, float] = {"clients/dropped": len(selected) - len(started)}
        attendance = Attendance(selected, started[arrives], started[is_late], started[is_lost])
        if self.config.late_clients != "cut":
            return Plan(attendance, len(started), row)
        row["clients/cut"] = int(is_cut.sum())
        return Plan(attendance, len(started), row, max_steps=max_steps[arrives])

    def _finishes(self, clients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns how long each client takes, and the most steps that it may take."""
        seconds = self.clients.seconds[clients]
        max_steps = np.full(len(clients), ALL_STEPS)
        if self.config.late_clients == "cut":
            slow = np.flatnonzero(seconds > self._deadline * (1 + TOLERANCE))
            sizes, profiles, _, costs = self.devices
            own_profiles = Profiles(*(column[clients[slow]] for column in profiles))
            steps = costs.steps_within(self._deadline, own_profiles, sizes[clients[slow]])
            # It works for as long as it can, and gives up the step that it has not finished.
            seconds[slow[steps > 0]] = self._deadline
            max_steps[slow] = steps
        return seconds, max_steps

    def _first_to_arrive(
        self, started: np.ndarray, members: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Returns the fastest of these members. Ties fall at random, and favour no client."""
        members = rng.permutation(members)
        by_time = np.argsort(self.clients.seconds[started[members]], kind="stable")
        return members[by_time[: self._cohort_size]]

    def _wait_for_anyone(self) -> None:
        is_anyone_online = self.devices.availability.is_anyone_online(self.clients.now)
        if not is_anyone_online and not self._wait_for_a_change():
            raise self._nobody_left()

    def _wait_for_a_change(self) -> bool:
        """Moves the clock to when a client next comes online. Returns False if none ever does."""
        later = self.devices.availability.next_start(self.clients.now)
        if later < math.inf:
            self.clients.now = later
        return later < math.inf

    def _refuse_unsuitable_options(self) -> None:
        config = self.config
        if config.overselect > 1 and self.num_selected == self._cohort_size:
            raise InputError(
                "--overselect would be ignored: every client is in each round already. Remove it, "
                "or lower --clients_per_round."
            )
        if config.late_clients == "cut" and len(self.devices.costs.trainings) != 1:
            raise InputError(
                "--late_clients=cut needs an --algorithm whose clients train once in a round, and "
                f"these train {len(self.devices.costs.trainings)} times. Use --late_clients=drop."
            )
        if not config.round_deadline_s:
            return
        finishes, _ = self._finishes(np.flatnonzero(self.devices.sizes))
        if finishes.min() > self._deadline * (1 + TOLERANCE):
            raise InputError(
                f"No client can meet --round_deadline_s={self._deadline:g}: the fastest takes "
                f"{finishes.min():.4g} seconds for its whole round. Raise the deadline."
            )


def drop_out(seed: int, round_num: int, clients: np.ndarray, rate: float) -> np.ndarray:
    """Returns the clients that stay, when each fails with this chance."""
    if not rate:
        return clients
    return clients[seeds.generator(seed, "dropouts", round_num).random(len(clients)) >= rate]
