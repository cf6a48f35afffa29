"""The windows of one pass over some clients, and the record of what happened to them."""

from typing import NamedTuple

import numpy as np

from fedsim.windows.by_client import SKIP, ClientWindows

# Linux ends a process that takes too much memory, without an error to catch. So where windows
# change no result, a huge batch is cut up before it is tried.
_LARGEST_WINDOW = 4096
_NO_LIMIT = 2**30


class Batches(NamedTuple):
    """An entry for each of several clients."""

    sizes: np.ndarray  # The examples of a step.
    windows: np.ndarray  # The examples in the model at once.
    limits: np.ndarray  # What the window would be if the client had examples enough.


class Batching(NamedTuple):
    size: int | None  # None for a client's whole data.
    windows: ClientWindows
    mode: str = "accumulate"  # Or "step"; or "whole", for a batch that cannot be cut.

    def wanted(self, examples: np.ndarray) -> np.ndarray:
        """Returns the windows of clients with this many examples, if memory is no object."""
        largest = _LARGEST_WINDOW if self.mode == "accumulate" else _NO_LIMIT
        return np.clip(examples, 1, min(largest, self.size or _NO_LIMIT))

    def of(self, clients: np.ndarray, examples: np.ndarray) -> Batches:
        sizes = np.clip(examples, 1, self.size)
        limits = self.wanted(np.full(len(clients), _NO_LIMIT))
        if self.mode != "whole":  # Which also ignores what shrank under "step", before resuming.
            limits = self.windows.limit(clients, limits)
        windows = np.minimum(sizes, limits)
        return Batches(windows if self.mode == "step" else sizes, windows, limits)


class CohortWindows:
    """Clients are numbered as in their split, and `examples` has the size of each client of it."""

    def __init__(self, batching: Batching, drawn: np.ndarray, examples: np.ndarray):
        self._batching = batching
        self._known = batching.windows
        self._drawn = drawn
        self._examples = examples
        self._wanted = batching.wanted(examples[drawn])
        is_tried = self._known.limit(drawn, self._wanted) != SKIP
        self.tried = drawn[is_tried]
        self.skipped: list[int] = drawn[~is_tried].tolist()
        self.shrinks: list[tuple[int, int]] = []  # (client, its new window)
        self.growths: list[tuple[int, int]] = []  # (client, its window from the next round on)
        self.min_size = 0

    def shrink(self, client: int) -> bool:
        shrank = self._known.shrink(client, self._window(client))
        if shrank:
            self.shrinks.append((client, self._window(client)))
        return shrank

    def settle(self, client: int, fitted: bool) -> None:
        if not fitted:
            self.skipped.append(client)
        elif self.shrinks and self.shrinks[-1][0] == client:
            self._known.fitted(client)

    def finish(self) -> None:
        """Counts this use of the windows, which lets them recover."""
        wanted = self._wanted
        windows = self._known.limit(self._drawn, wanted)
        small = (windows < wanted) & (windows != SKIP)
        self.min_size = int(windows[small].min() if small.any() else wanted.max(initial=0))
        self._known.passed(self._drawn, windows, wanted)
        later = self._known.limit(self._drawn, wanted)
        grew = later > windows
        self.growths = list(zip(self._drawn[grew].tolist(), later[grew].tolist(), strict=True))

    def _window(self, client: int) -> int:
        clients = np.array([client])
        return int(self._batching.of(clients, self._examples[clients]).windows[0])
