"""What synchronous and asynchronous rounds have in common."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fedsim.base import seeds
from fedsim.base.errors import InputError
from fedsim.clock.availability import Availability
from fedsim.clock.config import ClockConfig
from fedsim.clock.costs import Costs
from fedsim.clock.history import Attendance, History
from fedsim.clock.population import Population
from fedsim.clock.profiles import Profiles
from fedsim.clock.selector import Selector


class NobodyLeftError(InputError):
    """No further round can take place. The rounds so far are sound."""


class Devices(NamedTuple):
    """The facts about a run's training clients that never change."""

    sizes: np.ndarray
    profiles: Profiles
    availability: Availability
    costs: Costs


class Plan(NamedTuple):
    """One round, as the clock decides it before anything is computed."""

    attendance: Attendance
    num_downloads: int  # The clients that were sent the model.
    row: dict[str, float]  # The columns of this kind of round.
    # These two have an entry for each client of `attendance.arrived`, where they apply.
    max_steps: np.ndarray | None = None
    versions: np.ndarray | None = None  # The round after which its model was made.


class Schedule:
    """Plans one round after another. The caller records each in `history`, before the next."""

    def __init__(
        self,
        config: ClockConfig,
        devices: Devices,
        selector: Selector,
        is_busy: np.ndarray | None = None,
    ):
        self.config = config
        self.devices = devices
        self.selector = selector
        self.history = History(len(devices.sizes))
        with np.errstate(over="ignore"):
            seconds = devices.costs.seconds(devices.profiles, devices.sizes)
        if not np.isfinite(seconds).all():
            raise InputError(
                "With these --client_profiles a client's time is too large a number. Check the "
                "units: seconds for each example, and bytes in each second."
            )
        self.clients = Population(
            devices.sizes, devices.profiles, seconds, devices.availability, self.history, is_busy
        )

    def plan(self, round_num: int) -> Plan:
        """Moves the clock to the end of the next round, and returns what happens in it."""
        raise NotImplementedError

    def versions_in_use(self) -> set[int]:
        """Returns the rounds whose models some client is still training from."""
        return set()

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Returns a copy of all that `plan` changes, but for the selection's memory."""
        return {"now": np.array(self.clients.now)}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Takes what `to_arrays` returned."""
        self.clients.now = float(arrays["now"])

    def _begin(self, round_num: int) -> np.random.Generator:
        """Returns the generator from which the round's clients are selected."""
        self.clients.round_num = round_num
        return seeds.generator(self.config.seed, "cohort", round_num)

    def _nobody_left(self) -> NobodyLeftError:
        round_num = self.clients.round_num
        fix = "Extend the table or set --availability_period_s, and pass --overwrite."
        if round_num > 1:
            fix += f" To end the run here, pass --resume --total_rounds={round_num - 1}."
        return NobodyLeftError(
            f"Round {round_num} cannot finish: by --availability, no client that it could use is "
            f"online after {self.clients.now:,.6g} seconds. {fix}"
        )
