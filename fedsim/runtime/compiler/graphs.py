"""Turns the TensorFlow graph at a leaf of a TFF computation into a callable function."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import tensorflow as tf

from fedsim.base import frozen, tf_internals
from fedsim.runtime.compiler import gpu_rewrites, sessions
from fedsim.runtime.compiler.dataflow import ExecutionOptions
from fedsim.runtime.compiler.graph_defs import (
    GraphDef,
    all_nodes,
    control_inputs,
    node_of,
    tensor_names,
)

if TYPE_CHECKING:
    from tensorflow_federated.proto.v0.computation_pb2 import TensorFlow

# TensorFlow's single-threaded executor has a fraction of the default one's cost an operation. But
# it cannot run the old control flow, oneDNN's convolutions do not reach into its loops, and an
# asynchronous operation blocks it on a thread pool that it may itself have filled: a deadlock.
_NEEDS_DEFAULT_EXECUTOR = re.compile(
    "Conv[23]D|DepthwiseConv|^Switch|(If|Case|For|Call|PyFunc|Gradient)$|Dataset|Iterator|Queue|Mutex"
)
_MATCHED_BY_ACCIDENT = {"StopGradient", "PreventGradient"}
_DIGEST_LENGTH = 12


class Graph:
    """A graph as a function of flat lists of tensors, to call while another graph is being built.

    Attributes:
      frozen: The name of each frozen weight that it uses, by the tensor that stands for it.

    Raises:
      NeedsSessionError: The graph cannot be a function. A `SessionGraph` can run it.
    """

    def __init__(self, proto: TensorFlow, on_one_cpu: bool, on_gpu: bool = False):
        self.inputs = tensor_names(proto.parameter)
        self.outputs = tensor_names(proto.result)
        self.graph_def = GraphDef.FromString(proto.graph_def.value)
        self._function: Callable[..., list[tf.Tensor]] | None = None

        sessions.make_self_contained(self.graph_def, self.outputs, proto.initialize_op)
        self.frozen = _frozen_to_placeholders(self.graph_def)
        _supply_session_token(self.graph_def, node_of(proto.session_token_tensor_name))
        _turn_off_dataset_optimizations(self.graph_def)
        digest = hashlib.sha256(proto.graph_def.value)
        if on_gpu:
            gpu_rewrites.rewrite(self.graph_def)
            digest.update(b"gpu")  # Its functions now differ from those of the CPU's graph.
        _rename_functions(self.graph_def, suffix=digest.hexdigest()[:_DIGEST_LENGTH])

        ops = {node.op for node in all_nodes(self.graph_def)}
        self.options = ExecutionOptions(
            single_threaded=on_one_cpu and _suits_single_threaded_executor(self.graph_def, ops),
            # This kernel runs its whole loop on one thread of its own, so its callers would queue.
            copy_per_thread="ReduceDataset" in ops,
        )

    def __call__(self, inputs: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        # The function that is being built captures these, and so is given them without a copy.
        inputs = [*inputs, *(frozen.named(name).value for name in self.frozen.values())]
        if self.options.single_threaded:
            return self._inline(inputs)
        if self._function is None:
            with tf.init_scope():
                whole = tf_internals.wrap_function(
                    lambda: tf.graph_util.import_graph_def(self.graph_def, name=""), []
                )
                self._function = tf_internals.free_library_with(
                    whole.prune([*self.inputs, *self.frozen], self.outputs)
                )
        return self._function(*inputs)

    def _inline(self, inputs: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        """Copies the nodes into the graph that is being built, since a call is asynchronous."""
        given = dict(zip([*self.inputs, *self.frozen], inputs, strict=True))
        graph_def = GraphDef()
        graph_def.CopyFrom(self.graph_def)
        for node in all_nodes(graph_def):
            node.attr.pop("_lower_using_switch_merge", None)
        nodes = [node for node in graph_def.node if f"{node.name}:0" not in given]

        # The runtime must know the loops' bodies.
        graph_def.ClearField("node")
        tf_internals.register_library(graph_def)
        graph_def.node.extend(nodes)

        input_map = _input_map(graph_def, given, self.outputs)
        return tf.graph_util.import_graph_def(graph_def, input_map, self.outputs) or []


def _input_map(
    graph_def: GraphDef, given: dict[str, tf.Tensor], outputs: list[str]
) -> dict[str, tf.Tensor]:
    """Returns the given tensors that the graph uses. `import_graph_def` refuses any others."""
    read = {name for node in graph_def.node for name in node.input}
    used = {*read, *(f"{name}:0" for name in read), *outputs}
    input_map = {name: tf_internals.capture(given[name]) for name in given if name in used}
    awaited = {name for node in graph_def.node for name in control_inputs(node)}
    for name in awaited:
        if f"{name}:0" in given:
            input_map[f"^{name}"] = tf_internals.capture(given[f"{name}:0"])
    return input_map


def _frozen_to_placeholders(graph_def: GraphDef) -> dict[str, str]:
    names = {}
    for node in graph_def.node:
        if name := frozen.name_in(node):
            names[f"{node.name}:0"] = name
            node.op = "Placeholder"
            del node.attr["memory_region_name"]
    return names


def _suits_single_threaded_executor(graph_def: GraphDef, ops: set[str]) -> bool:
    function_names = {function.signature.name for function in graph_def.library.function}
    if ops & function_names:  # A call by name is asynchronous too.
        return False
    return not any(_NEEDS_DEFAULT_EXECUTOR.search(op) for op in ops - _MATCHED_BY_ACCIDENT)


def _supply_session_token(graph_def: GraphDef, name: str) -> None:
    """Replaces the placeholder of the session's token with text that is new in each call."""
    for index, node in enumerate(graph_def.node):
        if node.name == name:
            del graph_def.node[index]
            break
    if any(node_of(used) == name for node in graph_def.node for used in node.input):
        with tf.Graph().as_default() as graph:
            with tf.name_scope(f"{name}_source"):
                # Any other draw needs a seed when determinism is on, as it is on a GPU.
                number = tf.raw_ops.NonDeterministicInts(shape=tf.zeros(0, tf.int32))
                text = tf.strings.as_string(number)
            tf.identity(text, name)
        graph_def.node.extend(graph.as_graph_def().node)


