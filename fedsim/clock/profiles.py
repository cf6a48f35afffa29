"""How fast each client's device computes, downloads and uploads."""

from typing import NamedTuple

import numpy as np

from fedsim.base import seeds
from fedsim.clock.config import ClockConfig


class Profiles(NamedTuple):
    """Each field has an entry for each client. The fields are the columns of the user's table."""

    seconds_per_example: np.ndarray
    down_bytes_per_s: np.ndarray
    up_bytes_per_s: np.ndarray


def instant(num_clients: int) -> Profiles:
    """Returns the devices of a run without a clock, which take no time."""
    unlimited = np.full(num_clients, np.inf)
    return Profiles(np.zeros(num_clients), unlimited, unlimited)


def draw(config: ClockConfig, num_clients: int) -> Profiles:
    """Draws how slow each client's processor is, and independently how slow its network is."""
    network = _slowness(config, "network", num_clients)
    return Profiles(
        config.median_seconds_per_example * _slowness(config, "processor", num_clients),
        config.median_down_bytes_per_s / network,
        config.median_up_bytes_per_s / network,
    )


def _slowness(config: ClockConfig, part: str, num_clients: int) -> np.ndarray:
    """Returns factors whose distribution has a median of 1."""
    rng = seeds.generator(config.seed, f"{part} speeds")
    distribution = config.setting("client_profiles")
    if distribution == "lognormal":
        return rng.lognormal(0, config.profile_spread, num_clients)
    if distribution == "pareto":
        return (1 + rng.pareto(1 / config.profile_spread, num_clients)) / 2**config.profile_spread
    return np.ones(num_clients)
