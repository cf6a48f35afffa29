"""Lowers the stages of a TFF computation, which the streams run as they are, to a plan."""

from collections.abc import Sequence

import tensorflow as tf
import tensorflow_federated as tff

from fedsim.runtime.compiler import dataflow, plan, stages, tracing
from fedsim.runtime.compiler.dataflow import Call, Value, Where
from fedsim.runtime.compiler.flattening import FunctionBuilder
from fedsim.runtime.compiler.graphs import Graph
from fedsim.runtime.compiler.plan import CannotLowerError, Function, Plan


def lower(computation: tff.Computation) -> Plan:
    argument, result = tracing.trace(computation, on_one_cpu=True)
    arguments = [] if argument is None else dataflow.leaves(argument)
    results = dataflow.leaves(result)
    slots = _Slots()
    on_server = slots.of([value for value in arguments if value.where is Where.SERVER])
    columns = slots.of([value for value in arguments if value.where is Where.CLIENT])
    steps: list[plan.ServerStep | plan.ClientPass] = []
    for stage in stages.plan_stages(results, fused=False):
        if step := stage.server:
            function = _function(step.inputs, step.outputs)
            steps.append(plan.ServerStep(function, slots.of(step.inputs), slots.of(step.outputs)))
        if stage.clients:
            steps.append(_client_pass(stage.clients, slots))
    result_slots = slots.of(results)
    return Plan(slots.described(), on_server, columns, steps, result_slots)


class _Slots:
    """Numbers the values that pass between functions."""

    def __init__(self) -> None:
        self._numbers: dict[Value, int] = {}

    def of(self, values: Sequence[Value]) -> list[int]:
        for value in values:
            if value.spec.dtype == tf.variant:
                raise CannotLowerError("it works on tf.data datasets")
            if value.spec.dtype == tf.string or value.spec.shape.rank is None:
                raise CannotLowerError("it passes on strings, or tensors of unknown rank")
        return [self._numbers.setdefault(value, len(self._numbers)) for value in values]

    def described(self) -> list[plan.Slot]:
        specs = (value.spec for value in self._numbers)
        return [plan.Slot(spec.dtype.name, tuple(spec.shape)) for spec in specs]


def _client_pass(work: stages.ClientPass, slots: _Slots) -> plan.ClientPass:
    """Each client is added to the totals' zero, and the lanes add up or join what that gives."""
    if any(value.source for value in work.own):
        raise CannotLowerError("its clients keep values from one aggregation to the next")
    function = _function([*work.shared, *work.before, *work.own], [*work.after, *work.kept])
    return plan.ClientPass(
        function,
        shared=slots.of([*work.shared, *work.zero]),
        own=slots.of(work.own),
        totals=slots.of(work.totals),
        joined=_are_joined(work),
        kept=slots.of(work.kept),
    )


def _are_joined(work: stages.ClientPass) -> list[bool]:
    merge = _function([*work.left, *work.right, *work.shared], work.merged)
    makers = {node.outputs[0]: node for node in merge.nodes}
    joined = []
    for place, result in enumerate(merge.results):
        node = makers.get(result)
        pair = (place, place + len(work.left))
        if node and node.op == "AddV2" and node.inputs == pair:
            joined.append(False)
        elif node and node.op == "ConcatV2" and node.inputs[:-1] == pair:
            joined.append(True)
        else:
            raise CannotLowerError("it has an aggregation that neither adds nor joins")
    return joined


def _function(arguments: Sequence[Value], results: Sequence[Value]) -> Function:
    builder = FunctionBuilder(len(arguments))
    known = {value: number for number, value in enumerate(arguments)}

    def number_of(value: Value) -> int:
        if value not in known:
            call = value.source
            if not isinstance(call, Call) or not isinstance(call.function, Graph):
                raise CannotLowerError("it has parts that are not TensorFlow computations")
            graph = call.function
            given = dict(zip(graph.inputs, map(number_of, call.inputs), strict=True))
            outputs = builder.add_graph(graph.graph_def, given, graph.outputs)
            known.update(zip(call.outputs, outputs, strict=True))
        return known[value]

    return builder.finish([number_of(value) for value in results])
