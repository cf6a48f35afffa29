"""What a run has learnt about how many examples of each client fit in memory."""

import dataclasses
from typing import Any

import numpy as np

from fedsim.windows.crowding import Crowding
from fedsim.windows.rule import ShrinkingSize, halved

SKIP = 0


class ClientWindows:
    """A window for each client that has failed alone, which recovers with use.

    With `share`, once two clients have had to shrink, the others start from the size that fitted
    both. That spares each of them a failure, and is for windows that do not change the results.
    """

    def __init__(self, smallest: int, share: bool):
        self._smallest, self._share = smallest, share
        self._own: dict[int, ShrinkingSize] = {}
        self._common: ShrinkingSize | None = None
        self.lanes = Crowding()

    def limit(self, clients: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """Returns each client's window, or SKIP for one that is known not to fit."""
        windows = np.minimum(wanted, self._common.size) if self._common else wanted.copy()
        if self._own:
            for i, client in enumerate(clients.tolist()):
                if own := self._own.get(client):
                    windows[i] = min(windows[i], own.size and max(own.size, self._smallest))
        return windows

    def shrink(self, client: int, failed: int) -> bool:
        """Halves the window that failed. At the smallest, skips the client for a while."""
        size = halved(failed, self._smallest)
        self._own.setdefault(client, ShrinkingSize(failed)).fall_to(size or SKIP)
        return size is not None

    def fitted(self, client: int) -> None:
        """Hears that a client fitted after shrinking."""
        size = self._own[client].size
        others = (own for other, own in self._own.items() if other != client)
        # A client that is probing has not failed at its present size, but at twice it or less.
        if self._share and any(0 < own.size <= size * (1 + own.probing) for own in others):
            self._common = self._common or ShrinkingSize(size)
            self._common.fall_to(size)

    def passed(self, clients: np.ndarray, windows: np.ndarray, wanted: np.ndarray) -> None:
        """Counts a use of these windows; forgets a limit once all that was wanted has fitted."""
        if self._own:
            for client, window, all_of_it in zip(clients.tolist(), windows, wanted, strict=True):
                own = self._own.get(client)
                if own and window >= all_of_it:
                    del self._own[client]
                elif own and window >= own.size:
                    own.succeed()
        if self._common and (windows >= self._common.size).any():
            self._common.succeed()

    def to_json(self) -> dict[str, Any]:
        return {
            "own": {str(client): dataclasses.asdict(own) for client, own in self._own.items()},
            "common": self._common and dataclasses.asdict(self._common),
            "lanes": self.lanes.to_json(),
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self._own = {int(client): ShrinkingSize(**own) for client, own in saved["own"].items()}
        self._common = saved["common"] and ShrinkingSize(**saved["common"])
        self.lanes.restore(saved.get("lanes", {}))  # Checkpoints from before lanes have none.
