"""Traces a Keras model once, to a graph of plain operations on explicit weights.

The gradient is traced with it. Both are then copied to wherever the model is used, so that the
graphs of a run hold no variable, no stateful draw and no function call.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from fedsim.base.errors import InputError
from fedsim.models.keras import building, draws, graphs, strided
from fedsim.models.keras.fitting import Fitting
from fedsim.models.keras.graphs import GraphDef, NodeDef
from fedsim.models.keras.network import Call, Network, Tensors

_HARMLESS = ("Assert", "PrintV2", "While", "If", "Case", "StatefulPartitionedCall")


@dataclasses.dataclass(frozen=True)
class Trace:
    """A graph, and the names of its tensors."""

    graph: GraphDef
    inputs: list[str]  # Trainable weights, other weights, the examples, and the place's parts.
    results: list[str]  # The outputs, and then the penalty if there is one.
    statistics: dict[int, str]  # The new values of non-trainable weights, by their places.
    upstream: list[str]  # The placeholders for the gradient by each result.
    gradients: list[str | None]  # By each trainable weight. Empty if no gradient was traced.
    activation: str | None  # "Softmax" or "Sigmoid", if the outputs are those before a last one.

    def forward(self, inputs: Sequence[tf.Tensor]) -> dict[str, tf.Tensor]:
        """Copies the call into the default graph. Returns its tensors, by their names here."""
        given = dict(zip(self.inputs, inputs, strict=True))
        return graphs.copy(self.graph, given, [*self._forward_tensors, *self._kept_for_gradient])

    def backward(self, tensors: dict[str, tf.Tensor], upstream: Sequence[tf.Tensor]) -> list[Any]:
        """Copies the gradient of the call that gave `tensors` into the default graph."""
        given = tensors | dict(zip(self.upstream, upstream, strict=True))
        found = graphs.copy(self.graph, given, list(filter(None, self.gradients)))
        return [found[name] if name else None for name in self.gradients]

    @property
    def _forward_tensors(self) -> list[str]:
        return [*self.results, *self.statistics.values()]

    @functools.cached_property
    def _kept_for_gradient(self) -> list[str]:
        forward = graphs.needed_nodes(self.graph, self._forward_tensors)
        computed = {node.name for node in forward if node.op != "Const"}
        backward = graphs.needed_nodes(self.graph, filter(None, self.gradients))
        used = [name for node in backward if node.name not in computed for name in node.input]
        kept = [name for name in used if name[0] != "^" and graphs.node_of(name) in computed]
        return list(map(graphs.tensor_of, kept))


def trace(network: Network, fitting: Fitting, flag: str, training: bool, gradient: bool) -> Trace:
    """Must be called outside of any graph."""
    weights = [np.asarray(weight.numpy()) for part in network.weights for weight in part]
    place = [np.int64(0), np.int32(0), np.int32(0)]

    def arguments(count: int) -> list[Any]:
        return [*weights, fitting.examples(count), *place]

    specs = [tf.TensorSpec(value.shape, value.dtype) for value in arguments(1)]
    specs[len(weights)] = fitting.spec
    recorder = _Recorder(network, fitting, flag, training, gradient)
    network.prepare()
    with building.functions_inlined():
        tf.compat.v1.wrap_function(recorder.record, specs)
    raw = recorder.trace

    def trial(graph: GraphDef, wanted: list[str], count: int) -> list[Any]:
        def run(*inputs: tf.Tensor) -> Tensors:
            found = graphs.copy(graph, dict(zip(raw.inputs, inputs, strict=True)), wanted)
            return [found[name] for name in wanted]

        _check_pure(graph, graphs.needed_nodes(graph, wanted), flag)
        values = tf.compat.v1.wrap_function(run, specs)(*map(tf.constant, arguments(count)))
        return [value.numpy() for value in values]

    graph = draws.keyed(raw.graph, recorder.place, recorder.seeds, trial, flag)
    # A variable may be read to no effect, as a metric's or a seed generator's is.
    effects = [node for node in graph.node if node.op != "ReadVariableOp"]
    used = graphs.needed_nodes(graph, [*raw.results, *raw.statistics.values()])
    _check_pure(graph, [*effects, *used], flag)
    strided.rewrite(graph)
    graphs.make_portable(graph)
    return dataclasses.replace(raw, graph=graph)


class _Recorder:
    """Keeps what one call of `record` adds to a graph."""

    trace: Trace
    place: list[str]  # The place's parts, and the number of examples.
    seeds: list[str]  # The tensors that seed generators may hold their states in.

    def __init__(
        self, network: Network, fitting: Fitting, flag: str, training: bool, gradient: bool
    ):
        self._network = network
        self._fitting = fitting
        self._flag = flag
        self._training = training
        self._gradient = gradient

    def record(self, *inputs: tf.Tensor) -> None:
        *weights, x, key, step, row = inputs
        count = len(self._network.weights[0])
        trainable, non_trainable = weights[:count], weights[count:]
        self.place = _names([key, step, row, tf.shape(x)[0]])
        with tf.GradientTape() as tape:
            if self._gradient:
                tape.watch(trainable)
            examples = self._fitting.inputs(x)
            call = self._network.call(trainable, non_trainable, examples, self._training)
            outputs, activation = self._fitting.outputs(call.outputs)
            results = [outputs]
            if self._training and call.losses:
                losses = [tf.reduce_sum(tf.cast(loss, tf.float32)) for loss in call.losses]
                results.append(tf.add_n(losses))
        statistics = self._statistics(call, trainable, non_trainable) if self._training else {}
        upstream = [tf.compat.v1.placeholder(result.dtype, result.shape) for result in results]
        gradients = tape.gradient(results, trainable, upstream) if self._gradient else []
        gradient_names = [None if g is None else tf.convert_to_tensor(g).name for g in gradients]

        graph = tf.compat.v1.get_default_graph()
        resources = [inner for _, inner in graph.captures if inner.dtype == tf.resource]
        self.seeds = _names([*call.seeds, *resources])
        self.trace = Trace(
            graph=_definition(graph),
            inputs=_names(inputs),
            results=_names(results),
            statistics=statistics,
            upstream=_names(upstream),
            gradients=gradient_names,
            activation=activation,
        )

    def _statistics(self, call: Call, trainable: Tensors, non_trainable: Tensors) -> dict[int, str]:
        trainable_weights, other_weights = self._network.weights
        changed = _assigned(non_trainable, call.non_trainable)
        refused = [trainable_weights[i] for i in _assigned(trainable, call.trainable)]
        refused += [other_weights[i] for i in changed if non_trainable[i].dtype != tf.float32]
        if refused:
            raise InputError(
                f'{self._flag} assigns to "{self._network.name_of(refused[0])}" as it runs. Only '
                "non-trainable float32 weights may change so, since clients' values are averaged."
            )
        # A value that was made outside of the graph gets a name in it.
        return {i: tf.stop_gradient(call.non_trainable[i]).name for i in changed}


def _definition(graph: Any) -> GraphDef:
    """Returns the graph, with the values of the eager tensors that it refers to as constants."""
    definition = graph.as_graph_def(add_shapes=True)
    captured = {inner.op.name: outer for outer, inner in graph.captures}
    for node in definition.node:
        value = captured.get(node.name)
        if value is not None and value.dtype != tf.resource:
            node.op = "Const"
            node.attr.pop("shape", None)
            node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(value.numpy(), value.dtype))
    return definition


def _check_pure(graph: GraphDef, nodes: list[NodeDef], flag: str) -> None:
    """Refuses nodes that depend on more than their inputs, or that call any that do."""
    inner = [n for function in graphs.needed_functions(graph, nodes) for n in function.node_def]
    operations = tf.Graph()
    for node in [*nodes, *inner]:
        is_op = hasattr(tf.raw_ops, node.op) and node.op not in _HARMLESS
        if is_op and operations.op_def_for_type(node.op).is_stateful:
            raise InputError(
                f'{flag} uses {node.op} (in "{node.name}"), whose state a run could not repeat or '
                "save. Keep state in the model's weights, and draw only uniform or normal numbers."
            )


def _assigned(before: Tensors, after: Tensors) -> list[int]:
    return [i for i, tensor in enumerate(before) if after[i] is not tensor]


def _names(tensors: Sequence[tf.Tensor]) -> list[str]:
    return [tensor.name for tensor in tensors]
