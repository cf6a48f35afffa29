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
    """Returns a computation's plan. Raises CannotLowerError if lanes cannot run it."""
    traced = tracing.trace(computation, on_one_cpu=True)
    arguments = dataflow.leaves(traced.argument)
    results = dataflow.leaves(traced.result)
    slots = _Slots()
    on_server = slots.of([value for value in arguments if value.where is Where.SERVER])
    columns = slots.of([value for value in arguments if value.where is Where.CLIENT])
    steps: list[plan.ServerStep | plan.ClientPass] = []
    for stage in stages.plan_stages(results):
        if step := stage.server:
            function = _function(step.inputs, step.outputs)
            steps.append(plan.ServerStep(function, slots.of(step.inputs), slots.of(step.outputs)))
        if stage.clients:
            steps.append(_client_pass(stage.clients, slots))
    result_slots = slots.of(results)
    return Plan(slots.describe(), on_server, columns, steps, result_slots)


class _Slots:
    """Numbers the values that pass between functions."""

    def __init__(self) -> None:
        self._numbers: dict[Value, int] = {}

    def of(self, values: Sequence[Value]) -> list[int]:
        """Returns each value's slot, and gives a new one to a value that has none."""
        for value in values:
            if value.spec.dtype == tf.variant:
                raise CannotLowerError("it works on tf.data datasets")
            if value.spec.dtype == tf.string or value.spec.shape.rank is None:
                raise CannotLowerError("it passes on strings, or tensors of unknown rank")
        return [self._numbers.setdefault(value, len(self._numbers)) for value in values]

    def describe(self) -> list[plan.Slot]:
        """Returns the type and the shape of each slot."""
        specs = (value.spec for value in self._numbers)
        return [plan.Slot(spec.dtype.name, tuple(spec.shape)) for spec in specs]


def _client_pass(client_pass: stages.ClientPass, slots: _Slots) -> plan.ClientPass:
    """Lowers a pass. Each client is added to the zero, and lanes add up or join the results."""
    if any(value.source for value in client_pass.own):
        raise CannotLowerError("its clients keep values from one aggregation to the next")
    arguments = [*client_pass.shared, *client_pass.before, *client_pass.own]
    function = _function(arguments, [*client_pass.after, *client_pass.kept])
    return plan.ClientPass(
        function,
        shared=slots.of([*client_pass.shared, *client_pass.zero]),
        own=slots.of(client_pass.own),
        totals=slots.of(client_pass.totals),
        joined=_are_joined(client_pass),
        kept=slots.of(client_pass.kept),
    )


def _are_joined(client_pass: stages.ClientPass) -> list[bool]:
    """Returns, for each total, whether two partial results are concatenated, not added."""
    arguments = [*client_pass.left, *client_pass.right, *client_pass.shared]
    merge = _function(arguments, client_pass.merged)
    producers = {node.outputs[0]: node for node in merge.nodes}
    joined = []
    for index, result in enumerate(merge.results):
        node = producers.get(result)
        operands = (index, index + len(client_pass.left))  # In `left` and in `right`.
        if node and node.op == "AddV2" and node.inputs == operands:
            joined.append(False)
        elif node and node.op == "ConcatV2" and node.inputs[:-1] == operands:
            joined.append(True)
        else:
            raise CannotLowerError("it has an aggregation that neither adds nor joins")
    return joined


def _function(arguments: Sequence[Value], results: Sequence[Value]) -> Function:
    """Returns one function with the operations of all the calls from arguments to results."""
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
