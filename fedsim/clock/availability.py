"""When each client is online."""

import math

import numpy as np

from fedsim.base import seeds

_HOUR = 3600.0
_DAY = 24 * _HOUR


class Availability:
    """Every client is always online. `Intervals` is the other kind."""

    is_constant = True

    def online_until(self, clients: np.ndarray, now: float) -> np.ndarray:
        """Returns when each client next goes offline, or minus infinity if it is offline now."""
        return np.full(len(clients), np.inf)

    def is_anyone_online(self, now: float) -> bool:
        return True

    def next_start(self, now: float) -> float:
        """Returns the first later time at which a client comes online, or infinity."""
        return math.inf


class Intervals(Availability):
    """Client `clients[i]` is online from `starts[i]` until just before `ends[i]`.

    With a `period`, the intervals lie within it, and repeat. Those that touch or overlap are one.
    """

    is_constant = False

    def __init__(
        self, clients: np.ndarray, starts: np.ndarray, ends: np.ndarray, period: float | None
    ):
        self._period = period
        self._clients, starts, self._ends = _merged(clients, starts, ends)
        if period:
            self._ends = _carried_over(self._clients, starts, self._ends, period)
        by_start = np.argsort(starts, kind="stable")
        self._sorted_starts = starts[by_start]
        self._latest_ends = np.maximum.accumulate(self._ends[by_start])
        # One integer orders the intervals by client and then by start, so one search finds any.
        self._keys = self._clients * len(starts) + np.argsort(by_start)

    def online_until(self, clients: np.ndarray, now: float) -> np.ndarray:
        origin, phase = self._within_period(now)
        num_begun = self._sorted_starts.searchsorted(phase, "right")
        latest = self._keys.searchsorted(clients * len(self._keys) + num_begun) - 1
        ends = self._ends[latest]
        is_online = (latest >= 0) & (self._clients[latest] == clients) & (ends > phase)
        return np.where(is_online, origin + ends, -np.inf)

    def is_anyone_online(self, now: float) -> bool:
        _, phase = self._within_period(now)
        num_begun = self._sorted_starts.searchsorted(phase, "right")
        return bool(num_begun and self._latest_ends[num_begun - 1] > phase)

    def next_start(self, now: float) -> float:
        origin, phase = self._within_period(now)
        num_begun = self._sorted_starts.searchsorted(phase, "right")
        if num_begun < len(self._sorted_starts):
            return origin + float(self._sorted_starts[num_begun])
        if self._period:
            return origin + self._period + float(self._sorted_starts[0])
        return math.inf

    def _within_period(self, now: float) -> tuple[float, float]:
        """Returns when the current period began, and the time since."""
        if not self._period:
            return 0.0, now
        # Rounding must not put a time that `next_start` has returned just before that start.
        now += 4 * math.ulp(now + self._period)
        periods, phase = divmod(now, self._period)
        return periods * self._period, phase


class _DailyCycle(Intervals):
    """Each client is online for `length` seconds of each day, from its own start."""

    def __init__(self, starts: np.ndarray, length: float):
        ends = starts + length
        past_midnight = np.flatnonzero(ends > _DAY)
        super().__init__(
            clients=np.concatenate([np.arange(len(starts)), past_midnight]),
            starts=np.concatenate([starts, np.zeros(len(past_midnight))]),
            ends=np.concatenate([np.minimum(ends, _DAY), ends[past_midnight] - _DAY]),
            period=_DAY,
        )
        self._starts = starts
        self._length = length

    def online_until(self, clients: np.ndarray, now: float) -> np.ndarray:
        """It needs no search, which among a million clients would take most of a draw's time."""
        origin, phase = self._within_period(now)
        starts = self._starts[clients]
        ends = starts + np.where(starts > phase, self._length - _DAY, self._length)
        return np.where(ends > phase, origin + ends, -np.inf)


def daily(seed: int, num_clients: int, hours: float) -> Availability:
    """Returns a cycle in which each client is online for these hours, from a time of its own."""
    if hours * _HOUR >= _DAY:
        return Availability()
    starts = seeds.generator(seed, "daily cycle").uniform(0, _DAY, num_clients)
    return _DailyCycle(starts, hours * _HOUR)


def _merged(
    clients: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the same times online as separate intervals, in order of client and then of time."""
    owners = np.concatenate([clients, clients]).astype(np.int64)
    times = np.concatenate([starts, ends])
    changes = np.repeat([1, -1], len(clients))
    order = np.lexsort((times, owners))  # It is stable, so at one time a start precedes an end.
    num_open = np.cumsum(changes[order])
    opening = order[(num_open == 1) & (changes[order] == 1)]
    closing = order[num_open == 0]
    return owners[opening], times[opening], times[closing]


def _carried_over(
    clients: np.ndarray, starts: np.ndarray, ends: np.ndarray, period: float
) -> np.ndarray:
    """Returns the ends, once an interval that ends with the period goes on into the next one."""
    first = clients.searchsorted(clients)
    goes_on = (ends >= period) & (starts[first] <= 0)
    never_ends = first == np.arange(len(clients))
    return np.where(goes_on, np.where(never_ends, np.inf, period + ends[first]), ends)
