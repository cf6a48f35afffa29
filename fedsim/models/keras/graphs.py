"""Copies parts of a traced graph into the graph that is being built."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import tensorflow as tf

GraphDef: TypeAlias = tf.compat.v1.GraphDef
NodeDef: TypeAlias = tf.compat.v1.NodeDef


def node_of(name: str) -> str:
    """Returns the node that a tensor's name, or a control input, refers to."""
    return name.lstrip("^").partition(":")[0]


def tensor_of(name: str) -> str:
    """Returns the full name of a node's input, in which a first output has no index."""
    return name if ":" in name or name.startswith("^") else f"{name}:0"


def needed_nodes(
    graph: GraphDef, wanted: Iterable[str], given: Collection[str] = ()
) -> list[NodeDef]:
    """Returns the nodes that compute the wanted tensors from the given ones, in their order."""
    by_name = {node.name: node for node in graph.node}
    seen = {*given, *(f"^{node_of(name)}" for name in given)}
    needed = set()
    pending = list(wanted)
    while pending:
        name = tensor_of(pending.pop())
        if name not in seen:
            seen.add(name)
            needed.add(node_of(name))
            pending += by_name[node_of(name)].input
    return [node for node in graph.node if node.name in needed]


def function_references(node: NodeDef) -> Iterator[Any]:
    """Yields the functions that a node names, with branches in the order of their tracing."""
    for name in sorted(node.attr, reverse=True):  # "then_branch" comes before "else_branch".
        attribute = node.attr[name]
        yield from [attribute.func] if attribute.HasField("func") else attribute.list.func


def needed_functions(graph: GraphDef, nodes: Iterable[NodeDef]) -> list[Any]:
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
    """Adds the nodes that compute `wanted` to the default graph. Returns all known tensors."""
    missing = [name for name in dict.fromkeys(wanted) if name not in given]
    if not missing:
        return dict(given)
    nodes = needed_nodes(graph, missing, given)
    part = GraphDef(versions=graph.versions)
    part.library.function.extend(needed_functions(graph, nodes))
    if part.library.function:
        with tf.init_scope():  # Makes the bodies of loops known to the runtime.
            tf.graph_util.import_graph_def(part)
    part.node.extend(nodes)
    done = {f"^{node_of(name)}" for name in given}
    for node in part.node:
        node.input[:] = [name for name in node.input if name not in done]
    used = {tensor_of(name) for node in part.node for name in node.input}
    inputs = {name: _captured(tensor) for name, tensor in given.items() if name in used}
    found = tf.graph_util.import_graph_def(part, inputs, missing, name="keras")
    return {**given, **dict(zip(missing, found, strict=True))}


def _captured(tensor: tf.Tensor) -> tf.Tensor:
    """An import, unlike an operation, does not fetch a tensor from an enclosing graph."""
    is_here = tf.is_symbolic_tensor(tensor) and tensor.graph is tf.compat.v1.get_default_graph()
    return tensor if is_here else tf.identity(tensor)
