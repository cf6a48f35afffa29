"""Reads a traced graph, and copies parts of it into the graph that is being built.

In a graph, "node:1" names a node's second output, "node" its first, and "^node" a control input.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias

import tensorflow as tf

from fedsim.base import tf_internals
from fedsim.base.walks import depth_first

if TYPE_CHECKING:
    from tensorflow.core.framework.function_pb2 import FunctionDef

GraphDef: TypeAlias = tf.compat.v1.GraphDef
NodeDef: TypeAlias = tf.compat.v1.NodeDef


def node_of(name: str) -> str:
    """Returns the node that a tensor's name, or a control input, refers to."""
    return name.lstrip("^").partition(":")[0]


def tensor_of(name: str) -> str:
    """Returns the full name of a node's input, in which a first output has no index."""
    return name if ":" in name or name.startswith("^") else f"{name}:0"


def data_inputs(node: NodeDef) -> list[str]:
    """Returns a node's inputs without its control inputs."""
    return [name for name in node.input if not name.startswith("^")]


def output_shape(node: NodeDef) -> tf.TensorShape:
    """Returns what the trace knew of the shape of a node's first output."""
    shapes = node.attr.get("_output_shapes")
    return tf.TensorShape(shapes.list.shape[0] if shapes else None)


def needed_nodes(
    graph: GraphDef, wanted: Iterable[str], given: Collection[str] = ()
) -> list[NodeDef]:
    """Returns the nodes that compute the wanted tensors from the given ones, in their order."""
    by_name = {node.name: node for node in graph.node}
    known = {*given, *_control_inputs_of(given)}

    def unknown(names: Iterable[str]) -> list[str]:
        return [tensor for tensor in map(tensor_of, names) if tensor not in known]

    tensors = depth_first(unknown(wanted), lambda tensor: unknown(by_name[node_of(tensor)].input))
    needed = set(map(node_of, tensors))
    return [node for node in graph.node if node.name in needed]


def function_references(node: NodeDef) -> Iterator[tf.compat.v1.NameAttrList]:
    """Yields the functions that a node names, with branches in the order of their tracing."""
    for name in sorted(node.attr, reverse=True):  # "then_branch" comes before "else_branch".
        attribute = node.attr[name]
        if attribute.HasField("func"):
            yield attribute.func
        else:
            yield from attribute.list.func


def needed_functions(graph: GraphDef, nodes: Iterable[NodeDef]) -> list[FunctionDef]:
    """Returns the functions that the nodes call, directly or not."""
    library = {function.signature.name: function for function in graph.library.function}
    needed = {}
    pending = list(nodes)
    while pending:
        for reference in function_references(pending.pop()):
            if reference.name not in needed:
                needed[reference.name] = library[reference.name]
                pending += library[reference.name].node_def
    return list(needed.values())


def make_portable(graph: GraphDef) -> None:
    """Cuts a graph's ties to the trace that made it, so that any part of it can be copied."""
    suffix = "_copy"  # TensorFlow knows the trace's functions, and refuses others of their names.
    graph.library.ClearField("gradient")
    graph.library.ClearField("registered_gradients")
    inner_nodes = []
    for function in graph.library.function:
        function.signature.name += suffix
        function.attr.pop("_input_shapes", None)
        inner_nodes += function.node_def
    for node in inner_nodes:
        node.attr.pop("_output_shapes", None)
    for node in [*graph.node, *inner_nodes]:
        node.attr.pop("_class", None)
        node.attr.pop("_gradient_op_type", None)
        for reference in function_references(node):
            reference.name += suffix


def copy(
    graph: GraphDef, given: Mapping[str, tf.Tensor], wanted: Sequence[str]
) -> dict[str, tf.Tensor]:
    """Adds the nodes that compute `wanted` from `given` to the default graph.

    Returns the given and the wanted tensors, by their names in `graph`.
    """
    missing = [name for name in dict.fromkeys(wanted) if name not in given]
    if not missing:
        return dict(given)
    nodes = needed_nodes(graph, missing, given)
    subgraph = GraphDef(versions=graph.versions)
    subgraph.library.function.extend(needed_functions(graph, nodes))
    if subgraph.library.function:
        tf_internals.register_library(subgraph)  # The runtime must know the loops' bodies.

    subgraph.node.extend(nodes)
    satisfied = _control_inputs_of(given)
    for node in subgraph.node:
        node.input[:] = [name for name in node.input if name not in satisfied]
    used = {tensor_of(name) for node in subgraph.node for name in node.input}
    inputs = {name: _captured(tensor) for name, tensor in given.items() if name in used}
    copied = tf.graph_util.import_graph_def(subgraph, inputs, missing, name="keras")
    return {**given, **dict(zip(missing, copied, strict=True))}


def _control_inputs_of(tensor_names: Iterable[str]) -> set[str]:
    return {f"^{node_of(name)}" for name in tensor_names}


def _captured(tensor: tf.Tensor) -> tf.Tensor:
    """Brings a tensor in from an enclosing graph, which an operation does and an import not."""
    is_here = tf.is_symbolic_tensor(tensor) and tensor.graph is tf.compat.v1.get_default_graph()
    return tensor if is_here else tf.identity(tensor)
