"""A computation as a graph of calls and aggregates.

Its nodes are tensors (`Value`), each made in one place and one stage. A stage ends where an
aggregate's result is needed, so an ordinary round has one pass over its clients.
"""

import dataclasses
import enum
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf
import tensorflow_federated as tff

from fedsim.base.errors import InputError
from fedsim.runtime import values

Tree = Any  # A Value, a function of a Tree, or a tuple of Trees.


class Where(enum.Enum):
    SERVER = enum.auto()
    CLIENT = enum.auto()
    MERGE = enum.auto()
    ELEMENT = enum.auto()  # In the function that a sequence's intrinsic applies.


@dataclasses.dataclass(eq=False)
class Value:
    spec: tf.TensorSpec
    where: Where
    stage: int = 0
    source: "Call | Aggregate | None" = None  # None for an argument or an accumulator.


@dataclasses.dataclass(eq=False)
class Call:
    function: Callable[[Sequence[tf.Tensor]], Sequence[tf.Tensor]]
    inputs: list[Value]
    outputs: list[Value]
    lean: bool = True  # It suits the single-threaded executor.
    exclusive: bool = False  # One copy of it serves one thread at a time.


@dataclasses.dataclass(eq=False)
class Aggregate:
    zero: list[Value]
    before: list[Value]  # The accumulator, to which one client is added...
    after: list[Value]  # ...to give this.
    pair: list[Value]  # Two accumulators, which merge...
    merged: list[Value]  # ...to give this.
    outputs: list[Value]

    @property
    def inputs(self) -> list[Value]:
        return self.zero + self.after + self.merged


def leaves(tree: Tree) -> list[Value]:
    return [leaf for part in tree for leaf in leaves(part)] if isinstance(tree, tuple) else [tree]


def fresh(kind: tff.Type, where: Where, stage: int = 0) -> Tree:
    if isinstance(kind, tff.FederatedType):
        return fresh(kind.member, Where.CLIENT if values.at_clients(kind) else where, stage)
    if isinstance(kind, tff.StructType):
        return tuple(fresh(member, where, stage) for member in kind)
    if not isinstance(kind, tff.TensorType | tff.SequenceType):
        raise InputError(f"fedsim's runtime cannot take or return a value of type {kind}.")
    return Value(values.spec(kind), where, stage)


def reachable(results: Sequence[Value]) -> Iterator[Value]:
    seen, pending = set(), list(results)
    while pending:
        value = pending.pop()
        if value not in seen:
            seen.add(value)
            pending += value.source.inputs if value.source else []
            yield value


def emit(wanted: Sequence[Value], known: dict[Value, tf.Tensor]) -> list[tf.Tensor]:
    """Adds the calls that lead from `known` to `wanted` to the graph that is being built."""
    for value in wanted:
        if value not in known:
            call = value.source
            assert isinstance(call, Call)
            known.update(zip(call.outputs, call.function(emit(call.inputs, known)), strict=True))
    return [known[value] for value in wanted]
