"""Oort (Lai et al., 2021, Algorithm 1) prefers clients that have much to teach, and are fast."""

import math
from typing import Any

import numpy as np

from fedsim.base.errors import InputError
from fedsim.clock.population import Population
from fedsim.clock.selection.selection import Selection

_EXPLORATION_DECAY = 0.98  # In each round.
_LEAST_EXPLORATION = 0.2
_CLIPPED_ABOVE = 95  # The percentile of the utilities.
_CUT_OFF = 0.95
_PACER_STEP = 5  # In percentiles.


class Oort(Selection):
    """Explores some new clients by speed, and exploits the others by utility.

    Args:
      exploration: The share of new clients in the first round.
      penalty: The paper's alpha, the power by which a slow client loses utility.
      percentile: A client is slow if it takes longer than this percentile of the tried ones.
      pacer_rounds: The paper's W. If utility falls from one such span to the next, the
        percentile rises.
    """

    def __init__(
        self,
        setup: Any,
        exploration: float = 0.9,
        penalty: float = 2.0,
        percentile: float = 30.0,
        pacer_rounds: int = 20,
    ):
        super().__init__(setup)
        self._exploration = _checked("exploration", exploration, 0, 1)
        self._penalty = _checked("penalty", penalty, 0, 10)
        self._pacer_rounds = _checked("pacer_rounds", pacer_rounds, 1, 10**9)
        self.memory.update(
            percentile=_checked("percentile", percentile, 0, 100),
            paced_round=1,
            span_rounds=0,
            span_utility=0.0,
            earlier_utility=0.0,
        )

    def select(self, clients: Population, count: int, rng: np.random.Generator) -> np.ndarray:
        self._pace(clients)
        tried = clients.available(clients.tried)
        decayed = self._exploration * _EXPLORATION_DECAY ** (clients.round_num - 1)
        share = max(decayed, min(self._exploration, _LEAST_EXPLORATION))
        num_new = math.floor(share * count + rng.random())  # Rounded at random, for small counts.
        new = clients.draw(max(num_new, count - len(tried)), rng, by="speed", untried=True)
        return np.concatenate([new, self._exploit(clients, tried, count - len(new), rng)])

    def _exploit(
        self, clients: Population, tried: np.ndarray, count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Draws by utility, among the clients that are nearly as good as the best `count`."""
        if count == 0 or len(tried) <= count:
            return tried[:count]
        utility = self._utility(clients, tried)
        is_good = utility >= _CUT_OFF * np.partition(utility, -count)[-count]
        chances = utility[is_good] / utility[is_good].sum()
        return rng.choice(tried[is_good], count, replace=False, p=chances)

    def _utility(self, clients: Population, tried: np.ndarray) -> np.ndarray:
        utility = _statistical_utility(clients, tried)
        utility = np.minimum(utility, _percentile(utility, _CLIPPED_ABOVE))
        utility -= utility.min()
        utility /= utility.max() or 1  # From 0 to 1, which is the scale of the next term.
        utility += np.sqrt(0.1 * math.log(clients.round_num) / clients.last_round[tried])
        seconds = clients.seconds[tried]
        if preferred := _percentile(seconds, self.memory["percentile"]):
            utility *= (preferred / np.maximum(seconds, preferred)) ** self._penalty
        return utility

    def _pace(self, clients: Population) -> None:
        """Admits slower clients once the fast ones have less to teach than they had."""
        memory = self.memory
        if memory["paced_round"] == clients.round_num:
            return
        memory["paced_round"] = clients.round_num
        memory["span_rounds"] += 1
        memory["span_utility"] += _statistical_utility(clients, clients.arrived).sum()
        if memory["span_rounds"] >= self._pacer_rounds:
            if memory["span_utility"] < memory["earlier_utility"]:
                memory["percentile"] = min(memory["percentile"] + _PACER_STEP, 100)
            memory.update(earlier_utility=memory["span_utility"], span_rounds=0, span_utility=0.0)


def _statistical_utility(clients: Population, numbers: np.ndarray) -> np.ndarray:
    """Examples times mean loss, or 0 without a loss. The paper has the losses' root mean square."""
    return np.fmax(clients.sizes[numbers] * clients.last_loss[numbers], 0)


def _percentile(values: np.ndarray, percent: float) -> float:
    rank = min(int(len(values) * percent / 100), len(values) - 1)
    return float(np.partition(values, rank)[rank])


def _checked(name: str, value: float, least: float, most: float) -> float:
    if not (isinstance(value, int | float) and least <= value <= most):
        raise InputError(f"--selection_arg={name} must be a number from {least} to {most:,}.")
    return value
