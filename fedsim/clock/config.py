"""The options of simulated time, and the table of ways to select clients."""

import dataclasses

from fedsim.base.options import Condition, SeededConfig, option, when, when_given

SELECTIONS = {
    "uniform": "fedsim.clock.selection.at_random:Uniform",
    "by_size": "fedsim.clock.selection.at_random:BySize",
    "power_of_choice": "fedsim.clock.selection.power_of_choice:PowerOfChoice",
    "oort": "fedsim.clock.selection.oort:Oort",
}

DISTRIBUTIONS = ("equal", "lognormal", "pareto")
DAILY = "daily"
# The options that take the path of a table, and the names that they take in place of one.
TABLE_OPTIONS = {"client_profiles": DISTRIBUTIONS, "availability": (DAILY,)}
# The options under which a round's clients are no longer one uniform draw.
CHOOSING_OPTIONS = ("availability", "round_deadline_s", "overselect", "selection")

_TIMED = Condition("--client_profiles", lambda config: bool(config.setting("client_profiles")))
_DRAWN = when("client_profiles", *DISTRIBUTIONS)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ClockConfig(SeededConfig):
    """The options of simulated time, and of who takes part in a round."""

    client_profiles: str | None = option(
        None,
        "Simulate time, as clock/seconds. This is a table of client, seconds_per_example, "
        "down_bytes_per_s and up_bytes_per_s, or a distribution: equal, lognormal or pareto.",
    )
    median_seconds_per_example: float = option(
        0.01, "The time that the median device takes to train on an example.", above=0, only=_DRAWN
    )
    median_down_bytes_per_s: float = option(
        2.5e6, "The median device's rate of download.", above=0, only=_DRAWN
    )
    median_up_bytes_per_s: float = option(
        1e6, "The median device's rate of upload.", above=0, only=_DRAWN
    )
    profile_spread: float = option(
        1.0,
        "How much devices differ: the log-normal's sigma, or 1 over the Pareto's shape.",
        above=0,
        at_most=5,
        only=when("client_profiles", "lognormal", "pareto"),
    )
    availability: str | None = option(
        None,
        "When clients are online: a table of client, start_s and end_s, or daily. By default "
        "they always are.",
        only=_TIMED,
    )
    online_hours: float = option(
        8.0,
        "The hours of each day for which a client is online, from a time that the seed draws.",
        at_least=0.001,
        at_most=24,
        only=when("availability", DAILY),
    )
    availability_period_s: float | None = option(
        None,
        "The table starts again after this many seconds. By default it does not.",
        above=0,
        only=Condition("a table as --availability", lambda config: config.table("availability")),
    )
    round_deadline_s: float | None = option(
        None, "A round ends after at most this many simulated seconds.", above=0, only=_TIMED
    )
    late_clients: str = option(
        "drop",
        "A client that would miss the deadline is dropped, or cut to the steps that fit.",
        choices=("drop", "cut"),
        only=when_given("round_deadline_s"),
    )
    overselect: float = option(
        1.0,
        "Select this many times --clients_per_round, such as 1.3, and keep the first to finish.",
        at_least=1,
        at_most=1000,
        only=_TIMED,
    )
    selection: str = option(
        "uniform",
        "How the server chooses among the clients that are available.",
        choices=SELECTIONS,
        or_code=True,
    )
    selection_arg: tuple[str, ...] = option(
        (),
        "NAME=VALUE, a keyword argument for the --selection. Repeat it for each.",
        is_keywords=True,
        only=Condition(
            "a --selection other than uniform and by_size",
            lambda config: config.selection not in ("uniform", "by_size"),
        ),
    )

    def table(self, name: str) -> str | None:
        """Returns the path that one of `TABLE_OPTIONS` holds, or None if it holds none."""
        value = getattr(self, name)
        return None if value in TABLE_OPTIONS[name] else value

    @property
    def needs_schedule(self) -> bool:
        """Whether rounds need more than a uniform draw of clients."""
        return self.setting("client_profiles") is not None or self.selection != "uniform"
