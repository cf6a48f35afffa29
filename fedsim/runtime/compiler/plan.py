"""A plan: a TFF computation as plain data, which can be executed without TensorFlow.

Its operations are TensorFlow's, by name. It holds no batch size and no number of lanes, so one
plan serves every window and every cohort.
"""

import dataclasses
from collections.abc import Iterable
from typing import Any, NamedTuple


class CannotLowerError(Exception):
    """A computation cannot run as lanes. The message says why, as a clause."""


class Node(NamedTuple):
    """One operation. Its inputs and outputs are the numbers of tensors in its function."""

    op: str
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    attributes: dict[str, Any]  # Numbers, texts, arrays and functions.


@dataclasses.dataclass(frozen=True, eq=False)
class Function:
    """The arguments are the tensors 0, 1, 2 and so on. A node follows those that it reads."""

    num_arguments: int
    nodes: list[Node]
    results: list[int]

    def computing(self, results: Iterable[int]) -> "Function":
        """Returns the function of these tensors, without the nodes that they do not need."""
        results = list(results)
        needed = set(results)
        nodes = []
        for node in reversed(self.nodes):
            if needed.intersection(node.outputs):
                needed.update(node.inputs)
                nodes.append(node)
        return Function(self.num_arguments, nodes[::-1], results)

    def arguments_used(self) -> set[int]:
        used = {tensor for node in self.nodes for tensor in node.inputs}.union(self.results)
        return {tensor for tensor in used if tensor < self.num_arguments}


class Slot(NamedTuple):
    """A tensor that passes between the functions of a plan. None is an axis of any length."""

    dtype: str
    shape: tuple[int | None, ...]


class ServerStep(NamedTuple):
    function: Function
    inputs: list[int]  # These, and all below, are places in `Plan.slots`.
    outputs: list[int]


class ClientPass(NamedTuple):
    """The function takes `shared` and `own`. It returns a part of each total, and then `kept`."""

    function: Function
    shared: list[int]
    own: list[int]
    totals: list[int]
    joined: list[bool]  # For each total: its parts are joined as rows, instead of added.
    kept: list[int]


class Plan(NamedTuple):
    slots: list[Slot]
    arguments: list[int]  # At the server.
    columns: list[int]  # At clients, in the order of a cohort's columns.
    steps: list[ServerStep | ClientPass]
    results: list[int]
