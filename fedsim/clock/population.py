"""All training clients as a selection sees them, and quick draws among those that are available."""

import functools
import itertools

import numpy as np
from numpy.typing import ArrayLike

from fedsim.clock.availability import Availability
from fedsim.clock.history import History
from fedsim.clock.profiles import Profiles

_WEIGHTINGS = ("uniform", "size", "speed")
_SPARE_TRIES = 4  # Added to a draw's first attempt, so that a small one seldom needs a second.


class Population:
    """Clients are numbered from 0, and each array has an entry for each. None may be changed.

    Attributes:
      round_num: The round that clients are being selected for.
      now: The simulated time, in seconds.
      sizes: The client's training examples.
      seconds: The time that it takes for a round, or 0 in a run without a clock.
      seconds_per_example: From its profile, as are `down_bytes_per_s` and `up_bytes_per_s`.
      last_round: The last round in which it was selected, or 0.
      last_loss: Its mean training loss when its update last arrived, or NaN.
    """

    def __init__(
        self,
        sizes: np.ndarray,
        profiles: Profiles,
        seconds: np.ndarray,
        availability: Availability,
        history: History,
        is_busy: np.ndarray | None,
    ):
        """`is_busy` marks the clients that cannot start, where rounds overlap."""
        self.round_num = 0
        self.now = 0.0
        self.sizes = _read_only(sizes)
        self.seconds = _read_only(seconds)
        self.seconds_per_example = _read_only(profiles.seconds_per_example)
        self.down_bytes_per_s = _read_only(profiles.down_bytes_per_s)
        self.up_bytes_per_s = _read_only(profiles.up_bytes_per_s)
        self.last_round = _read_only(history.last_round)
        self.last_loss = _read_only(history.last_loss)
        self._availability = availability
        self._history = history
        self._is_busy = is_busy
        self._cumulative_weights = functools.cache(lambda by: np.cumsum(self._weights(by)))

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def tried(self) -> np.ndarray:
        """The numbers of the clients that were selected in any earlier round."""
        return _read_only(self._history.tried)

    @property
    def arrived(self) -> np.ndarray:
        """The numbers of the clients whose updates arrived in the previous round."""
        return _read_only(self._history.latest_arrivals)

    def available(self, among: ArrayLike | None = None) -> np.ndarray:
        """Returns the numbers of those clients, by default of all, that are online and idle."""
        clients = np.arange(len(self)) if among is None else np.asarray(among, np.int64)
        if self._is_busy is not None:
            clients = clients[~self._is_busy[clients]]
        if not self._availability.is_constant:
            clients = clients[self._availability.online_until(clients, self.now) > self.now]
        return clients

    def draw(
        self, count: int, rng: np.random.Generator, by: str = "uniform", untried: bool = False
    ) -> np.ndarray:
        """Draws `count` available clients without replacement, or as many as there are.

        It looks at all clients only if few of them are eligible.

        Args:
          count: How many to draw.
          rng: The generator that the selection was given.
          by: A client's chance is "uniform", or in proportion to its "size" or its "speed".
          untried: Whether to draw only clients that are not among `tried`.
        """
        if by not in _WEIGHTINGS:
            raise ValueError(f"`by` must be one of {', '.join(_WEIGHTINGS)}")
        count = min(count, len(self) - untried * len(self._history.tried))
        if by == "uniform" and self._availability.is_constant and not untried:
            if self._is_busy is None:  # This is the very draw of a run without a clock.
                return rng.choice(len(self), count, replace=False, shuffle=False)
            # Asynchronous rounds ask for one client at a time, which is quicker without arrays.
            if count == 1 and not self._is_busy[client := int(len(self) * rng.random())]:
                return np.array([client])

        # Drawing from all, and passing over repeats and the ineligible, gives the same chances.
        drawn: dict[int, None] = {}  # An ordered set.
        num_tries = count + count // 8 + _SPARE_TRIES
        while len(drawn) < count and num_tries < len(self):
            tries = self._eligible(self._with_replacement(num_tries, rng, by), untried)
            drawn.update(dict.fromkeys(tries.tolist()))
            num_tries *= 2
        found = np.fromiter(itertools.islice(drawn, count), np.int64)
        if len(found) == count:
            return found
        is_left = np.ones(len(self), bool)
        is_left[found] = False
        others = self._eligible(np.flatnonzero(is_left), untried)
        weights = self._weights(by)[others]
        return np.concatenate([found, _draw_by_weight(others, weights, count - len(found), rng)])

    def _eligible(self, clients: np.ndarray, untried: bool) -> np.ndarray:
        return self.available(clients[self.last_round[clients] == 0] if untried else clients)

    def _with_replacement(self, count: int, rng: np.random.Generator, by: str) -> np.ndarray:
        if by == "uniform":
            return (len(self) * rng.random(count)).astype(np.int64)  # `integers` is slower.
        cumulative = self._cumulative_weights(by)
        return cumulative.searchsorted(cumulative[-1] * rng.random(count), "right")

    def _weights(self, by: str) -> np.ndarray:
        if by == "size":
            return self.sizes.astype(np.float64)
        if by == "speed" and self.seconds.any():
            return 1 / np.where(self.sizes > 0, self.seconds, np.inf)
        return np.ones(len(self))


def _draw_by_weight(
    clients: np.ndarray, weights: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Draws up to `count` clients one after another, each in proportion to its weight."""
    candidates = clients[weights > 0]
    if len(candidates) <= count:
        return candidates
    waits = rng.exponential(size=len(candidates)) / weights[weights > 0]
    return candidates[np.argsort(waits)[:count]]


def _read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view
