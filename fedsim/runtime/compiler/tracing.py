"""Evaluates a TFF computation symbolically, into the calls and aggregates of `dataflow`.

A computation is a tree of TFF's building blocks. Structures become tuples, functions become Python
functions, and zips and broadcasts vanish.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import tensorflow as tf
import tensorflow_federated as tff

from fedsim.base.errors import InputError
from fedsim.runtime import values
from fedsim.runtime.compiler import sequences
from fedsim.runtime.compiler.dataflow import (
    Aggregate,
    Call,
    ExecutionOptions,
    TensorFunction,
    Tree,
    Where,
    emit,
    leaves,
    members,
    new_values,
)
from fedsim.runtime.compiler.graphs import Graph
from fedsim.runtime.compiler.session_graphs import SessionGraph
from fedsim.runtime.compiler.sessions import NeedsSessionError

if TYPE_CHECKING:
    from tensorflow_federated.proto.v0.computation_pb2 import TensorFlow
    from tensorflow_federated.python.core.impl.compiler.building_blocks import (
        ComputationBuildingBlock,
    )

# Builds a loop from the tensors that it runs over, and from the function to apply to each element.
_LoopBuilder: TypeAlias = Callable[[Sequence[tf.Tensor], TensorFunction], Sequence[tf.Tensor]]

_DATASET_LOOP = ExecutionOptions(single_threaded=False, copy_per_thread=True)


class Trace(NamedTuple):
    """A traced computation. Its calls and aggregates are the sources of the result's values."""

    argument: Tree
    result: Tree
    frozen: list[str]  # The names of the frozen weights that its graphs use.


def trace(computation: tff.Computation, on_one_cpu: bool, on_gpu: bool = False) -> Trace:
    """Traces a computation for the devices that will run it.

    Raises:
      InputError: The computation has a part that only stock TFF can run.
    """
    parameter = computation.type_signature.parameter
    argument = None if parameter is None else new_values(parameter, Where.SERVER)
    tracer = _Tracer(on_one_cpu, on_gpu)
    result = _apply(tracer.evaluate(_with_basic_intrinsics(computation), {}), argument)
    return Trace(argument, result, sorted(tracer.frozen))


def _with_basic_intrinsics(computation: tff.Computation) -> ComputationBuildingBlock:
    """Returns the computation with its sums, means, minima and maxima written as aggregates."""
    block, _ = tff.tensorflow.replace_intrinsics_with_bodies(computation.to_building_block())
    return block


def _apply(function: Tree, argument: Tree) -> Tree:
    assert callable(function)
    return function(argument)


