"""Finds the functions that make a tensor of more axes than the kernel's tensors have.

A function's definition holds no shapes but its arguments' and constants', so ranks are followed
from those. Each is a lower bound, and 0 where nothing is known.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from fedsim.runtime.compiler.graph_defs import node_of
from fedsim.runtime.compiler.nodes import Body, Node

if TYPE_CHECKING:
    from tensorflow.core.framework.function_pb2 import FunctionDef

_MAX_RANK = 12  # That of a `Shape` in src/tensor.h.

_ADDS_AN_AXIS = {"ExpandDims", "OneHot", "Pack"}
# Which input is the result's shape.
_SHAPE_INPUTS = {"BroadcastTo": 1, "Fill": 0, "Reshape": 1, "StatelessRandomUniformV2": 0}
_KEEPS_AXES = {"Cast", "ConcatV2", "Pad", "Slice", "Split", "SplitV", "Tile", "Transpose"}
_ELEMENTWISE_INPUT_NAMES = (["x"], ["x", "y"], ["features"])


def fit_kernel(function: FunctionDef, body: Body) -> bool:
    """Returns False if the function is known to have a tensor with too many axes."""
    ranks = dict(zip(body.arguments, _argument_ranks(function), strict=True))
    for node in body.nodes.values():
        input_ranks = [ranks.get(node_of(tensor), 0) for tensor in node.inputs]
        ranks[node.name] = _output_rank(node, input_ranks, body)
    return max(ranks.values(), default=0) <= _MAX_RANK


def _argument_ranks(function: FunctionDef) -> list[int]:
    ranks = [0] * len(function.signature.input_arg)
    for index, argument in function.arg_attr.items():
        if "_output_shapes" in argument.attr:
            ranks[index] = len(argument.attr["_output_shapes"].list.shape[0].dim)
    return ranks


def _output_rank(node: Node, input_ranks: list[int], body: Body) -> int:
    if node.op == "Const":
        return len(node.attribute("value").tensor.tensor_shape.dim)
    if node.op in _SHAPE_INPUTS:
        return _vector_length(node.inputs[_SHAPE_INPUTS[node.op]], body)
    if node.op in _ADDS_AN_AXIS:
        return input_ranks[0] + 1
    if node.op == "GatherV2":
        params_rank, indices_rank, _ = input_ranks
        return params_rank + indices_rank - 1 - node.attribute("batch_dims").i
    if node.op == "StridedSlice":
        added = node.attribute("new_axis_mask").i.bit_count()
        removed = node.attribute("shrink_axis_mask").i.bit_count()
        return input_ranks[0] + added - removed
    if node.op in _KEEPS_AXES or _is_elementwise(node):
        return max(input_ranks)
    return 0


def _is_elementwise(node: Node) -> bool:
    """TensorFlow does not mark these operations, but it names their inputs alike."""
    if node.definition is None:
        return False
    return [argument.name for argument in node.definition.input_arg] in _ELEMENTWISE_INPUT_NAMES


def _vector_length(tensor: str, body: Body) -> int:
    """Returns the number of entries that a vector is known to have."""
    node = body.nodes.get(node_of(tensor))
    if node is None:
        return 0
    if node.op == "Const":
        return sum(axis.size for axis in node.attribute("value").tensor.tensor_shape.dim)
    if node.op == "ConcatV2":
        *parts, _axis = node.inputs
        return sum(_vector_length(part, body) for part in parts)
    if node.op == "Pack":
        return len(node.inputs)
    return 0
