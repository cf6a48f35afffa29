"""Makes one call of a TFF computation's graph do what TFF does with it in a session.

A session runs the initialiser, then only what the results need, and drops its resources. A
function has no session: calls on several threads would share a named variable, and for ever.
"""

from collections.abc import Iterable, Mapping

import tensorflow as tf

from fedsim.base.walks import depth_first
from fedsim.runtime.compiler.graph_defs import GraphDef, NodeDef, node_of

# Under this name a variable is new in each call, and is freed with its last handle.
_ANONYMOUS_NAME = b"cd2c89b7-88b7-44c8-ad83-06c2a9158347"
_ANONYMOUS_OPS = {
    "HashTableV2": "AnonymousHashTable",
    "MutableHashTableV2": "AnonymousMutableHashTable",
    "MutableHashTableOfTensorsV2": "AnonymousMutableHashTableOfTensors",
    "MutableDenseHashTableV2": "AnonymousMutableDenseHashTable",
    "IteratorV2": "AnonymousIteratorV3",
}
_NAMING_ATTRIBUTES = ("container", "shared_name", "use_node_name_sharing")


class NeedsSessionError(Exception):
    """The graph has a resource that TensorFlow cannot make anew in each call of a function."""


def make_self_contained(graph_def: GraphDef, outputs: list[str], initializer: str) -> None:
    """Rewrites a graph in place, so that each call makes and initialises resources of its own.

    Raises:
      NeedsSessionError: One of its resources can only belong to a session.
    """
    by_name = {node.name: node for node in graph_def.node}
    _make_resources_anonymous(graph_def, needed=_ancestors(by_name, [*outputs, initializer]))
    _run_initializer_first(graph_def, initializer, _ancestors(by_name, [initializer]))
    _prune(graph_def, needed=_ancestors(by_name, outputs))


def _ancestors(by_name: Mapping[str, NodeDef], names: Iterable[str]) -> set[str]:
    """Returns the nodes of these tensors, and all that they depend on. Empty names are ignored."""
    roots = [node_of(name) for name in names if name]
    return set(depth_first(roots, lambda name: map(node_of, by_name[name].input)))


def _run_initializer_first(graph_def: GraphDef, initializer: str, initializing: set[str]) -> None:
    """Makes every other node that reads one of the `initializing` nodes wait for all of them."""
    for node in graph_def.node:
        if node.name in initializing:
            continue
        if any(node_of(name) in initializing for name in node.input):
            node.input.append(f"^{initializer}")


def _prune(graph_def: GraphDef, needed: set[str]) -> None:
    for index in reversed(range(len(graph_def.node))):
        node = graph_def.node[index]
        node.attr.pop("_class", None)  # It may name a node that is dropped.
        if node.name not in needed and node.op != "Placeholder":
            del graph_def.node[index]


def _make_resources_anonymous(graph_def: GraphDef, needed: set[str]) -> None:
    first_handles: dict[tuple[str, bytes], str] = {}  # By the operation and the resource's name.
    for node in graph_def.node:
        if node.name not in needed or "shared_name" not in node.attr:
            continue
        shared_name = node.attr["shared_name"].s
        first_handle = node.name
        if shared_name not in (b"", _ANONYMOUS_NAME):
            first_handle = first_handles.setdefault((node.op, shared_name), node.name)
        if first_handle == node.name:
            _make_anonymous(node)
        else:
            _make_alias(node, first_handle)
    for function in graph_def.library.function:
        for node in function.node_def:
            if "shared_name" in node.attr:
                _make_anonymous(node)


def _make_anonymous(node: NodeDef) -> None:
    if node.op == "VarHandleOp":
        node.attr["shared_name"].s = _ANONYMOUS_NAME
    elif node.op in _ANONYMOUS_OPS:
        node.op = _ANONYMOUS_OPS[node.op]
        for name in _NAMING_ATTRIBUTES:
            node.attr.pop(name, None)
    else:
        raise NeedsSessionError(node.op)


def _make_alias(node: NodeDef, handle: str) -> None:
    """Turns a second handle to a resource into a copy of the first."""
    node.op = "Identity"
    node.input.insert(0, handle)
    node.ClearField("attr")
    node.attr["T"].type = tf.resource.as_datatype_enum
