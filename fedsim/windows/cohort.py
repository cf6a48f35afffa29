"""The windows of one pass over some clients, and the record of what happened to them."""

from typing import NamedTuple

import numpy as np

from fedsim.windows.by_client import SKIP, ClientWindows

# Linux ends a process that takes too much memory, without an error to catch. So where windows
# change no result, a huge batch is cut up before it is tried.
_LARGEST_WINDOW = 4096
_NO_LIMIT = 2**30


class Batches(NamedTuple):
    """The sizes of the batches and windows of several clients, with an entry for each."""

    sizes: np.ndarray  # The examples of a step.
    windows: np.ndarray  # The examples in the model at once.
    limits: np.ndarray  # What the window would be if the client had examples enough.


class Batching(NamedTuple):
    """How clients' examples are cut into batches, and those into windows.

    Attributes:
      size: The batch size, or None for a client's whole data.
      windows: What the run has learnt about memory.
      mode: "accumulate" adds the windows' gradients up to the batch, "step" takes a step on each
        window, and "whole" is for a batch that cannot be cut.
    """

    size: int | None
    windows: ClientWindows
    mode: str = "accumulate"

    def wanted(self, examples: np.ndarray) -> np.ndarray:
        """Returns the windows of clients with this many examples, if memory is no object."""
        largest = _LARGEST_WINDOW if self.mode == "accumulate" else _NO_LIMIT
        return np.clip(examples, 1, min(largest, self.size or _NO_LIMIT))

    def of(self, clients: np.ndarray, examples: np.ndarray) -> Batches:
        """Returns the batches of these clients, which have this many examples."""
        sizes = np.clip(examples, 1, self.size)
        limits = self.wanted(np.full(len(clients), _NO_LIMIT))
        if self.mode != "whole":  # Which also ignores what shrank under "step", before resuming.
            limits = self.windows.limit(clients, limits)
        windows = np.minimum(sizes, limits)
        if self.mode == "step":
            sizes = windows
        return Batches(sizes, windows, limits)


class WindowChange(NamedTuple):
    """A client's new window."""

    client: int
    size: int


class CohortWindows:
    """Shrinks the windows of a cohort's clients during one pass, and records what happened.

    Args:
      batching: The batch size, and the run's windows, which this object updates.
      drawn: The cohort's clients, numbered as in their split.
      examples: The number of examples of every client of that split.

    Attributes:
      tried: The drawn clients, less those that are known not to fit.
      skipped: The clients that were left out for not fitting.
      shrinks: Each shrinking of a window, in order.
      growths: The windows that are larger from the next pass on. `finish` sets it.
      min_size: The smallest window that memory forced, or else the largest that was wanted.
        `finish` sets it.
    """

    def __init__(self, batching: Batching, drawn: np.ndarray, examples: np.ndarray):
        self._batching = batching
        self._windows = batching.windows
        self._drawn = drawn
        self._examples = examples
        self._wanted = batching.wanted(examples[drawn])
        is_tried = self._windows.limit(drawn, self._wanted) != SKIP
        self.tried = drawn[is_tried]
        self.skipped: list[int] = drawn[~is_tried].tolist()
        self.shrinks: list[WindowChange] = []
        self.growths: list[WindowChange] = []
        self.min_size = 0

    def shrink(self, client: int) -> bool:
        """Halves the window of a client that ran out of memory. Returns False if it cannot."""
        has_shrunk = self._windows.shrink(client, self._window(client))
        if has_shrunk:
            self.shrinks.append(WindowChange(client, self._window(client)))
        return has_shrunk

    def settle(self, client: int, fitted: bool) -> None:
        """Records whether a client fitted in the end, when it ran alone."""
        if not fitted:
            self.skipped.append(client)
        elif self.shrinks and self.shrinks[-1].client == client:
            self._windows.fitted(client)

    def finish(self) -> None:
        """Counts this use of the windows, which lets them recover."""
        windows = self._windows.limit(self._drawn, self._wanted)
        is_reduced = (windows < self._wanted) & (windows != SKIP)
        if is_reduced.any():
            self.min_size = int(windows[is_reduced].min())
        else:
            self.min_size = int(self._wanted.max(initial=0))

        self._windows.passed(self._drawn, windows, self._wanted)
        next_windows = self._windows.limit(self._drawn, self._wanted)
        self.growths = [
            WindowChange(int(self._drawn[index]), int(next_windows[index]))
            for index in np.flatnonzero(next_windows > windows)
        ]

    def _window(self, client: int) -> int:
        clients = np.array([client])
        [window] = self._batching.of(clients, self._examples[clients]).windows
        return int(window)
