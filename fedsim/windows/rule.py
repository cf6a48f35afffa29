"""The one rule: a size halves when it fails, and doubles once enough has gone well since."""

import dataclasses
from typing import TypedDict

_FIRST_PATIENCE = 4
_PATIENCE_FACTOR = 4
_MAX_PATIENCE = 1024


def halved(size: int, smallest: int = 1) -> int | None:
    """Returns the size to try after `size` has failed, or None if there is no smaller one."""
    if size <= smallest:
        return None
    return max(smallest, (size + 1) // 2)


class SavedSize(TypedDict):
    """A `ShrinkingSize`, as checkpoints store it."""

    size: int
    wait: int
    patience: int
    probing: bool


@dataclasses.dataclass
class ShrinkingSize:
    """A size that has failed, and how long it has to wait before it doubles again.

    A failure can cost seconds. So each time that a doubled size fails again, the next doubling
    waits four times as long.
    """

    size: int
    wait: int = 0  # What is left of the patience.
    patience: int = _FIRST_PATIENCE  # The uses from a failure to the first doubling.
    probing: bool = False  # It has doubled since it last failed.

    def fall_to(self, size: int) -> None:
        """Records a failure, and takes the size to try next."""
        if self.probing:
            self.patience = min(self.patience * _PATIENCE_FACTOR, _MAX_PATIENCE)
        self.size = size
        self.wait = self.patience
        self.probing = False

    def succeed(self, uses: int = 1) -> None:
        """Records uses that went well, and doubles the size if there have been enough."""
        self.wait -= uses
        if self.may_grow(uses_since_failure=self.patience - self.wait):
            self.size = max(1, 2 * self.size)
            self.probing = True

    def may_grow(self, uses_since_failure: int) -> bool:
        """Returns whether it is time to double."""
        return uses_since_failure >= self.patience

    def to_json(self) -> SavedSize:
        """Returns the keyword arguments that make this object again."""
        return SavedSize(
            size=self.size, wait=self.wait, patience=self.patience, probing=self.probing
        )
