"""Traces a Keras model once, to a graph of plain operations on explicit weights.

The gradient is traced with it. Both are then copied to wherever the model is used, so that the
graphs of a run hold no variable, no stateful draw and no function call.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from fedsim.base import tf_internals
from fedsim.base.errors import InputError
from fedsim.models.keras import graphs, layer_inputs, random_ops, strided
from fedsim.models.keras.building import Built
from fedsim.models.keras.graphs import GraphDef, NodeDef
from fedsim.models.keras.network import Call
from fedsim.models.keras.session import functions_inlined
from fedsim.models.layers import Tensors

# TensorFlow calls these stateful, but they keep no state of their own.
_HARMLESS = ("Assert", "PrintV2", "While", "If", "Case", "StatefulPartitionedCall")
_ANY_PLACE = (np.int64(0), np.int32(0), np.int32(0))


@dataclasses.dataclass(frozen=True)
class Trace:
    """A traced call: its graph, and the names of the tensors that go in and come out.

    Attributes:
      graph: The call and, if it was asked for, its gradient.
      trainable: The inputs that take the trainable weights.
      non_trainable: The inputs that take the other weights.
      examples: The input that takes the examples.
      place: The inputs that take the three parts of a `Place`.
      results: The outputs, then the penalty if there is one, and then any features.
      statistics: The new values of non-trainable weights, by the indices of those weights.
      upstream: The inputs that take the gradient of the loss with respect to each result.
      gradients: The gradient of each trainable weight, or None where there is none. The list is
        empty if no gradient was traced.
      activations: For each target, "Softmax" or "Sigmoid" if its outputs were taken before one.
      layer_inputs: The tensor that each layer was given, if features were asked for.
    """

    graph: GraphDef
    trainable: list[str]
    non_trainable: list[str]
    examples: str
    place: list[str]
    results: list[str]
    statistics: dict[int, str]
    upstream: list[str]
    gradients: list[str | None]
    activations: list[str | None]
    layer_inputs: dict[str, str]

    @property
    def inputs(self) -> list[str]:
        """The inputs of the call, in the order in which `forward` takes them."""
        return [*self.trainable, *self.non_trainable, self.examples, *self.place]

    @property
    def outputs(self) -> str:
        """The model's outputs, which are the first of the results."""
        return self.results[0]

    @property
    def forward_tensors(self) -> list[str]:
        """All that a caller reads of the call."""
        return [*self.results, *self.statistics.values()]

    def forward(self, inputs: Sequence[tf.Tensor]) -> dict[str, tf.Tensor]:
        """Copies the call into the default graph. Returns its tensors, by their names here."""
        given = dict(zip(self.inputs, inputs, strict=True))
        return graphs.copy(self.graph, given, [*self.forward_tensors, *self._kept_for_gradient])

    def backward(
        self, tensors: dict[str, tf.Tensor], upstream: Sequence[tf.Tensor]
    ) -> list[tf.Tensor | None]:
        """Copies the gradient of the call that gave `tensors` into the default graph."""
        given = tensors | dict(zip(self.upstream, upstream, strict=True))
        copied = graphs.copy(self.graph, given, self._existing_gradients)
        return [copied[name] if name else None for name in self.gradients]

    @property
    def _existing_gradients(self) -> list[str]:
        return [name for name in self.gradients if name]

    @functools.cached_property
    def _kept_for_gradient(self) -> list[str]:
        """The tensors of the call that its gradient reads."""
        forward_nodes = graphs.needed_nodes(self.graph, self.forward_tensors)
        computed = {node.name for node in forward_nodes if node.op != "Const"}
        return [
            graphs.tensor_of(name)
            for node in graphs.needed_nodes(self.graph, self._existing_gradients)
            if node.name not in computed
            for name in graphs.data_inputs(node)
            if graphs.node_of(name) in computed
        ]


def trace(
    built: Built, flag: str, training: bool, gradient: bool, feature_layer: str | None = None
) -> Trace:
    """Traces one call of the model, and its gradient if asked. Call it outside of any graph.

    The input of `feature_layer` is the last result, provided that it is among `layer_inputs`.
    """
    return _Tracer(built, flag, training, gradient, feature_layer).run()