def _turn_off_dataset_optimizations(graph_def: GraphDef) -> None:
    """Stops tf.data optimising each client's dataset and starting threads, at 5 ms a client."""
    options = tf_internals.unoptimized_dataset_options()
    # A graph and a function each have their own way to name a node's output.
    bodies = [(graph_def.node, "")]
    bodies += [(function.node_def, ":handle:0") for function in graph_def.library.function]
    for body, output_suffix in bodies:
        readers = [node for node in body if node.op in ("MakeIterator", "ReduceDataset")]
        for node in readers:
            dataset = node.input[0]
            plain = body.add(name=f"{node.name}/plain", op="OptionsDataset", input=[dataset])
            plain.attr["serialized_options"].s = options
            # The operation requires these two, but takes them from its input.
            plain.attr["output_types"].list.type.append(tf.variant.as_datatype_enum)
            plain.attr["output_shapes"].list.shape.add()
            node.input[0] = plain.name + output_suffix


def _rename_functions(graph_def: GraphDef, suffix: str) -> None:
    """Makes functions' names unique, since TensorFlow refuses two functions of one name."""
    new_names = {}
    for function in graph_def.library.function:
        name = function.signature.name
        new_names[name] = f"{name}_{suffix}"
        function.signature.name = new_names[name]
    # The runtime never differentiates, and gradients are registered under the old names.
    graph_def.library.ClearField("gradient")
    graph_def.library.ClearField("registered_gradients")
    for node in all_nodes(graph_def):
        node.op = new_names.get(node.op, node.op)
        for attribute in node.attr.values():
            for reference in [attribute.func, *attribute.list.func]:
                if reference.name in new_names:
                    reference.name = new_names[reference.name]
