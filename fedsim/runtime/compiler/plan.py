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
    attributes: dict[str, Any]  # Numbers, texts, lists, arrays and functions, by the operation.


@dataclasses.dataclass(frozen=True, eq=False)
class Function:
    """Operations, each after those that it reads. The arguments are the tensors from 0 on."""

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
        """Returns the arguments that a node reads, or that the function returns."""
        used = {tensor for node in self.nodes for tensor in node.inputs}.union(self.results)
        return {tensor for tensor in used if tensor < self.num_arguments}


class Slot(NamedTuple):
    """A tensor that passes between the functions of a plan. None is an axis of any length."""

    dtype: str
    shape: tuple[int | None, ...]


class ServerStep(NamedTuple):
    """One call of a function at the server. Its tensors are indices of `Plan.slots`."""

    function: Function
    inputs: list[int]
    outputs: list[int]


class ClientPass(NamedTuple):
    """One call of a function for each client. Its tensors are given as indices of `Plan.slots`.

    The function takes `shared` and `own`. It returns a part of each total, and then `kept`.
    """

    function: Function
    shared: list[int]  # From the server.
    own: list[int]  # Each client's own.
    totals: list[int]
    joined: list[bool]  # For each total: its parts are joined as rows, instead of added.
    kept: list[int]  # What stays with each client.
    num_frozen: int  # The first of `shared`, of which no lane needs a copy.


class Plan(NamedTuple):
    """A whole computation. Its arguments and results are given as indices of `slots`."""

    slots: list[Slot]
    arguments: list[int]  # At the server.
    columns: list[int]  # At clients, in the order of a cohort's columns.
    steps: list[ServerStep | ClientPass]
    results: list[int]
    frozen: dict[str, int]  # The frozen weights that it uses, by name. No step changes them.
