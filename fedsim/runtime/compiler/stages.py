"""Groups a computation's calls into stages, each a server step and then a pass over the clients."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

import tensorflow as tf

from fedsim.base.walks import depth_first
from fedsim.runtime.compiler.dataflow import (
    Aggregate,
    Call,
    ExecutionOptions,
    Value,
    Where,
    emit,
    reachable,
)

Tensors: TypeAlias = list[tf.Tensor]


@dataclasses.dataclass(frozen=True, eq=False)
class ServerStep:
    """All the server's calls of a stage."""

    inputs: list[Value]
    outputs: list[Value]
    options: ExecutionOptions

    def emit(self, inputs: Tensors) -> Tensors:
        """Adds the step to the graph that is being built, and returns its outputs."""
        return emit(self.outputs, _bind(self.inputs, inputs))


class ClientPass:
    """All the client calls of a stage, and all the aggregates that they feed.

    Attributes:
      shared: The inputs from the server, which are the same for all clients.
      own: The inputs that each client has for itself.
      kept: The outputs that stay with each client.
      totals: The outputs at the server.
      zero, before, after, left, right, merged: The lists of all the `Aggregate`s, joined.
    """

    def __init__(
        self, stage: int, kept: list[Value], aggregates: list[Aggregate], options: ExecutionOptions
    ):
        self.options = options
        self.kept = kept
        self.totals = [value for aggregate in aggregates for value in aggregate.outputs]
        self.zero = [value for aggregate in aggregates for value in aggregate.zero]
        self.before = [value for aggregate in aggregates for value in aggregate.before]
        self.after = [value for aggregate in aggregates for value in aggregate.after]
        self.left = [value for aggregate in aggregates for value in aggregate.left]
        self.right = [value for aggregate in aggregates for value in aggregate.right]
        self.merged = [value for aggregate in aggregates for value in aggregate.merged]

        inputs = _inputs_for(self.after + kept, Where.CLIENT, stage)
        inputs += _inputs_for(self.merged, Where.MERGE, stage)
        accumulators = set(self.before)
        inputs = [value for value in dict.fromkeys(inputs) if value not in accumulators]
        self.shared = [value for value in inputs if value.where is Where.SERVER]
        self.own = [value for value in inputs if value.where is Where.CLIENT]

    def emit_client(self, shared: Tensors, sums: Tensors, own: Tensors) -> tuple[Tensors, Tensors]:
        """Adds one client's work to the graph. Returns the new sums, and what the client keeps."""
        known = _bind(self.shared, shared) | _bind(self.before, sums) | _bind(self.own, own)
        return emit(self.after, known), emit(self.kept, known)

    def emit_merge(self, shared: Tensors, left: Tensors, right: Tensors) -> Tensors:
        """Adds the merging of two partial sums to the graph, and returns the merged sums."""
        known = _bind(self.shared, shared) | _bind(self.left, left) | _bind(self.right, right)
        return emit(self.merged, known)


class Stage(NamedTuple):
    """What happens between two aggregations. Either part may be missing."""

    server: ServerStep | None
    clients: ClientPass | None


def plan_stages(results: list[Value]) -> list[Stage]:
    """Returns the stages that compute the results, in the order in which they must run."""
    values = list(reachable(results))
    sources = list(dict.fromkeys(value.source for value in values if value.source))
    exported = set(results) | _used_elsewhere(sources)
    aggregates = [source for source in sources if isinstance(source, Aggregate)]
    num_stages = 1 + max((value.stage for value in values), default=0)
    return [_plan_stage(stage, values, exported, aggregates) for stage in range(num_stages)]


def _plan_stage(
    stage: int, values: list[Value], exported: set[Value], all_aggregates: list[Aggregate]
) -> Stage:
    made = [value for value in values if isinstance(value.source, Call) and value.stage == stage]

    at_server = [value for value in made if value.where is Where.SERVER]
    outputs = [value for value in at_server if value in exported]
    server = None
    if outputs:
        inputs = _inputs_for(outputs, Where.SERVER, stage)
        server = ServerStep(inputs, outputs, _common_options(at_server))

    elsewhere = [value for value in made if value.where is not Where.SERVER]
    kept = [value for value in elsewhere if value.where is Where.CLIENT and value in exported]
    aggregates = [aggregate for aggregate in all_aggregates if aggregate.stage == stage]
    clients = None
    if kept or aggregates:
        clients = ClientPass(stage, kept, aggregates, _common_options(elsewhere))
    return Stage(server, clients)


def _used_elsewhere(sources: Iterable[Call | Aggregate]) -> set[Value]:
    """Returns the values that are used in another place or stage than the one that makes them."""
    used = set()
    for source in sources:
        if isinstance(source, Aggregate):
            used.update(source.zero)
            for value in source.after + source.merged:
                if value.where is Where.SERVER or value.stage < source.stage:
                    used.add(value)
        else:
            output = source.outputs[0]
            for value in source.inputs:
                if value.where is not output.where or value.stage != output.stage:
                    used.add(value)
    return used


def _inputs_for(wanted: Sequence[Value], where: Where, stage: int) -> list[Value]:
    """Returns what must be given to compute `wanted` with the calls of one place and stage."""

    def is_made_here(value: Value) -> bool:
        return isinstance(value.source, Call) and value.where is where and value.stage == stage

    def made_from(value: Value) -> list[Value]:
        return value.source.inputs if value.source and is_made_here(value) else []

    return [value for value in depth_first(wanted, made_from) if not is_made_here(value)]


def _common_options(made: list[Value]) -> ExecutionOptions:
    """Returns the options for one function that holds all the calls that make these values."""
    options = [value.source.options for value in made if isinstance(value.source, Call)]
    return ExecutionOptions(
        single_threaded=all(option.single_threaded for option in options),
        copy_per_thread=any(option.copy_per_thread for option in options),
    )


def _bind(values: Sequence[Value], tensors: Sequence[tf.Tensor]) -> dict[Value, tf.Tensor]:
    return dict(zip(values, tensors, strict=True))
