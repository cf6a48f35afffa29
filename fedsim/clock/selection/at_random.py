"""Selections that know nothing of how training goes."""

import numpy as np

from fedsim.clock.population import Population
from fedsim.clock.selection.selection import Selection


class Uniform(Selection):
    """Every available client has the same chance."""

    uses_losses = False

    def select(self, clients: Population, count: int, rng: np.random.Generator) -> np.ndarray:
        return clients.draw(count, rng)


class BySize(Selection):
    """A client's chance is in proportion to its examples."""

    uses_losses = False

    def select(self, clients: Population, count: int, rng: np.random.Generator) -> np.ndarray:
        return clients.draw(count, rng, by="size")
