"""The fixed order in which blocks' sums merge, whoever makes them and whenever they arrive."""

from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

Sum = TypeVar("Sum")


class Span(NamedTuple):
    """Consecutive blocks. The length is a power of two that divides the start."""

    start: int
    length: int = 1

    def sibling(self) -> "Span":
        """Returns the neighbour with which this span makes one of twice its length."""
        return Span(self.start ^ self.length, self.length)


class MergeTree(Generic[Sum]):
    """Merges neighbours pairwise. In a line, lists that are joined would take quadratic time.

    The order depends only on the blocks' numbers. So the `parts` of several trees can be put into
    one, to the same total.
    """

    def __init__(self, merge: Callable[[Sum, Sum], Sum]):
        self._merge = merge
        self.parts: dict[Span, Sum] = {}  # The sums whose siblings have not arrived.

    def put(self, span: Span, part: Sum) -> None:
        """Adds the sum of some blocks, and makes every merge that has become possible."""
        while (sibling := span.sibling()) in self.parts:
            if sibling.start < span.start:
                part = self._merge(self.parts.pop(sibling), part)
            else:
                part = self._merge(part, self.parts.pop(sibling))
            span = Span(min(span.start, sibling.start), 2 * span.length)
        self.parts[span] = part

    def total(self, zero: Sum) -> Sum:
        """Merges the parts that are left, from the last to the first. With none, returns `zero`."""
        pending = [self.parts[span] for span in sorted(self.parts)]
        total = pending.pop() if pending else zero
        while pending:
            total = self._merge(pending.pop(), total)
        return total
