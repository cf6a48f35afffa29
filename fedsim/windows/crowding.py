"""How many clients may run at once, while they fit in memory alone but not together."""

import dataclasses
from typing import Any

from fedsim.windows.rule import ShrinkingSize, halved


class Crowding:
    """A limit on streams or lanes for each kind of work that has failed. It recovers with use."""

    def __init__(self) -> None:
        self._limits: dict[str, ShrinkingSize] = {}

    def limit(self, kind: str, wanted: int) -> int:
        return min(wanted, self._limits[kind].size) if kind in self._limits else wanted

    def shrink(self, kind: str, failed: int) -> None:
        self._limits.setdefault(kind, ShrinkingSize(failed)).fall_to(halved(failed) or 1)

    def passed(self, kind: str, wanted: int) -> None:
        """Counts a pass. It forgets the limit once all that was wanted has fitted."""
        if self.limit(kind, wanted) == wanted:
            self._limits.pop(kind, None)
        else:
            self._limits[kind].succeed()

    def to_json(self) -> dict[str, Any]:
        return {kind: dataclasses.asdict(limit) for kind, limit in self._limits.items()}

    def restore(self, saved: dict[str, Any]) -> None:
        self._limits = {kind: ShrinkingSize(**limit) for kind, limit in saved.items()}
