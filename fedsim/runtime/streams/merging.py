"""The fixed order in which blocks' sums merge, whoever makes them and whenever they arrive."""

from collections.abc import Callable
from typing import Generic, TypeVar

Sum = TypeVar("Sum")


class MergeTree(Generic[Sum]):
    """Merges neighbours pairwise. In a line, lists that are joined would take quadratic time.

    A part is the sum of `length` blocks from `start` on, where the length is a power of two that
    divides the start. So the parts of several trees can be put into one, to the same total.
    """

    def __init__(self, merge: Callable[[Sum, Sum], Sum]):
        self._merge = merge
        self.parts: dict[tuple[int, int], Sum] = {}

    def put(self, start: int, length: int, part: Sum) -> None:
        while (start ^ length, length) in self.parts:
            sibling = self.parts.pop((start ^ length, length))
            part = self._merge(sibling, part) if start & length else self._merge(part, sibling)
            start, length = start & ~length, 2 * length
        self.parts[start, length] = part

    def total(self, zero: Sum) -> Sum:
        pending = [self.parts[place] for place in sorted(self.parts)]
        total = pending.pop() if pending else zero
        while pending:
            total = self._merge(pending.pop(), total)
        return total
