"""Replaces the operations of a graph that fail or crawl on a GPU when determinism is on.

Graphs keep TensorFlow's fused operations until they are bound for a GPU. The CPU's compiled kernel
needs them, and a process may be traced on a machine without the GPU that will run it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import tensorflow as tf

from fedsim.base import tf_internals
from fedsim.runtime.compiler.graph_defs import GraphDef, NodeDef, node_of

if TYPE_CHECKING:
    from tensorflow.core.framework.function_pb2 import FunctionDef

# The results of an operation, under the names that it gives them.
Outputs: TypeAlias = dict[str, tf.Tensor]


def _cross_entropy(logits: tf.Tensor, labels: tf.Tensor) -> Outputs:
    # A class that is ruled out has a logit of minus infinity, and must add nothing.
    terms = tf.math.multiply_no_nan(tf.raw_ops.LogSoftmax(logits=logits), labels)
    return {
        "loss": -tf.reduce_sum(terms, -1),
        "backprop": tf.raw_ops.Softmax(logits=logits) - labels,
    }


def _dense_cross_entropy(logits: tf.Tensor, labels: tf.Tensor) -> Outputs:
    shape = tf.broadcast_dynamic_shape(tf.shape(logits), tf.shape(labels))
    return _cross_entropy(tf.broadcast_to(logits, shape), labels)


def _sparse_cross_entropy(logits: tf.Tensor, labels: tf.Tensor) -> Outputs:
    one_hot = tf.one_hot(labels, tf.shape(logits)[-1], dtype=logits.dtype)
    # A label that is out of range gives NaN, as it does in TensorFlow's kernel for the GPU.
    return _cross_entropy(logits, one_hot / tf.reduce_sum(one_hot, -1, keepdims=True))


def _update_one_row(tensor: tf.Tensor, indices: tf.Tensor, rows: tf.Tensor) -> Outputs:
    """Updates by a slice, since a deterministic scatter copies the tensor to the host and back."""
    begin = tf.reshape(indices, [1])
    output = tf.raw_ops.TensorStridedSliceUpdate(
        input=tensor, begin=begin, end=begin + 1, strides=tf.ones(1, begin.dtype), value=rows
    )
    return {"output": output}


class _Replacement(NamedTuple):
    build: Callable[..., Outputs]
    type_attributes: tuple[str, ...]  # For each input, the attribute that holds its type.


_REPLACEMENTS = {
    "SoftmaxCrossEntropyWithLogits": _Replacement(_dense_cross_entropy, ("T", "T")),
    "SparseSoftmaxCrossEntropyWithLogits": _Replacement(_sparse_cross_entropy, ("T", "Tlabels")),
    "TensorScatterUpdate": _Replacement(_update_one_row, ("T", "Tindices", "T")),
}


def rewrite(graph_def: GraphDef) -> None:
    """Turns each operation that has a replacement into a call, in place."""
    called = {}
    for body in [graph_def.node, *(function.node_def for function in graph_def.library.function)]:
        for node in body:
            if _is_replaced(node, body):
                function = _definition(node.op, _input_types(node))
                node.op = function.signature.name
                node.ClearField("attr")
                called[node.op] = function
    graph_def.library.function.extend(called.values())


def _is_replaced(node: NodeDef, body: Sequence[NodeDef]) -> bool:
    if node.op == "TensorScatterUpdate":
        indices = node.input[1]
        return _stated_shape(indices, body) == [1, 1]
    return node.op in _REPLACEMENTS


def _stated_shape(tensor_name: str, body: Sequence[NodeDef]) -> list[int] | None:
    """Returns the constant shape that a tensor was reshaped to, since graphs record no shapes."""
    by_name = {node.name: node for node in body}
    reshape = by_name.get(node_of(tensor_name))  # A function's arguments are not among its nodes.
    if reshape is None or reshape.op != "Reshape":
        return None
    shape = by_name.get(node_of(reshape.input[1]))
    if shape is None or shape.op != "Const":
        return None
    return tf.make_ndarray(shape.attr["value"].tensor).tolist()


def _input_types(node: NodeDef) -> tuple[tf.DType, ...]:
    # A graph may leave out an attribute that has its default. Only that of the labels has one.
    return tuple(
        tf.as_dtype(node.attr[name].type) if name in node.attr else tf.int64
        for name in _REPLACEMENTS[node.op].type_attributes
    )


@functools.cache
def _definition(op: str, types: tuple[tf.DType, ...]) -> FunctionDef:
    """Returns the definition of a function whose results are named as those of `op` are."""
    name = "_".join(["Deterministic", op, *(dtype.name for dtype in types)])
    with tf.Graph().as_default() as graph:
        inputs = [tf.compat.v1.placeholder(dtype) for dtype in types]
        outputs = _REPLACEMENTS[op].build(*inputs)
    definition = tf_internals.function_definition(graph, inputs, outputs)
    definition.signature.name = name
    return definition
