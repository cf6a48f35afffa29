"""Who takes part in a round. No draw takes a time that grows with the population."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fedsim.base import seeds
from fedsim.clock.synchronous import drop_out
from fedsim.data.corpus import ArraySplit, Split
from fedsim.training.cohorts import Assignments
from fedsim.training.config import RunConfig
from fedsim.training.rows import Outcome, Row


class Draw(NamedTuple):
    """The clients that train in one round."""

    split: Split
    clients: np.ndarray  # Their numbers in the split.
    row: Row  # What the draw adds to the results.
    assignments: Assignments | None = None


class Sampler:
    """Decides each round's clients. One that remembers nothing needs only the first two methods."""

    notes: Sequence[tuple[str, str]] = ()  # What the run says of it at its start, by subject.

    def draw(self, round_num: int, state: Any = None) -> Draw:
        """Returns the clients of the next round, which begins with the server in this state."""
        raise NotImplementedError

    def participants(self, rounds: range) -> np.ndarray:
        """Returns the clients that took part in any of these rounds."""
        raise NotImplementedError

    @property
    def first_row(self) -> Row:
        """What it adds to the results of round 0."""
        return {}

    def example(self, state: Any) -> Draw:
        """Returns a draw like those of the run, with at least one client, and changes nothing."""
        draw = self.draw(1, state)
        return draw if len(draw.clients) else draw._replace(clients=np.array([0]))

    def finish(self, outcome: Outcome) -> Row:
        """Is shown what came of its latest draw, and returns any further columns."""
        return {}

    def commit(self) -> None:
        """Makes the latest round final."""

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Returns what it remembers of the rounds that are final, for a checkpoint."""
        return {}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Takes what `to_arrays` returned."""


class CohortSampler(Sampler):
    """Draws each round's clients, as a function of the seed and the round alone."""

    def __init__(self, config: RunConfig, split: Split):
        self._config = config
        self._split = split

    def draw(self, round_num: int, state: Any = None) -> Draw:
        """Returns the clients that are drawn and do not drop out."""
        config = self._config
        population = len(self._split.sizes)
        if config.is_private:
            rate = sampling_rate(config, self._split)
            drawn = poisson_sample(config.seed, round_num, population, rate)
        else:
            drawn = sample(config.seed, round_num, population, config.clients_per_round or 0)
        clients = drop_out(config.seed, round_num, drawn, config.client_dropout_rate)
        return Draw(self._split, clients, {"clients/dropped": len(drawn) - len(clients)})

    def participants(self, rounds: range) -> np.ndarray:
        took_part = np.zeros(len(self._split.sizes), bool)
        for round_num in rounds:
            took_part[self.draw(round_num).clients] = True
        return np.flatnonzero(took_part)


class ExamplePool(Sampler):
    """All clients' examples together, of which a round gets as many as a mean cohort has."""

    def __init__(self, config: RunConfig, split: Split):
        self._seed = config.seed
        self._everyone = np.arange(len(split.sizes))
        self._x, self._y = split.load(self._everyone)
        cohort_size = config.clients_per_round or 0
        self._size = max(1, round(len(self._y) * cohort_size / len(split.sizes)))

    def draw(self, round_num: int, state: Any = None) -> Draw:
        """Returns the round's examples as a single client."""
        rows = sample(self._seed, round_num, len(self._y), self._size)
        split = ArraySplit(["pool"], np.array([len(rows)]), self._x[rows], self._y[rows])
        return Draw(split, np.array([0]), {})

    def participants(self, rounds: range) -> np.ndarray:
        """Returns every client, since each may have examples in any round."""
        return self._everyone


def sampling_rate(config: RunConfig, split: Split) -> float:
    """Returns the chance that a given client is drawn in a given round."""
    return (config.clients_per_round or 0) / len(split.sizes)


def sample(seed: int, round_num: int, population: int, size: int) -> np.ndarray:
    """Draws uniformly without replacement."""
    rng = seeds.generator(seed, "cohort", round_num)
    return np.sort(rng.choice(population, size, replace=False, shuffle=False))


def poisson_sample(seed: int, round_num: int, population: int, rate: float) -> np.ndarray:
    """Takes each client independently, as the privacy accountant assumes."""
    size = seeds.generator(seed, "cohort size", round_num).binomial(population, rate)
    return sample(seed, round_num, population, size)
