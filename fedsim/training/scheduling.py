"""Builds the schedule of a run that has a clock or a selection, and says what it will do."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fedsim.algorithms import building
from fedsim.algorithms.setup import Setup
from fedsim.base.errors import InputError
from fedsim.clock.asynchronous import Asynchronous, Buffering
from fedsim.clock.config import DAILY, SELECTIONS
from fedsim.clock.costs import Costs
from fedsim.clock.population import Population
from fedsim.clock.schedule import Devices, Schedule
from fedsim.clock.selection.selection import Selection
from fedsim.clock.selector import Selector
from fedsim.clock.synchronous import Synchronous
from fedsim.data.corpus import Split
from fedsim.training import devices
from fedsim.training.cohort_sampling import poisson_sample
from fedsim.training.config import RunConfig
from fedsim.training.scheduled_sampling import ScheduledSampler


class _Poisson(Selection):
    """The draw of a private run, whose clock only watches."""

    uses_losses = False

    def select(self, clients: Population, count: int, rng: np.random.Generator) -> np.ndarray:
        seed = self.setup.config.seed
        return poisson_sample(seed, clients.round_num, len(clients), count / len(clients))


def build_selection(setup: Setup) -> Selection:
    """Returns what `--selection` names."""
    if setup.config.is_private:
        return _Poisson(setup)
    return building.build("selection", SELECTIONS, Selection, setup)


def build_sampler(
    config: RunConfig,
    split: Split,
    selection: Selection,
    costs: Costs,
    download: Callable[[Any], np.ndarray] | None,
    clients_keep_state: bool,
) -> ScheduledSampler:
    """Returns the run's sampler. Rounds are asynchronous if there is a `download`."""
    notes: list[str] = []
    profiles = devices.load_profiles(config, split.ids, notes)
    availability = devices.load_availability(config, split.ids, notes)
    facts = Devices(split.sizes, profiles, availability, costs)
    selector = Selector(config.selection, selection)
    cohort_size = config.clients_per_round or 0
    schedule: Schedule
    if download:
        buffer_size = config.updates_per_round(cohort_size)
        most = np.count_nonzero(split.sizes) if clients_keep_state else len(split.sizes)
        if buffer_size > most:
            raise InputError(f"--buffer_size must be at most {most}: there are no more clients.")
        buffering = Buffering(cohort_size, buffer_size, config.max_staleness, clients_keep_state)
        schedule = Asynchronous(config, facts, selector, buffering)
        rounds = _describe_buffering(buffering)
    else:
        schedule = Synchronous(config, facts, selector, cohort_size, config.client_dropout_rate)
        rounds = _describe_waiting(config, schedule.num_selected)

    lines = [("Select", _describe_selection(config))]
    if config.setting("client_profiles"):
        lines += [("Devices", _describe_devices(config, schedule)), ("Rounds", rounds)]
    return ScheduledSampler(split, schedule, download, lines + [("Note", note) for note in notes])


def _describe_selection(config: RunConfig) -> str:
    among = "all clients"
    if config.availability == DAILY:
        among = f"those online, each for {config.online_hours:g} hours a day"
    elif config.availability:
        among = f"those online by {config.availability}"
    text = f"{config.selection}, among {among}"
    if config.selection in ("by_size", "power_of_choice") and config.weighs_examples:
        text += "; sizes count again in the mean, unless --client_weighting=uniform"
    return text


def _describe_devices(config: RunConfig, schedule: Schedule) -> str:
    costs = schedule.devices.costs
    seconds = schedule.clients.seconds[schedule.clients.sizes > 0]
    trains = "" if len(costs.trainings) == 1 else f", trains {len(costs.trainings)} times"
    return (
        f"{config.setting('client_profiles')}; a client gets {costs.down_bytes:,} bytes{trains} "
        f"and sends {costs.up_bytes:,}, in {seconds.min():.4g} to {seconds.max():.4g} s (median "
        f"{np.median(seconds):.4g})"
    )


def _describe_waiting(config: RunConfig, num_selected: int) -> str:
    text = "each waits for its slowest client"
    if config.overselect > 1:
        text = (
            f"each selects {num_selected:,}, and waits for the first {config.clients_per_round:,}"
        )
    if config.round_deadline_s:
        fate = "cut to the steps that fit" if config.late_clients == "cut" else "dropped"
        text += f", but at most {config.round_deadline_s:g} s; late clients are {fate}"
    return text


def _describe_buffering(buffering: Buffering) -> str:
    text = (
        f"{buffering.concurrency:,} clients work at once, and the model is updated after every "
        f"{buffering.buffer_size:,}"
    )
    if buffering.max_staleness is not None:
        text += f"; a client is stopped once it is over {buffering.max_staleness:,} rounds behind"
    if buffering.clients_wait:
        text += "; clients keep state, so each rests until its update has been used"
    return text
