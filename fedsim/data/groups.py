"""Which rows belong to which client, as arrays, so that a million clients cost no Python loop."""

from typing import NamedTuple

import numpy as np


def starts_of(sizes: np.ndarray) -> np.ndarray:
    """Returns where each run begins, if runs of these sizes lie end to end."""
    return np.cumsum(sizes) - sizes


def spans(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Returns the ranges from `start` to `start + size`, one after another."""
    return np.repeat(starts - starts_of(sizes), sizes) + np.arange(sizes.sum())


class Groups(NamedTuple):
    """The row numbers of one split, grouped by client. The store saves each field by its name."""

    clients: np.ndarray  # Rising indices into the corpus's ids.
    sizes: np.ndarray  # The number of rows of each client.
    rows: np.ndarray  # The first client's rows, then the second's, and so on.

    @classmethod
    def of(cls, rows: np.ndarray, owners: np.ndarray, clients: np.ndarray) -> "Groups":
        """Groups `rows` by their `owners`, each of which is among `clients`."""
        sizes = np.bincount(owners, minlength=clients.max(initial=0) + 1)[clients]
        return cls(clients, sizes, rows[owners.argsort(kind="stable")])

    def owners(self) -> np.ndarray:
        """Returns the client of each of `rows`."""
        return np.repeat(self.clients, self.sizes)

    def by_client(self) -> list[np.ndarray]:
        """Returns an array of rows for each client."""
        return np.split(self.rows, np.cumsum(self.sizes)[:-1])

    def only(self, keep: np.ndarray) -> "Groups":
        """Returns the clients for which `keep` is true, with their rows."""
        return Groups(self.clients[keep], self.sizes[keep], self.rows[np.repeat(keep, self.sizes)])

    def hold_out(self, fraction: float, rng: np.random.Generator) -> tuple["Groups", "Groups"]:
        """Returns the rows that are kept and those held out. No client loses its last row."""
        counts = self._held_out_counts(fraction, rng)
        # A client is cut into as many equal stretches as it gives rows, and each stretch gives
        # one. That is random, yet needs no sort. These arrays have a value for each stretch.
        size = np.repeat(self.sizes, counts)
        count = np.repeat(counts, counts)
        start = np.repeat(starts_of(self.sizes), counts)
        stretch = spans(np.zeros_like(counts), counts)
        places = start + rng.integers(stretch * size // count, (stretch + 1) * size // count)
        kept = Groups(self.clients, self.sizes - counts, np.delete(self.rows, places))
        held_out = Groups(self.clients, counts, self.rows[places])
        return kept, held_out

    def _held_out_counts(self, fraction: float, rng: np.random.Generator) -> np.ndarray:
        # Rounding the running total gives small clients their share between them.
        running_total = np.floor(np.cumsum(self.sizes) * fraction + rng.random()).astype(np.int64)
        spare = np.maximum(self.sizes - 1, 0)
        counts = np.minimum(np.diff(running_total, prepend=0), spare)
        if not counts.any() and self.sizes.max() > 1:
            counts[self.sizes.argmax()] = 1
        return counts
