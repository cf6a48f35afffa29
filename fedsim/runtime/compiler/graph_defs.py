"""Small helpers for reading TensorFlow's serialized graphs.

A node's input is `node`, `node:index` or, in a function, `node:output:index`. An input of the form
`^node` is a control input: it carries no tensor, and only says which node must run first.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, TypeAlias

import tensorflow as tf

if TYPE_CHECKING:
    from tensorflow_federated.proto.v0.computation_pb2 import TensorFlow

GraphDef: TypeAlias = tf.compat.v1.GraphDef
NodeDef: TypeAlias = tf.compat.v1.NodeDef
AttrValue: TypeAlias = tf.compat.v1.AttrValue


def node_of(input_name: str) -> str:
    """Returns the name of the node that an input comes from."""
    return input_name.removeprefix("^").partition(":")[0]


def data_inputs(node: NodeDef) -> list[str]:
    """Returns the names of the tensors that a node reads."""
    return [name for name in node.input if not name.startswith("^")]


def control_inputs(node: NodeDef) -> list[str]:
    """Returns the names of the nodes that a node waits for, without reading their tensors."""
    return [name.removeprefix("^") for name in node.input if name.startswith("^")]


def all_nodes(graph_def: GraphDef) -> Iterator[NodeDef]:
    """Yields the nodes of a graph, and then those of the functions in its library."""
    yield from graph_def.node
    for function in graph_def.library.function:
        yield from function.node_def


def tensor_names(binding: TensorFlow.Binding) -> list[str]:
    """Returns the tensors that TFF has bound to a graph's parameter or result, in order."""
    match binding.WhichOneof("binding"):
        case "tensor":
            return [binding.tensor.tensor_name]
        case "sequence":
            return [binding.sequence.variant_tensor_name]
    return [name for element in binding.struct.element for name in tensor_names(element)]