class _Tracer:
    def __init__(self, on_one_cpu: bool, on_gpu: bool):
        self._on_one_cpu = on_one_cpu
        self._on_gpu = on_gpu
        self._where = Where.SERVER  # The place of the function that is being evaluated.
        self._stage = 0  # The earliest stage for its calls.
        self._calls: list[Call] = []
        self.frozen: set[str] = set()

    def evaluate(self, block: ComputationBuildingBlock, scope: dict[str, Tree]) -> Tree:
        """Evaluates a building block. `scope` has the value of each name that it may refer to."""
        match block:
            case tff.framework.Reference():
                return scope[block.name]
            case tff.framework.Selection():
                return members(self.evaluate(block.source, scope))[block.as_index()]
            case tff.framework.Struct():
                return tuple(self.evaluate(member, scope) for member in block)
            case tff.framework.Block():
                for name, local in block.locals:
                    scope = {**scope, name: self.evaluate(local, scope)}
                return self.evaluate(block.result, scope)
            case tff.framework.Lambda():
                return lambda x: self.evaluate(block.result, {**scope, block.parameter_name: x})
            case tff.framework.Call():
                argument = None if block.argument is None else self.evaluate(block.argument, scope)
                return _apply(self.evaluate(block.function, scope), argument)
            case tff.framework.Literal():
                return self._literal(block)
            case tff.framework.CompiledComputation() if block.proto.HasField("tensorflow"):
                graph = self._graph(block.proto.tensorflow)
                return lambda x: self._add_call(
                    graph, x, block.type_signature.result, graph.options
                )
            case tff.framework.Intrinsic():
                return self._intrinsic(block)
        name = block.proto.WhichOneof("computation")
        raise InputError(f'fedsim\'s runtime cannot run "{name}" blocks. Use stock TFF for this.')

    def _literal(self, block: tff.framework.Literal) -> Tree:
        dtype = values.spec(block.type_signature).dtype

        def constant(_: Sequence[tf.Tensor]) -> list[tf.Tensor]:
            return [tf.constant(block.value, dtype)]

        return self._add_call(constant, None, block.type_signature, ExecutionOptions())

    def _graph(self, proto: TensorFlow) -> Graph | SessionGraph:
        try:
            graph = Graph(proto, self._on_one_cpu, self._on_gpu)
        except NeedsSessionError:
            return SessionGraph(proto)
        self.frozen.update(graph.frozen.values())
        return graph

    def _add_call(
        self,
        function: TensorFunction,
        argument: Tree,
        result_type: tff.Type,
        options: ExecutionOptions,
    ) -> Tree:
        """Records a call in the present place, in the first stage that has all of its inputs."""
        inputs = leaves(argument)
        stage = max([self._stage, *(value.stage for value in inputs)])
        result = new_values(result_type, self._where, stage)
        call = Call(function, inputs, leaves(result), options)
        for value in call.outputs:
            value.source = call
        self._calls.append(call)
        return result

    def _apply_at(
        self, where: Where, function: Tree, argument: Tree = None, stage: int = 0
    ) -> Tree:
        """Applies a function, and records its calls in the given place."""
        outer_where = self._where
        outer_stage = self._stage
        self._where = where
        self._stage = stage
        result = _apply(function, argument)
        self._where = outer_where
        self._stage = outer_stage
        return result

    def _intrinsic(self, block: tff.framework.Intrinsic) -> Tree:
        """Returns the function that one of TFF's built-in operators stands for."""
        signature = block.type_signature
        match block.uri.removeprefix("federated_"):
            case "map":
                return functools.partial(self._map, Where.CLIENT)
            case "apply" | "map_all_equal":
                return functools.partial(self._map, Where.SERVER)
            case "eval_at_clients":
                return functools.partial(self._apply_at, Where.CLIENT)
            case "eval_at_server":
                return functools.partial(self._apply_at, Where.SERVER)
            case "aggregate":
                return functools.partial(self._aggregate, signature)
            case "select":
                select = functools.partial(self._select, signature)
                return functools.partial(self._apply_at, Where.CLIENT, select)
            case "sequence_map":
                return functools.partial(self._sequence_map, signature)
            case "sequence_reduce":
                return functools.partial(self._sequence_reduce, signature)
            case "sequence_sum":
                return functools.partial(self._sequence_sum, signature)
            case name if name.startswith("secure_"):
                secure = tff.framework.ConcreteComputation.from_building_block(block)
                plain = tff.backends.test.replace_secure_intrinsics_with_bodies(secure)
                return self.evaluate(_with_basic_intrinsics(plain), {})
            case name if name.startswith(("broadcast", "value_at_", "zip_at_")):
                return lambda argument: argument
        raise InputError(f"fedsim's runtime cannot run tff.{block.uri}. Use stock TFF for this.")

    def _map(self, where: Where, argument: Tree) -> Tree:
        function, value = members(argument)
        return self._apply_at(where, function, value)

    def _aggregate(self, signature: tff.FunctionType, argument: Tree) -> Tree:
        client_value, zero, accumulate, merge, report = members(argument)
        _, _, accumulate_type, _, _ = signature.parameter
        accumulator_type = accumulate_type.result
        stage = max((value.stage for value in leaves((client_value, zero))), default=0)

        before = new_values(accumulator_type, Where.CLIENT, stage)
        after = self._apply_at(Where.CLIENT, accumulate, (before, client_value), stage)
        left = new_values(accumulator_type, Where.MERGE, stage)
        right = new_values(accumulator_type, Where.MERGE, stage)
        merged = self._apply_at(Where.MERGE, merge, (left, right), stage)
        total = new_values(accumulator_type, Where.SERVER, stage + 1)

        aggregate = Aggregate(
            zero=leaves(zero),
            before=leaves(before),
            after=leaves(after),
            left=leaves(left),
            right=leaves(right),
            merged=leaves(merged),
            outputs=leaves(total),
        )
        for value in aggregate.outputs:
            value.source = aggregate
        return _apply(report, total)

    def _select(self, signature: tff.FunctionType, argument: Tree) -> Tree:
        keys, _, table, select = members(argument)
        *_, select_type = signature.parameter
        _, key_type = select_type.parameter
        sequence_type = signature.result.member

        def build(tensors: Sequence[tf.Tensor], body: TensorFunction) -> Sequence[tf.Tensor]:
            [client_keys] = tensors
            return sequences.selected(client_keys, sequence_type.element, body)

        def select_row(key: Tree) -> Tree:
            return _apply(select, (table, key))

        return self._add_loop(build, keys, select_row, key_type, sequence_type)

    def _sequence_map(self, signature: tff.FunctionType, argument: Tree) -> Tree:
        function, sequence = members(argument)
        _, sequence_type = signature.parameter

        def build(tensors: Sequence[tf.Tensor], body: TensorFunction) -> Sequence[tf.Tensor]:
            [handle] = tensors
            return sequences.mapped(handle, sequence_type.element, signature.result.element, body)

        return self._add_loop(build, sequence, function, sequence_type.element, signature.result)

    def _sequence_reduce(self, signature: tff.FunctionType, argument: Tree) -> Tree:
        sequence, zero, reduce = members(argument)
        sequence_type, _, reduce_type = signature.parameter

        def build(tensors: Sequence[tf.Tensor], body: TensorFunction) -> Sequence[tf.Tensor]:
            handle, *initial = tensors
            return sequences.reduced(handle, sequence_type.element, initial, body)

        over = (sequence, zero)
        return self._add_loop(build, over, reduce, reduce_type.parameter, signature.result)

    def _sequence_sum(self, signature: tff.FunctionType, sequence: Tree) -> Tree:
        def total(tensors: Sequence[tf.Tensor]) -> Sequence[tf.Tensor]:
            [handle] = tensors
            return sequences.summed(handle, signature.parameter.element)

        return self._add_call(total, sequence, signature.result, _DATASET_LOOP)

    def _add_loop(
        self,
        build: _LoopBuilder,
        over: Tree,
        step: Tree,
        step_parameter_type: tff.Type,
        result_type: tff.Type,
    ) -> Tree:
        """Records one call that holds all of `step`. It takes `over` and what `step` captures."""
        num_outer_calls = len(self._calls)
        parameter = new_values(step_parameter_type, Where.ELEMENT)
        step_inputs = leaves(parameter)
        step_outputs = leaves(self._apply_at(Where.ELEMENT, step, parameter))
        step_calls = self._calls[num_outer_calls:]
        del self._calls[num_outer_calls:]

        inside = {*step_inputs, *(value for call in step_calls for value in call.outputs)}
        used = [*step_outputs, *(value for call in step_calls for value in call.inputs)]
        captured = [value for value in dict.fromkeys(used) if value not in inside]
        num_over = len(leaves(over))

        def loop(tensors: Sequence[tf.Tensor]) -> Sequence[tf.Tensor]:
            def body(element: Sequence[tf.Tensor]) -> list[tf.Tensor]:
                known = dict(zip(step_inputs, element, strict=True))
                known.update(zip(captured, tensors[num_over:], strict=True))
                return emit(step_outputs, known)

            return build(tensors[:num_over], body)

        return self._add_call(loop, (over, *captured), result_type, _DATASET_LOOP)
