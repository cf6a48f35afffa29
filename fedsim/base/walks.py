"""Walks a graph without recursion, since a long chain of nodes would exhaust Python's stack."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

Node = TypeVar("Node", bound=Hashable)


def depth_first(roots: Iterable[Node], next_to: Callable[[Node], Iterable[Node]]) -> Iterator[Node]:
    """Yields the roots and all that `next_to` leads to, each once. The last root comes first."""
    seen = set()
    pending = list(roots)
    while pending:
        node = pending.pop()
        if node not in seen:
            seen.add(node)
            pending += next_to(node)
            yield node
