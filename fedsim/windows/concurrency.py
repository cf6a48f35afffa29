"""How many clients may run at once, when they fit in memory alone but not together."""

from collections.abc import Mapping

from fedsim.windows.rule import SavedSize, ShrinkingSize, halved


class ConcurrencyLimits:
    """A limit on streams or lanes for each kind of work that has failed. It recovers with use."""

    def __init__(self) -> None:
        self._limits: dict[str, ShrinkingSize] = {}

    def limit(self, kind: str, wanted: int) -> int:
        """Returns how many of the wanted clients may run at once."""
        if kind not in self._limits:
            return wanted
        return min(wanted, self._limits[kind].size)

    def shrink(self, kind: str, failed: int) -> None:
        """Halves the number that ran out of memory together."""
        limit = self._limits.setdefault(kind, ShrinkingSize(failed))
        limit.fall_to(halved(failed) or 1)

    def passed(self, kind: str, wanted: int) -> None:
        """Counts a pass. It forgets the limit once all that was wanted has fitted."""
        if self.limit(kind, wanted) == wanted:
            self._limits.pop(kind, None)
        else:
            self._limits[kind].succeed()

    def to_json(self) -> dict[str, SavedSize]:
        """Returns the limits, for a checkpoint."""
        return {kind: limit.to_json() for kind, limit in self._limits.items()}

    def restore(self, saved: Mapping[str, SavedSize]) -> None:
        """Takes the limits that `to_json` returned."""
        self._limits = {kind: ShrinkingSize(**limit) for kind, limit in saved.items()}
