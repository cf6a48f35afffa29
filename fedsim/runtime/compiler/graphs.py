"""Turns the TensorFlow graph at a leaf of a TFF computation into a callable function."""

import hashlib
import re
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from fedsim.base import tf_internals
from fedsim.runtime.compiler import gpu_rewrites
from fedsim.runtime.compiler.sessions import GraphDef, as_one_call, node_of, nodes, tensor_names

# TensorFlow's single-threaded executor has a fraction of the default one's cost an operation. But
# it cannot run the old control flow, oneDNN's convolutions do not reach into its loops, and an
# asynchronous operation blocks it on a thread pool that it may itself have filled: a deadlock.
_NEEDS_DEFAULT_EXECUTOR = re.compile(
    "Conv[23]D|DepthwiseConv|^Switch|(If|Case|For|Call|PyFunc|Gradient)$|Dataset|Iterator|Queue|Mutex"
)


class Graph:
    """Takes and returns flat lists of tensors. A `lean` one suits the single-threaded executor."""

    def __init__(self, proto: Any, on_one_cpu: bool, on_gpu: bool = False):
        self.graph_def = graph_def = GraphDef.FromString(proto.graph_def.value)
        self.inputs, self.outputs = tensor_names(proto.parameter), tensor_names(proto.result)
        self._function: Any = None
        as_one_call(graph_def, self.outputs, proto.initialize_op)
        _supply_token(graph_def, node_of(proto.session_token_tensor_name))
        _iterate_plainly(graph_def)
        digest = hashlib.sha256(proto.graph_def.value)
        if on_gpu:
            gpu_rewrites.rewrite(graph_def)
            digest.update(b"gpu")  # Its functions now differ from those of the CPU's graph.
        functions = _rename_functions(graph_def, digest.hexdigest())
        op_types = {node.op for node in nodes(graph_def)} - {"StopGradient", "PreventGradient"}
        self.lean = on_one_cpu and not (
            op_types & functions or any(map(_NEEDS_DEFAULT_EXECUTOR.search, op_types))
        )
        # This kernel runs its whole loop on one thread of its own, so its callers would queue.
        self.exclusive = "ReduceDataset" in op_types

    def __call__(self, inputs: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        if self.lean:
            return self._inline(inputs)
        if self._function is None:
            with tf.init_scope():
                whole = tf.compat.v1.wrap_function(
                    lambda: tf.graph_util.import_graph_def(self.graph_def, name=""), []
                )
                self._function = whole.prune(self.inputs, self.outputs)
        return self._function(*inputs)

    def _inline(self, inputs: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        """Copies the nodes into the graph that is being built, since a call is asynchronous."""
        graph_def = GraphDef()
        graph_def.CopyFrom(self.graph_def)
        for node in nodes(graph_def):
            node.attr.pop("_lower_using_switch_merge", None)
        given = dict(zip(self.inputs, inputs, strict=True))
        kept = [node for node in graph_def.node if f"{node.name}:0" not in given]
        graph_def.ClearField("node")
        with tf.init_scope():  # An eager import makes the loops' bodies known to the runtime.
            tf.graph_util.import_graph_def(graph_def)
        graph_def.node.extend(kept)
        used = {f"{name}:0" for node in graph_def.node for name in node.input}
        used.update(self.outputs, (name for node in graph_def.node for name in node.input))
        mapped = {
            name: tf_internals.capture(tensor) for name, tensor in given.items() if name in used
        }
        after = {name[1:] for node in graph_def.node for name in node.input if name[0] == "^"}
        mapped |= {
            f"^{name}": tf_internals.capture(given[f"{name}:0"])
            for name in after
            if f"{name}:0" in given
        }
        return tf.graph_util.import_graph_def(graph_def, mapped, self.outputs) or []


def _supply_token(graph_def: GraphDef, name: str) -> None:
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


def _iterate_plainly(graph_def: GraphDef) -> None:
    """tf.data would optimise each client's dataset and start threads for it, at 5 ms a client."""
    options = tf_internals.unoptimized_dataset_options()
    bodies = [(function.node_def, ":handle:0") for function in graph_def.library.function]
    for body, output in [(graph_def.node, ""), *bodies]:
        for node in [node for node in body if node.op in ("MakeIterator", "ReduceDataset")]:
            plain = body.add(name=f"{node.name}/plain", op="OptionsDataset", input=node.input[:1])
            plain.attr["serialized_options"].s = options
            # The operation requires these two, but takes them from its input.
            plain.attr["output_types"].list.type.append(tf.variant.as_datatype_enum)
            plain.attr["output_shapes"].list.shape.add()
            node.input[0] = plain.name + output


def _rename_functions(graph_def: GraphDef, digest: str) -> set[str]:
    """Graphs may use one name for different functions, which TensorFlow would refuse."""
    signatures = [function.signature for function in graph_def.library.function]
    renamed = {signature.name: f"{signature.name}_{digest[:12]}" for signature in signatures}
    for signature in signatures:
        signature.name = renamed[signature.name]
    # The runtime never differentiates, and gradients are registered under the old names.
    graph_def.library.ClearField("gradient")
    graph_def.library.ClearField("registered_gradients")
    for node in nodes(graph_def):
        node.op = renamed.get(node.op, node.op)
        for attribute in node.attr.values():
            for function in [attribute.func, *attribute.list.func]:
                if function.name in renamed:
                    function.name = renamed[function.name]
    return set(renamed.values())
