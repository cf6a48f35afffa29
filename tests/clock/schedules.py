"""Schedules over a few clients whose times are easy to add up by hand."""

import types

import numpy as np

from fedsim.base import parts
from fedsim.clock.asynchronous import Asynchronous, Buffering
from fedsim.clock.availability import Availability, Intervals
from fedsim.clock.config import SELECTIONS, ClockConfig
from fedsim.clock.costs import Costs, Training
from fedsim.clock.profiles import Profiles
from fedsim.clock.schedule import Devices
from fedsim.clock.selector import Selector
from fedsim.clock.synchronous import Synchronous

# One second down and two up, at the rates of `devices_of`.
COSTS = Costs(down_bytes=100, up_bytes=100, trainings=(Training(1),), batch_size=4)


def intervals(*rows, period=None):
    clients, starts, ends = np.array(rows, float).T
    return Intervals(clients.astype(int), starts, ends, period)


def devices_of(sizes, online=None, costs=COSTS):
    """An example takes a second, so a client takes 3 seconds more than it has examples."""
    ones = np.ones(len(sizes))
    profiles = Profiles(ones, 100 * ones, 50 * ones)
    return Devices(np.array(sizes), profiles, online or Availability(), costs)


def selector_of(name, **arguments):
    return Selector(
        name, parts.load("selection", name, SELECTIONS)(types.SimpleNamespace(), **arguments)
    )


def synchronous(devices, cohort=None, dropout=0.0, selector=None, **options):
    config = ClockConfig(client_profiles="equal", **options)
    cohort = cohort or len(devices.sizes)
    return Synchronous(config, devices, selector or selector_of("uniform"), cohort, dropout)


def asynchronous(devices, concurrency, buffer_size, cap=None, wait=False, selector=None):
    buffering = Buffering(concurrency, buffer_size, cap, wait)
    config = ClockConfig(client_profiles="equal")
    return Asynchronous(config, devices, selector or selector_of("uniform"), buffering)


def play(schedule, loss_of=None):
    """Plans and records the next round. Returns its plan."""
    round_num = schedule.clients.round_num + 1
    plan = schedule.plan(round_num)
    arrived = plan.attendance.arrived
    losses = np.column_stack([arrived, loss_of(arrived)]) if loss_of else np.zeros((0, 2))
    schedule.history.record(round_num, plan.attendance, losses)
    return plan


def fates(plan):
    """Returns the clients that arrived, were late, and were lost."""
    return [clients.tolist() for clients in plan.attendance[1:]]
