"""A computation as a graph of calls and aggregates.

Its tensors (`Value`) are each made in one place and one stage. A stage ends where an aggregate's
result is needed, so an ordinary round has one pass over its clients.
"""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import tensorflow as tf
import tensorflow_federated as tff

from fedsim.base.errors import InputError
from fedsim.base.walks import depth_first
from fedsim.runtime import values

# Adds operations to the graph that is being built. It takes and returns flat lists of tensors.
TensorFunction: TypeAlias = Callable[[Sequence[tf.Tensor]], Sequence[tf.Tensor]]


class Where(enum.Enum):
    """The place in which a value is made."""

    SERVER = enum.auto()
    CLIENT = enum.auto()
    MERGE = enum.auto()  # In the function that merges two of an aggregate's accumulators.
    ELEMENT = enum.auto()  # In the function that is applied to each element of a sequence.


class ExecutionOptions(NamedTuple):
    """How TensorFlow should execute a function."""

    single_threaded: bool = True  # It suits TensorFlow's cheaper, single-threaded executor.
    copy_per_thread: bool = False  # One copy of it serves one thread at a time.


@dataclasses.dataclass(eq=False)
class Value:
    """A symbolic tensor."""

    spec: tf.TensorSpec
    where: Where
    stage: int = 0
    source: Call | Aggregate | None = None  # None for an argument or an accumulator.


@dataclasses.dataclass(eq=False)
class Call:
    """One application of a TensorFlow function."""

    function: TensorFunction
    inputs: list[Value]
    outputs: list[Value]
    options: ExecutionOptions


@dataclasses.dataclass(eq=False)
class Aggregate:
    """One `tff.federated_aggregate`: how a client is added, and how two accumulators merge."""

    zero: list[Value]
    before: list[Value]  # The accumulator, to which one client is added...
    after: list[Value]  # ...to give this.
    left: list[Value]  # Two accumulators, which merge...
    right: list[Value]
    merged: list[Value]  # ...to give this.
    outputs: list[Value]  # The total, at the server in the next stage.

    @property
    def inputs(self) -> list[Value]:
        """The values that the total directly depends on."""
        return self.zero + self.after + self.merged

    @property
    def stage(self) -> int:
        """The stage in which the clients are added."""
        return self.before[0].stage


# What a part of a TFF computation evaluates to. None is the argument of a function that takes none.
Tree: TypeAlias = "Value | tuple[Tree, ...] | Callable[[Tree], Tree] | None"


def members(tree: Tree) -> tuple[Tree, ...]:
    """Returns the members of a tree that its TFF type says is a structure."""
    assert isinstance(tree, tuple)
    return tree


def leaves(tree: Tree) -> list[Value]:
    """Returns a tree's values, in order."""
    if isinstance(tree, Value):
        return [tree]
    if isinstance(tree, tuple):
        return [leaf for member in tree for leaf in leaves(member)]
    if tree is None:
        return []
    raise InputError("fedsim's runtime cannot take or return a function.")


def new_values(type_spec: tff.Type, where: Where, stage: int = 0) -> Tree:
    """Returns a tree with a new value for each leaf of the type."""
    if isinstance(type_spec, tff.FederatedType):
        if values.at_clients(type_spec):
            where = Where.CLIENT
        return new_values(type_spec.member, where, stage)
    if isinstance(type_spec, tff.StructType):
        return tuple(new_values(member, where, stage) for member in type_spec)
    if not isinstance(type_spec, tff.TensorType | tff.SequenceType):
        raise InputError(f"fedsim's runtime cannot take or return a value of type {type_spec}.")
    return Value(values.spec(type_spec), where, stage)


def reachable(results: Sequence[Value]) -> Iterator[Value]:
    """Yields the results and every value that they depend on, each once."""
    return depth_first(results, lambda value: value.source.inputs if value.source else [])


def emit(wanted: Sequence[Value], known: dict[Value, tf.Tensor]) -> list[tf.Tensor]:
    """Adds the calls that lead from `known` to `wanted` to the graph that is being built.

    `known` gains every tensor that is made on the way.
    """
    for value in wanted:
        if value not in known:
            call = value.source
            assert isinstance(call, Call)
            outputs = call.function(emit(call.inputs, known))
            known.update(zip(call.outputs, outputs, strict=True))
    return [known[value] for value in wanted]
