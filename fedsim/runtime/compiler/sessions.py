"""Makes one call of a leaf's graph do what TFF does with it in a session.

A session runs the initialiser, then only what the results need, and drops its resources. A
function has no session: calls on several threads would share a named variable, and for ever.
"""

from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import tensorflow as tf

GraphDef: TypeAlias = tf.compat.v1.GraphDef

# Under this name a variable is new in each call, and is freed with its last handle.
_ANONYMOUS = b"cd2c89b7-88b7-44c8-ad83-06c2a9158347"
_ANONYMOUS_OPS = {
    "HashTableV2": "AnonymousHashTable",
    "MutableHashTableV2": "AnonymousMutableHashTable",
    "MutableHashTableOfTensorsV2": "AnonymousMutableHashTableOfTensors",
    "MutableDenseHashTableV2": "AnonymousMutableDenseHashTable",
    "IteratorV2": "AnonymousIteratorV3",
}
_NAMING = ("container", "shared_name", "use_node_name_sharing")


class NeedsSessionError(Exception):
    """The graph has a resource that TensorFlow cannot make anew in each call of a function."""


def as_one_call(graph_def: GraphDef, outputs: list[str], initializer: str) -> None:
    """Rewrites the graph in place."""
    by_name = {node.name: node for node in graph_def.node}
    _make_resources_anonymous(graph_def, _ancestors(by_name, [*outputs, initializer]))
    first = _ancestors(by_name, [initializer])
    for node in graph_def.node:
        if node.name not in first and any(node_of(name) in first for name in node.input):
            node.input.append(f"^{initializer}")
    needed = _ancestors(by_name, outputs)
    for index in reversed(range(len(graph_def.node))):
        node = graph_def.node[index]
        node.attr.pop("_class", None)  # It may name a node that is dropped.
        if node.name not in needed and node.op != "Placeholder":
            del graph_def.node[index]


def tensor_names(binding: Any) -> list[str]:
    match binding.WhichOneof("binding"):
        case "tensor":
            return [binding.tensor.tensor_name]
        case "sequence":
            return [binding.sequence.variant_tensor_name]
    return [name for element in binding.struct.element for name in tensor_names(element)]


def node_of(tensor_name: str) -> str:
    return tensor_name.removeprefix("^").partition(":")[0]


def nodes(graph_def: GraphDef) -> Iterator[Any]:
    yield from graph_def.node
    for function in graph_def.library.function:
        yield from function.node_def


def _ancestors(by_name: dict[str, Any], names: Iterable[str]) -> set[str]:
    found, pending = set(), [name for name in names if name]
    while pending:
        name = node_of(pending.pop())
        if name not in found:
            found.add(name)
            pending += by_name[name].input
    return found


def _make_resources_anonymous(graph_def: GraphDef, needed: set[str]) -> None:
    makers: dict[tuple[str, bytes], str] = {}
    for node in graph_def.node:
        if node.name not in needed or "shared_name" not in node.attr:
            continue
        name = node.attr["shared_name"].s
        if name not in (b"", _ANONYMOUS):
            maker = makers.setdefault((node.op, name), node.name)
            if maker != node.name:  # A second handle to one resource.
                node.op = "Identity"
                node.input.insert(0, maker)
                node.ClearField("attr")
                node.attr["T"].type = tf.resource.as_datatype_enum
                continue
        _make_anonymous(node)
    for function in graph_def.library.function:
        for node in function.node_def:
            if "shared_name" in node.attr:
                _make_anonymous(node)


def _make_anonymous(node: Any) -> None:
    if node.op == "VarHandleOp":
        node.attr["shared_name"].s = _ANONYMOUS
    elif node.op in _ANONYMOUS_OPS:
        node.op = _ANONYMOUS_OPS[node.op]
        for name in _NAMING:
            node.attr.pop(name, None)
    else:
        raise NeedsSessionError(node.op)
