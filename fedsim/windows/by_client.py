"""What a run has learnt about how many examples of each client fit in memory."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fedsim.windows.concurrency import ConcurrencyLimits
from fedsim.windows.rule import ShrinkingSize, halved

SKIP = 0  # The window of a client that does not fit at all.


class ClientWindows:
    """A window for each client that has failed alone, which recovers with use.

    Args:
      smallest: The smallest window to try.
      share: Once two clients have had to shrink, start the others from the size that fitted both.
        That spares each of them a failure, and is for windows that do not change the results.
    """

    def __init__(self, smallest: int, share: bool):
        self._smallest = smallest
        self._share = share
        self._by_client: dict[int, ShrinkingSize] = {}
        self._common: ShrinkingSize | None = None
        self.lanes = ConcurrencyLimits()

    def limit(self, clients: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """Returns each client's window, or SKIP for one that is known not to fit."""
        windows = np.minimum(wanted, self._common.size) if self._common else wanted.copy()
        if not self._by_client:
            return windows
        for index, client in enumerate(clients.tolist()):
            own = self._by_client.get(client)
            if own is None:
                continue
            if own.size == SKIP:
                windows[index] = SKIP
            else:
                windows[index] = min(windows[index], max(own.size, self._smallest))
        return windows

    def shrink(self, client: int, failed: int) -> bool:
        """Halves the window that failed. Returns False if it cannot, and then skips the client."""
        size = halved(failed, self._smallest)
        own = self._by_client.setdefault(client, ShrinkingSize(failed))
        own.fall_to(SKIP if size is None else size)
        return size is not None

    def fitted(self, client: int) -> None:
        """Records that a client fitted after shrinking."""
        size = self._by_client[client].size
        others = (own for other, own in self._by_client.items() if other != client)
        if self._share and any(_has_needed(own, size) for own in others):
            if self._common is None:
                self._common = ShrinkingSize(size)
            self._common.fall_to(size)

    def passed(self, clients: np.ndarray, windows: np.ndarray, wanted: np.ndarray) -> None:
        """Counts a use of these windows. It forgets a limit once all that was wanted has fitted."""
        if self._by_client:
            for client, window, full_window in zip(clients.tolist(), windows, wanted, strict=True):
                own = self._by_client.get(client)
                if own is None:
                    continue
                if window >= full_window:
                    del self._by_client[client]
                elif window >= own.size:
                    own.succeed()
        if self._common and (windows >= self._common.size).any():
            self._common.succeed()

    def to_json(self) -> dict[str, object]:
        """Returns all that has been learnt, for a checkpoint."""
        return {
            "own": {str(client): own.to_json() for client, own in self._by_client.items()},
            "common": self._common.to_json() if self._common else None,
            "lanes": self.lanes.to_json(),
        }

    def restore(self, saved: Mapping[str, Any]) -> None:
        """Takes what `to_json` returned."""
        self._by_client = {
            int(client): ShrinkingSize(**own) for client, own in saved["own"].items()
        }
        self._common = ShrinkingSize(**saved["common"]) if saved["common"] else None
        self.lanes.restore(saved.get("lanes", {}))  # Checkpoints from before lanes have none.


def _has_needed(own: ShrinkingSize, size: int) -> bool:
    """Returns whether a client that is not skipped has had to shrink to `size` or below."""
    # One that is probing has doubled since it last shrank.
    largest = 2 * size if own.probing else size
    return own.size != SKIP and own.size <= largest
