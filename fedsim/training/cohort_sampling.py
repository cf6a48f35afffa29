"""Who takes part in a round. No draw takes a time that grows with the population."""

import numpy as np

from fedsim.base import seeds
from fedsim.data.corpus import ArraySplit, Split


def sample(seed: int, round_num: int, population: int, size: int) -> np.ndarray:
    """Draws uniformly without replacement."""
    rng = seeds.generator(seed, "cohort", round_num)
    return np.sort(rng.choice(population, size, replace=False, shuffle=False))


def poisson_sample(seed: int, round_num: int, population: int, rate: float) -> np.ndarray:
    """Takes each client independently, as the privacy accountant assumes."""
    size = seeds.generator(seed, "cohort size", round_num).binomial(population, rate)
    return sample(seed, round_num, population, size)


def drop_out(seed: int, round_num: int, clients: np.ndarray, rate: float) -> np.ndarray:
    return clients[seeds.generator(seed, "dropouts", round_num).random(len(clients)) >= rate]


class Pool:
    """All clients' examples together, of which a round gets as many as a mean cohort has."""

    def __init__(self, split: Split, clients_per_round: int):
        self._x, self._y = split.load(np.arange(len(split.sizes)))
        self._size = max(1, round(len(self._y) * clients_per_round / len(split.sizes)))

    def draw(self, seed: int, round_num: int) -> Split:
        rows = sample(seed, round_num, len(self._y), self._size)
        return ArraySplit(["pool"], np.array([len(rows)]), self._x[rows], self._y[rows])
