"""What has become of each client so far. A round updates only the entries of its own clients."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np


class Attendance(NamedTuple):
    """The numbers of the clients that each thing befell in one round. A number may repeat."""

    selected: np.ndarray
    arrived: np.ndarray  # Their updates reached the server in time, and so are computed.
    late: np.ndarray  # Their work was dropped, or cut short.
    lost: np.ndarray  # They went offline before they had finished.


class History:
    """Arrays with an entry for each client, in which a round of 0 stands for never.

    Attributes:
      last_round: The last round in which the client was selected.
      last_loss: Its mean training loss when its update last arrived, or NaN.
      first_arrival: The first round in which its update arrived.
      last_arrival: The last such round.
      latest_arrivals: The numbers of the clients whose updates arrived in the latest round.
    """

    def __init__(self, num_clients: int):
        self.last_round = np.zeros(num_clients, np.int32)
        self.last_loss = np.full(num_clients, np.nan)
        self.first_arrival = np.zeros(num_clients, np.int32)
        self.last_arrival = np.zeros(num_clients, np.int32)
        self.counts = {name: np.zeros(num_clients, np.int64) for name in Attendance._fields}
        self.latest_arrivals = np.zeros(0, np.int64)
        self._tried = np.zeros(num_clients, np.int64)
        self._num_tried = 0

    @property
    def tried(self) -> np.ndarray:
        """The numbers of the clients that have ever been selected."""
        return self._tried[: self._num_tried]

    def record(self, round_num: int, attendance: Attendance, losses: np.ndarray) -> None:
        """Adds a round. `losses` has a row for each update that counted: its client, its loss."""
        selected = attendance.selected
        self._add_tried(_distinct(selected[self.last_round[selected] == 0]))
        self.last_round[selected] = round_num
        for name, counts in self.counts.items():
            np.add.at(counts, getattr(attendance, name), 1)

        arrived = _distinct(attendance.arrived)
        self.first_arrival[arrived[self.last_arrival[arrived] == 0]] = round_num
        self.last_arrival[arrived] = round_num
        self.latest_arrivals = arrived
        if len(losses):  # A client with several updates in the round gets their mean.
            places = arrived.searchsorted(losses[:, 0].astype(np.int64))
            num_updates = np.bincount(places)
            has_loss = np.flatnonzero(num_updates)
            sums = np.bincount(places, losses[:, 1])
            self.last_loss[arrived[has_loss]] = sums[has_loss] / num_updates[has_loss]

    def participants(self, rounds: range) -> np.ndarray:
        """Returns the clients whose updates arrived in these rounds.

        The rounds must begin with the run's first, or else end with its latest.
        """
        has_begun = self.first_arrival < rounds.stop
        return np.flatnonzero(has_begun & (self.last_arrival >= max(rounds.start, 1)))

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Returns the entries of the clients that have been selected, for a checkpoint."""
        columns = {name: column[self.tried] for name, column in self._columns().items()}
        return {"tried": self.tried, "latest_arrivals": self.latest_arrivals, **columns}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Takes what `to_arrays` returned."""
        self._num_tried = 0
        self._add_tried(arrays["tried"])
        self.latest_arrivals = arrays["latest_arrivals"]
        for name, column in self._columns().items():
            column[:] = np.nan if column is self.last_loss else 0
            column[self.tried] = arrays[name]

    def _add_tried(self, clients: np.ndarray) -> None:
        self._tried[self._num_tried : self._num_tried + len(clients)] = clients
        self._num_tried += len(clients)

    def _columns(self) -> dict[str, np.ndarray]:
        names = ("last_round", "last_loss", "first_arrival", "last_arrival")
        return {name: getattr(self, name) for name in names} | self.counts


def _distinct(clients: np.ndarray) -> np.ndarray:
    """Does what `np.unique` does, which hashes integers and takes several times as long."""
    ordered = np.sort(clients)
    is_first = np.ones(len(ordered), bool)
    is_first[1:] = ordered[1:] != ordered[:-1]
    return ordered[is_first]
