"""Lowers the stages of a TFF computation, which the streams run as they are, to a plan."""

from collections.abc import Sequence

import tensorflow as tf
import tensorflow_federated as tff

from fedsim.base import frozen
from fedsim.base.walks import depth_first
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
            function, names = _function(step.inputs, step.outputs)
            inputs = [*slots.of_frozen(names), *slots.of(step.inputs)]
            steps.append(plan.ServerStep(function, inputs, slots.of(step.outputs)))
        if stage.clients:
            steps.append(_client_pass(stage.clients, slots))
    result_slots = slots.of(results)
    return Plan(slots.describe(), on_server, columns, steps, result_slots, slots.frozen)


class _Slots:
    """Numbers the values that pass between functions."""

    def __init__(self) -> None:
        self._numbers: dict[Value, int] = {}
        self.frozen: dict[str, int] = {}

    def of(self, values: Sequence[Value]) -> list[int]:
        """Returns each value's slot, and gives a new one to a value that has none."""
        for value in values:
            if value.spec.dtype == tf.variant:
                raise CannotLowerError("it works on tf.data datasets")
            if value.spec.dtype == tf.string or value.spec.shape.rank is None:
                raise CannotLowerError("it passes on strings, or tensors of unknown rank")
        return [self._numbers.setdefault(value, len(self._numbers)) for value in values]

    def of_frozen(self, names: Sequence[str]) -> list[int]:
        """Does the same for frozen weights."""
        for name in names:
            if name not in self.frozen:
                spec = tf.TensorSpec.from_tensor(frozen.named(name).value)
                [self.frozen[name]] = self.of([Value(spec, Where.SERVER)])
        return [self.frozen[name] for name in names]

    def describe(self) -> list[plan.Slot]:
        """Returns the type and the shape of each slot."""
        specs = (value.spec for value in self._numbers)
        return [plan.Slot(spec.dtype.name, tuple(spec.shape)) for spec in specs]


def _client_pass(client_pass: stages.ClientPass, slots: _Slots) -> plan.ClientPass:
    """Lowers a pass. Each client is added to the zero, and lanes add up or join the results."""
    if any(value.source for value in client_pass.own):
        raise CannotLowerError("its clients keep values from one aggregation to the next")
    arguments = [*client_pass.shared, *client_pass.before, *client_pass.own]
    function, names = _function(arguments, [*client_pass.after, *client_pass.kept])
    return plan.ClientPass(
        function,
        shared=[*slots.of_frozen(names), *slots.of([*client_pass.shared, *client_pass.zero])],
        own=slots.of(client_pass.own),
        totals=slots.of(client_pass.totals),
        joined=_are_joined(client_pass),
        kept=slots.of(client_pass.kept),
        num_frozen=len(names),
    )


def _are_joined(client_pass: stages.ClientPass) -> list[bool]:
    """Returns, for each total, whether two partial results are concatenated, not added."""
    arguments = [*client_pass.left, *client_pass.right, *client_pass.shared]
    merge, _ = _function(arguments, client_pass.merged)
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


def _function(arguments: Sequence[Value], results: Sequence[Value]) -> tuple[Function, list[str]]:
    """Returns one function with the operations of all the calls from arguments to results.

    Before those arguments it takes the frozen weights whose names are returned with it.
    """
    names = _frozen_between(arguments, results)
    builder = FunctionBuilder(len(names) + len(arguments))
    known = {value: number for number, value in enumerate(arguments, len(names))}

    def number_of(value: Value) -> int:
        if value not in known:
            call = value.source
            if not isinstance(call, Call) or not isinstance(call.function, Graph):
                raise CannotLowerError("it has parts that are not TensorFlow computations")
            graph = call.function
            given = dict(zip(graph.inputs, map(number_of, call.inputs), strict=True))
            given |= {tensor: names.index(name) for tensor, name in graph.frozen.items()}
            outputs = builder.add_graph(graph.graph_def, given, graph.outputs)
            known.update(zip(call.outputs, outputs, strict=True))
        return known[value]

    return builder.finish([number_of(value) for value in results]), names


def _frozen_between(arguments: Sequence[Value], results: Sequence[Value]) -> list[str]:
    """Returns the names of the frozen weights that the calls from arguments to results use."""
    given = set(arguments)

    def calls_behind(values: Sequence[Value]) -> list[Call]:
        sources = (value.source for value in values if value not in given)
        return [source for source in sources if isinstance(source, Call)]

    calls = depth_first(calls_behind(results), lambda call: calls_behind(call.inputs))
    graphs = [call.function for call in calls if isinstance(call.function, Graph)]
    return list(dict.fromkeys(name for graph in graphs for name in graph.frozen.values()))
