"""Power-of-Choice (Cho, Wang and Joshi, 2020), in the variant that costs no messages: rpow-d."""

import math
from typing import Any

import numpy as np

from fedsim.base.errors import InputError
from fedsim.clock.population import Population
from fedsim.clock.selection.selection import Selection


class PowerOfChoice(Selection):
    """Draws `candidates` times as many clients as it needs, and keeps those of highest loss."""

    def __init__(self, setup: Any, candidates: float = 2.0):
        super().__init__(setup)
        if not (isinstance(candidates, int | float) and 1 <= candidates < math.inf):
            raise InputError("--selection_arg=candidates must be a number of at least 1.")
        self._candidates = candidates

    def select(self, clients: Population, count: int, rng: np.random.Generator) -> np.ndarray:
        drawn = clients.draw(round(self._candidates * count), rng, by="size")
        drawn = rng.permutation(drawn)  # So that ties fall at random.
        losses = clients.last_loss[drawn]
        losses[np.isnan(losses)] = -np.inf  # It has been selected, and has never delivered.
        losses[clients.last_round[drawn] == 0] = np.inf
        return drawn[np.argsort(-losses, kind="stable")[:count]]
