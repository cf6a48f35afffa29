"""Finds the functions that make a tensor of more axes than the kernel's tensors have.

A function's definition holds no shapes but its arguments' and constants', so ranks are followed
from those. Each is a lower bound, and 0 where nothing is known.
"""

from typing import Any

from fedsim.runtime.compiler.nodes import Body, Node
from fedsim.runtime.compiler.sessions import node_of

MOST_AXES = 12  # `Shape::kMostAxes` in src/tensor.h.

_ADDS_AN_AXIS = {"ExpandDims", "OneHot", "Pack"}
_SHAPE_INPUTS = {"BroadcastTo": 1, "Fill": 0, "Reshape": 1}  # Which input is the result's shape.
_KEEPS_AXES = {"Cast", "ConcatV2", "Pad", "Slice", "Split", "SplitV", "Tile", "Transpose"}


def fit(function: Any, body: Body) -> bool:
    ranks = dict(zip(body.arguments, _of_arguments(function), strict=True))
    for node in body.nodes.values():
        ranks[node.name] = _rank(node, [ranks.get(node_of(name), 0) for name in node.inputs], body)
    return max(ranks.values(), default=0) <= MOST_AXES


def _of_arguments(function: Any) -> list[int]:
    ranks = [0] * len(function.signature.input_arg)
    for place, argument in function.arg_attr.items():
        if "_output_shapes" in argument.attr:
            ranks[place] = len(argument.attr["_output_shapes"].list.shape[0].dim)
    return ranks


def _rank(node: Node, inputs: list[int], body: Body) -> int:
    if node.op == "Const":
        return len(node.attribute("value").tensor.tensor_shape.dim)
    if node.op in _SHAPE_INPUTS:
        return _length(node.inputs[_SHAPE_INPUTS[node.op]], body)
    if node.op in _ADDS_AN_AXIS:
        return inputs[0] + 1
    if node.op == "GatherV2":
        return inputs[0] + inputs[1] - 1 - node.attribute("batch_dims").i
    if node.op == "StridedSlice":
        added = node.attribute("new_axis_mask").i.bit_count()
        return inputs[0] + added - node.attribute("shrink_axis_mask").i.bit_count()
    return max(inputs) if node.op in _KEEPS_AXES or _is_elementwise(node) else 0


def _is_elementwise(node: Node) -> bool:
    names = [argument.name for argument in node.definition.input_arg] if node.definition else []
    return names in (["x"], ["x", "y"], ["features"])


def _length(vector: str, body: Body) -> int:
    node = body.nodes.get(node_of(vector))
    if node and node.op == "Const":
        return sum(axis.size for axis in node.attribute("value").tensor.tensor_shape.dim)
    if node and node.op == "ConcatV2":
        return sum(_length(part, body) for part in node.inputs[:-1])
    return len(node.inputs) if node and node.op == "Pack" else 0
