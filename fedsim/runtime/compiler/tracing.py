"""Evaluates a TFF computation symbolically.

Structures become tuples, functions become Python functions, and zips and broadcasts vanish.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf
import tensorflow_federated as tff

from fedsim.base.errors import InputError
from fedsim.runtime import values
from fedsim.runtime.compiler import sequences
from fedsim.runtime.compiler.dataflow import (
    Aggregate,
    Call,
    Tree,
    Value,
    Where,
    emit,
    fresh,
    leaves,
)
from fedsim.runtime.compiler.graphs import Graph
from fedsim.runtime.compiler.session_graphs import SessionGraph
from fedsim.runtime.compiler.sessions import NeedsSessionError

blocks = tff.framework


def trace(
    computation: tff.Computation, on_one_cpu: bool, on_gpu: bool = False
) -> tuple[Tree, Tree]:
    """Returns the argument and the result."""
    parameter = computation.type_signature.parameter
    argument = None if parameter is None else fresh(parameter, Where.SERVER)
    return argument, _Tracer(on_one_cpu, on_gpu).evaluate(_lowered(computation), {})(argument)


def _lowered(computation: tff.Computation) -> Any:
    """Sums, means, minima and maxima become aggregates."""
    return tff.tensorflow.replace_intrinsics_with_bodies(computation.to_building_block())[0]


class _Tracer:
    def __init__(self, on_one_cpu: bool, on_gpu: bool):
        self._on_gpu = on_gpu
        self._on_one_cpu, self._where, self._stage = on_one_cpu, Where.SERVER, 0
        self._calls: list[Call] = []

    def evaluate(self, block: Any, scope: dict[str, Tree]) -> Tree:
        match block:
            case blocks.Reference():
                return scope[block.name]
            case blocks.Selection():
                return self.evaluate(block.source, scope)[block.as_index()]
            case blocks.Struct():
                return tuple(self.evaluate(member, scope) for member in block)
            case blocks.Block():
                for name, local in block.locals:
                    scope = {**scope, name: self.evaluate(local, scope)}
                return self.evaluate(block.result, scope)
            case blocks.Lambda():
                return lambda x: self.evaluate(block.result, {**scope, block.parameter_name: x})
            case blocks.Call():
                given = None if block.argument is None else self.evaluate(block.argument, scope)
                return self.evaluate(block.function, scope)(given)
            case blocks.Literal():
                dtype = values.spec(block.type_signature).dtype
                return self._call(lambda _: [tf.constant(block.value, dtype)], block.type_signature)
            case blocks.CompiledComputation() if block.proto.HasField("tensorflow"):
                graph = self._graph(block.proto.tensorflow)
                result = block.type_signature.result
                return lambda x: self._call(graph, result, x, graph.lean, graph.exclusive)
            case blocks.Intrinsic():
                return self._intrinsic(block)
        name = block.proto.WhichOneof("computation")
        raise InputError(f'fedsim\'s runtime cannot run "{name}" blocks. Use stock TFF for this.')

    def _graph(self, proto: Any) -> Graph | SessionGraph:
        try:
            return Graph(proto, self._on_one_cpu, self._on_gpu)
        except NeedsSessionError:
            return SessionGraph(proto)

    def _call(self, function: Any, result: tff.Type, argument: Tree = None, *traits: bool) -> Tree:
        inputs = [] if argument is None else leaves(argument)
        outputs = fresh(result, self._where, max([self._stage, *(v.stage for v in inputs)]))
        self._calls.append(Call(function, inputs, leaves(outputs), *traits))
        return _made_by(self._calls[-1], outputs)

    def _apply(self, where: Where, function: Tree, argument: Tree = None, stage: int = 0) -> Tree:
        outer = self._where, self._stage
        self._where, self._stage = where, stage
        result = function(argument)
        self._where, self._stage = outer
        return result

    def _intrinsic(self, block: Any) -> Tree:
        given, result = block.type_signature.parameter, block.type_signature.result
        match block.uri.removeprefix("federated_"):
            case "map":
                return lambda x: self._apply(Where.CLIENT, *x)
            case "apply" | "map_all_equal":
                return lambda x: self._apply(Where.SERVER, *x)
            case "eval_at_clients":
                return lambda function: self._apply(Where.CLIENT, function)
            case "eval_at_server":
                return lambda function: self._apply(Where.SERVER, function)
            case "aggregate":
                return lambda x: self._aggregate(given[2].result, *x)
            case "select":
                return lambda x: self._apply(Where.CLIENT, lambda _: self._select(given, result, x))
            case "sequence_map":
                return lambda x: self._map(given, result, *x)
            case "sequence_reduce":
                return lambda x: self._reduce(given, result, *x)
            case "sequence_sum":
                return lambda x: self._call(
                    lambda own: sequences.summed(own[0], given.element), result, x, False, True
                )
            case name if name.startswith("secure_"):
                secure = blocks.ConcreteComputation.from_building_block(block)
                plain = tff.backends.test.replace_secure_intrinsics_with_bodies(secure)
                return self.evaluate(_lowered(plain), {})
            case name if name.startswith(("broadcast", "value_at_", "zip_at_")):
                return lambda x: x
        raise InputError(f"fedsim's runtime cannot run tff.{block.uri}. Use stock TFF for this.")

    def _aggregate(
        self, kind: tff.Type, member: Tree, zero: Tree, add: Tree, merge: Tree, report: Tree
    ) -> Tree:
        stage = max((value.stage for value in leaves((member, zero))), default=0)
        before = fresh(kind, Where.CLIENT, stage)
        after = self._apply(Where.CLIENT, add, (before, member), stage)
        pair = (fresh(kind, Where.MERGE, stage), fresh(kind, Where.MERGE, stage))
        merged = self._apply(Where.MERGE, merge, pair, stage)
        total = fresh(kind, Where.SERVER, stage + 1)
        aggregate = Aggregate(*map(leaves, (zero, before, after, pair, merged, total)))
        return report(_made_by(aggregate, total))

    def _select(self, given: tff.Type, result: tff.Type, argument: Tree) -> Tree:
        keys, _, table, select = argument

        def build(tensors: Any, body: sequences.Body) -> Any:
            return sequences.selected(tensors[0], result.member.element, body)

        return self._loop(
            build, result.member, keys, lambda k: select((table, k)), given[3].parameter[1]
        )

    def _map(self, given: tff.Type, result: tff.Type, function: Tree, sequence: Tree) -> Tree:
        def build(tensors: Any, body: sequences.Body) -> Any:
            return sequences.mapped(tensors[0], given[1].element, result.element, body)

        return self._loop(build, result, sequence, function, given[1].element)

    def _reduce(
        self, given: tff.Type, result: tff.Type, items: Tree, zero: Tree, add: Tree
    ) -> Tree:
        def build(tensors: Any, body: sequences.Body) -> Any:
            return sequences.reduced(tensors[0], given[0].element, tensors[1:], body)

        return self._loop(build, result, (items, zero), add, given[2].parameter)

    def _loop(
        self, build: Callable[..., Any], result: tff.Type, over: Tree, step: Tree, kind: tff.Type
    ) -> Tree:
        """One call that holds the calls of `step`, a function of `kind`, and what they capture."""
        first, parameter = len(self._calls), fresh(kind, Where.ELEMENT)
        made, own = leaves(self._apply(Where.ELEMENT, step, parameter)), leaves(parameter)
        calls, self._calls = self._calls[first:], self._calls[:first]
        inside = {*own, *(value for call in calls for value in call.outputs)}
        used = [*made, *(value for call in calls for value in call.inputs)]
        captured: list[Value] = [value for value in dict.fromkeys(used) if value not in inside]
        count = len(leaves(over))

        def function(tensors: Any) -> Any:
            def body(element: Any) -> Any:
                pairs = zip(own + captured, [*element, *tensors[count:]], strict=True)
                return emit(made, dict(pairs))

            return build(tensors[:count], body)

        return self._call(function, result, (over, *captured), False, True)


def _made_by(source: Call | Aggregate, outputs: Tree) -> Tree:
    for value in source.outputs:
        value.source = source
    return outputs
