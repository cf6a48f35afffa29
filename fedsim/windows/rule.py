"""The one rule: a size halves when it fails, and doubles once enough has gone well since."""

import dataclasses

_FIRST_PATIENCE = 4
_PATIENCE_FACTOR = 4
_MOST_PATIENCE = 1024


def halved(size: int, smallest: int = 1) -> int | None:
    """Returns the size to try after `size` has failed, or None if there is no smaller one."""
    return None if size <= smallest else max(smallest, -(-size // 2))


@dataclasses.dataclass
class ShrinkingSize:
    """Checkpoints store these fields by name.

    A failure can cost seconds. So each time that a doubled size fails again, the next doubling
    waits four times as long.
    """

    size: int
    wait: int = 0  # What is left of the patience.
    patience: int = _FIRST_PATIENCE  # The uses from a failure to the first doubling.
    probing: bool = False  # It has doubled since it last failed.

    def fall_to(self, size: int) -> None:
        if self.probing:
            self.patience = min(self.patience * _PATIENCE_FACTOR, _MOST_PATIENCE)
        self.size = size
        self.wait = self.patience
        self.probing = False

    def succeed(self, uses: int = 1) -> None:
        self.wait -= uses
        if self.may_grow(uses_since_failure=self.patience - self.wait):
            self.size = max(1, 2 * self.size)
            self.probing = True

    def may_grow(self, uses_since_failure: int) -> bool:
        return uses_since_failure >= self.patience
