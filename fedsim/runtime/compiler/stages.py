"""Fuses a computation's calls into a few TensorFlow functions for each stage."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from fedsim.runtime.clients import Column
from fedsim.runtime.compiler.dataflow import Aggregate, Value, Where, emit, reachable
from fedsim.runtime.streams.functions import Function, Traits

Tensors = list[tf.Tensor]


def _specs(values: Sequence[Value]) -> list[tf.TensorSpec]:
    return [value.spec for value in values]


def _bind(*pairs: tuple[Sequence[Value], Sequence[tf.Tensor]]) -> dict[Value, tf.Tensor]:
    return {value: t for values, tensors in pairs for value, t in zip(values, tensors, strict=True)}


def _borders(wanted: Sequence[Value], where: Where, stage: int) -> list[Value]:
    """Returns what must be given to compute `wanted` with the calls of one place and stage."""
    given, seen, pending = [], set(), list(wanted)
    while pending:
        value = pending.pop()
        if value in seen:
            continue
        seen.add(value)
        if value.source and _is_call_in(value, where, stage):
            pending += value.source.inputs
        else:
            given.append(value)
    return given


def _is_call_in(value: Value, where: Where, stage: int) -> bool:
    is_call = value.source is not None and not isinstance(value.source, Aggregate)
    return is_call and (value.where, value.stage) == (where, stage)


class ServerStep:
    def __init__(self, stage: int, outputs: list[Value], traits: Traits):
        self.inputs, self.outputs = _borders(outputs, Where.SERVER, stage), outputs
        self.run = Function(
            lambda given: emit(outputs, _bind((self.inputs, given))), [_specs(self.inputs)], traits
        )


class ClientPass:
    """All the client calls of a stage, and all the aggregates that they feed."""

    def __init__(self, stage: int, kept: list[Value], aggregates: list[Aggregate], traits: Traits):
        def joined(name: str) -> list[Value]:
            return [value for aggregate in aggregates for value in getattr(aggregate, name)]

        self.zero, self.totals, self.kept = joined("zero"), joined("outputs"), kept
        self.before, self.after, self.merged = map(joined, ("before", "after", "merged"))
        self.left = [v for a in aggregates for v in a.pair[: len(a.zero)]]
        self.right = [v for a in aggregates for v in a.pair[len(a.zero) :]]
        given = _borders(self.after + kept, Where.CLIENT, stage)
        given += _borders(self.merged, Where.MERGE, stage)
        given = [value for value in dict.fromkeys(given) if value not in set(self.before)]
        self.shared = [value for value in given if value.where is Where.SERVER]
        self.own = [value for value in given if value.where is Where.CLIENT]

        shared, sums = _specs(self.shared), _specs(self.before)
        self.add_client = Function(self._add_client, [shared, sums, _specs(self.own)], traits)
        self.merge = Function(self._merge, [shared, sums, sums], traits)
        columns = [_column_spec(value.spec) for value in self.own]
        self.add_block = None
        if None not in columns and not kept:
            count = tf.TensorSpec([], tf.int32)
            self.add_block = Function(self._add_block, [shared, sums, columns, count], traits)

    def _add_client(self, shared: Tensors, sums: Tensors, own: Tensors) -> tuple[Tensors, Tensors]:
        known = _bind((self.shared, shared), (self.before, sums), (self.own, own))
        return emit(self.after, known), emit(self.kept, known)

    def _add_block(self, shared: Tensors, sums: Tensors, columns: list[Column], n: Any) -> Tensors:
        def add(i: tf.Tensor, sums: Tensors) -> tuple[tf.Tensor, Tensors]:
            return i + 1, self._add_client(shared, sums, [_member(c, i) for c in columns])[0]

        shapes = (tf.TensorShape([]), [value.spec.shape for value in self.before])
        return tf.while_loop(lambda i, _: i < n, add, (0, sums), shapes, parallel_iterations=1)[1]

    def _merge(self, shared: Tensors, left: Tensors, right: Tensors) -> Tensors:
        known = _bind((self.shared, shared), (self.left, left), (self.right, right))
        return emit(self.merged, known)


def _member(column: Column, i: tf.Tensor) -> tf.Tensor:
    """`Column.of` in a third of the operations that indexing would take."""
    if column.bounds is None:
        return tf.gather(column.values, i)
    start, end = tf.split(tf.gather(column.bounds, i + [0, 1]), 2)  # noqa: RUF005
    rows = tf.strided_slice(column.values, start, end, tf.ones(1, tf.int64))
    rows.set_shape(column.values.shape)
    return rows


def _column_spec(spec: tf.TensorSpec) -> Column | None:
    """Returns None for tensors that cannot be packed, whose clients go one call at a time."""
    if spec.dtype == tf.variant or spec.shape.rank is None or None in spec.shape.as_list()[1:]:
        return None
    if spec.shape.is_fully_defined():
        return Column(tf.TensorSpec([None, *spec.shape], spec.dtype))
    return Column(spec, tf.TensorSpec([None], tf.int64))


@dataclasses.dataclass(frozen=True)
class Stage:
    server: ServerStep | None
    clients: ClientPass | None


def plan_stages(results: list[Value], fused: bool) -> list[Stage]:
    everything = list(reachable(results))
    sources = list(dict.fromkeys(value.source for value in everything if value.source))
    # A value leaves its function if it is a result, or is used in another place or stage.
    leaving = set(results)
    for source in sources:
        if isinstance(source, Aggregate):
            leaving.update(
                source.zero, (v for v in source.after + source.merged if _early(v, source))
            )
        else:
            home = (source.outputs[0].where, source.outputs[0].stage)
            leaving.update(value for value in source.inputs if (value.where, value.stage) != home)
    stages = []
    for stage in range(1 + max((value.stage for value in everything), default=0)):
        server, kept = (
            [value for value in everything if value in leaving and _is_call_in(value, where, stage)]
            for where in (Where.SERVER, Where.CLIENT)
        )
        aggregates = [s for s in sources if isinstance(s, Aggregate) and s.before[0].stage == stage]
        calls = [v for v in everything if _is_call_in(v, v.where, stage)]
        on_server = _traits([v for v in calls if v.where is Where.SERVER], fused)
        on_clients = _traits([v for v in calls if v.where is not Where.SERVER], fused)
        stages.append(
            Stage(
                ServerStep(stage, server, on_server) if server else None,
                ClientPass(stage, kept, aggregates, on_clients) if kept or aggregates else None,
            )
        )
    return stages


def _early(value: Value, aggregate: Aggregate) -> bool:
    return value.where is Where.SERVER or value.stage < aggregate.before[0].stage


def _traits(made: list[Value], fused: bool) -> Traits:
    calls: Any = [value.source for value in made]
    return Traits(all(call.lean for call in calls), any(call.exclusive for call in calls), fused)