class _Tracer:
    # What `_record` found, which `wrap_function` does not let it return.
    _recorded: Trace
    _num_examples: str  # The name of that tensor.
    _seed_states: list[str]  # The tensors that seed generators may hold their states in.

    def __init__(
        self, built: Built, flag: str, training: bool, gradient: bool, feature_layer: str | None
    ):
        self._network = built.network
        self._inputs = built.inputs
        self._outputs = built.outputs
        self._flag = flag
        self._training = training
        self._gradient = gradient
        self._feature_layer = feature_layer
        values = built.network.values()
        self._weights = [*values.trainable, *values.non_trainable]
        self._specs = [
            *_specs_of(self._weights),
            built.inputs.examples_spec,
            *_specs_of(_ANY_PLACE),
        ]

    def run(self) -> Trace:
        self._network.prepare()
        with functions_inlined():
            tf_internals.wrap_function(self._record, self._specs)
        recorded = self._recorded
        graph = random_ops.keyed_by_place(
            recorded.graph,
            place=[*recorded.place, self._num_examples],
            seed_states=self._seed_states,
            evaluate=self._evaluate,
            flag=self._flag,
        )
        # A variable may be read to no effect, as a metric's or a seed generator's is.
        possible_effects = [node for node in graph.node if node.op != "ReadVariableOp"]
        used = graphs.needed_nodes(graph, recorded.forward_tensors)
        _check_pure(graph, [*possible_effects, *used], self._flag)
        strided.rewrite(graph)
        graphs.make_portable(graph)
        return dataclasses.replace(recorded, graph=graph)

    def _record(self, *inputs: tf.Tensor) -> None:
        *weights, x, key, step, row = inputs
        num_trainable = len(self._network.trainable)
        trainable = weights[:num_trainable]
        non_trainable = weights[num_trainable:]
        self._num_examples = tf.shape(x)[0].name

        with tf.GradientTape() as tape:
            if self._gradient:
                tape.watch(trainable)
            model_inputs = self._inputs.for_model(x)
            with self._layer_calls() as layer_calls:
                call = self._network.call(trainable, non_trainable, model_inputs, self._training)
            outputs = self._outputs.joined(call.outputs)
            results = [outputs.tensor]
            if self._training and call.losses:
                losses = [tf.reduce_sum(tf.cast(loss, tf.float32)) for loss in call.losses]
                results.append(tf.add_n(losses))
            given = layer_inputs.single_tensors(layer_calls)
            if self._feature_layer in given:
                results.append(tf.identity(tf.cast(given[self._feature_layer], tf.float32)))
        statistics = self._statistics(call, trainable, non_trainable) if self._training else {}
        upstream = [tf.compat.v1.placeholder(result.dtype, result.shape) for result in results]
        gradients = tape.gradient(results, trainable, upstream) if self._gradient else []
        # An embedding's gradient is sparse until it is converted.
        gradient_names = [None if g is None else tf.convert_to_tensor(g).name for g in gradients]

        graph = tf.compat.v1.get_default_graph()
        resources = [inner for _, inner in graph.captures if inner.dtype == tf.resource]
        self._seed_states = _names([*call.seed_states, *resources])
        self._recorded = Trace(
            graph=_with_captures_as_constants(graph),
            trainable=_names(trainable),
            non_trainable=_names(non_trainable),
            examples=x.name,
            place=_names([key, step, row]),
            results=_names(results),
            statistics=statistics,
            upstream=_names(upstream),
            gradients=gradient_names,
            activations=outputs.activations,
            layer_inputs={layer: tensor.name for layer, tensor in given.items()},
        )

    def _layer_calls(self) -> contextlib.AbstractContextManager[layer_inputs.Calls]:
        if self._feature_layer is None:
            return contextlib.nullcontext({})
        return layer_inputs.recorded(self._network)

    def _statistics(self, call: Call, trainable: Tensors, non_trainable: Tensors) -> dict[int, str]:
        """Returns the weights that the call assigned to, and refuses any that it may not."""
        names = self._network.weight_names()
        changed = _assigned(non_trainable, call.non_trainable)
        refused = [names.trainable[i] for i in _assigned(trainable, call.trainable)]
        refused += [names.non_trainable[i] for i in changed if non_trainable[i].dtype != tf.float32]
        if refused:
            raise InputError(
                f'{self._flag} assigns to "{refused[0]}" as it runs. Only non-trainable float32 '
                "weights may change so, since clients' values are averaged."
            )
        # A value that was made outside of the graph gets a name in it.
        return {i: tf.stop_gradient(call.non_trainable[i]).name for i in changed}

    def _evaluate(self, graph: GraphDef, wanted: list[str], num_examples: int) -> list[np.ndarray]:
        """Computes tensors of a version of the recorded graph, on made-up examples."""

        def run(*inputs: tf.Tensor) -> Tensors:
            given = dict(zip(self._recorded.inputs, inputs, strict=True))
            copied = graphs.copy(graph, given, wanted)
            return [copied[name] for name in wanted]

        _check_pure(graph, graphs.needed_nodes(graph, wanted), self._flag)
        arguments = [*self._weights, self._inputs.trial_examples(num_examples), *_ANY_PLACE]
        values = tf_internals.wrap_function(run, self._specs)(*map(tf.constant, arguments))
        return [value.numpy() for value in values]


def _with_captures_as_constants(graph: tf.Graph) -> GraphDef:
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
    functions = graphs.needed_functions(graph, nodes)
    inner_nodes = [node for function in functions for node in function.node_def]
    definition_of = tf.Graph().op_def_for_type
    for node in [*nodes, *inner_nodes]:
        is_operation = hasattr(tf.raw_ops, node.op)  # A direct call has its function's name.
        if is_operation and node.op not in _HARMLESS and definition_of(node.op).is_stateful:
            raise InputError(
                f'{flag} uses {node.op} (in "{node.name}"), whose state a run could not repeat or '
                "save. Keep state in the model's weights, and draw only uniform or normal numbers."
            )


def _assigned(before: Tensors, after: Tensors) -> list[int]:
    return [index for index, tensor in enumerate(before) if after[index] is not tensor]


def _specs_of(values: Sequence[np.ndarray | np.generic]) -> list[tf.TensorSpec]:
    return [tf.TensorSpec(value.shape, value.dtype) for value in values]


def _names(tensors: Sequence[tf.Tensor]) -> list[str]:
    return [tensor.name for tensor in tensors]
