"""The TensorFlow operations that the kernel knows, and for which types and attributes.

The table is an allow-list. An attribute that it does not name must have its default value, so one
that a later TensorFlow adds leaves the operation to TensorFlow.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from fedsim.runtime.compiler.nodes import Body, Node
from fedsim.runtime.compiler.sessions import node_of

_FLOAT = frozenset({tf.float32.as_datatype_enum})
_FLOATS = _FLOAT | {tf.float64.as_datatype_enum}
_INTEGERS = frozenset({tf.int32.as_datatype_enum, tf.int64.as_datatype_enum})
_NUMBERS = _FLOATS | _INTEGERS
BOOL = tf.bool.as_datatype_enum
TYPES = _NUMBERS | {BOOL, tf.uint8.as_datatype_enum}


class Known(NamedTuple):
    types: frozenset[int]  # Of its values. Its indices, axes and sizes must be int32 or int64.
    options: tuple[str, ...] = ()  # The attributes that the kernel is given.
    only: Mapping[str, Any] = {}  # Those that have no default, and must have one value.


def _each(names: str, known: Known) -> dict[str, Known]:
    return dict.fromkeys(names.split(), known)


_UNPADDED = {"padding": b"VALID"}
_VALUE_TYPES = {"T", "Tparams", "SrcT", "DstT"}
# Counts of inputs and outputs, and hints that change no result.
_FREE_ATTRIBUTES = {"N", "num_split", "grad_a", "grad_b", "use_cudnn_on_gpu"}

OPERATIONS = {
    **_each("Abs AddN AddV2 Maximum Minimum Mul Neg Sign Square Sub", Known(_NUMBERS)),
    **_each("Equal Greater GreaterEqual Less LessEqual NotEqual", Known(_NUMBERS)),
    **_each("IsFinite RealDiv Sqrt", Known(_FLOATS)),
    **_each("DivNoNan L2Loss MulNoNan SparseSoftmaxCrossEntropyWithLogits", Known(_FLOAT)),
    **_each("Relu ReluGrad Sigmoid SigmoidGrad Tanh TanhGrad UnsortedSegmentSum", Known(_FLOAT)),
    **_each("BiasAdd BiasAddGrad", Known(_FLOAT)),
    **_each("ConcatV2 ExpandDims Fill LogicalAnd LogicalNot Pad Reshape SelectV2", Known(TYPES)),
    **_each("Slice Split SplitV TensorScatterUpdate Transpose ZerosLike", Known(TYPES)),
    **_each("Shape Size", Known(TYPES, ("out_type",))),
    **_each("MaxPool MaxPoolGrad", Known(_FLOAT, ("ksize", "strides"), _UNPADDED)),
    **_each("Conv2DBackpropFilter Conv2DBackpropInput", Known(_FLOAT, ("strides",), _UNPADDED)),
    "ArgMax": Known(_FLOAT, ("output_type",)),
    "Cast": Known(TYPES, ("DstT",)),
    "FloorDiv": Known(_INTEGERS),
    "GatherV2": Known(TYPES),
    "MatMul": Known(_FLOAT, ("transpose_a", "transpose_b")),
    "Pack": Known(TYPES, ("axis",)),
    "StridedSlice": Known(TYPES, ("begin_mask", "end_mask", "new_axis_mask", "shrink_axis_mask")),
    "Sum": Known(_NUMBERS, ("keep_dims",)),
}


def is_known(node: Node) -> bool:
    if node.op not in OPERATIONS or not has_plain_types(node):
        return False
    known = OPERATIONS[node.op]
    if "strides" in known.options and {*options(node)[::4], *options(node)[3::4]} != {1}:
        return False  # It moves over examples or channels.
    return all(_is_covered(node, declared, known) for declared in node.definition.attr)


def _is_covered(node: Node, declared: Any, known: Known) -> bool:
    """Whether the kernel handles the value that the node has for one of its attributes."""
    name = declared.name
    if declared.type == "type":
        return node.attribute(name).type in (known.types if name in _VALUE_TYPES else _INTEGERS)
    if name in known.only:
        return _value(node, name) == known.only[name]
    if name in known.options or name in _FREE_ATTRIBUTES:
        return True
    return node.attribute(name) == declared.default_value


def suits_onednn(node: Node, body: Body) -> bool:
    """It is faster on slopes that are not mostly zero, and adds a bias within a convolution."""
    if node.op.startswith("Conv2DBackprop"):
        return not _comes_from(node.inputs[2], "MaxPoolGrad", "ReluGrad", body)
    return node.op in ("BiasAdd", "Relu") and _comes_from(node.inputs[0], "Conv2D", "BiasAdd", body)


def _comes_from(tensor: str, op: str, perhaps_through: str, body: Body) -> bool:
    node = body.nodes.get(node_of(tensor))
    if node and node.op == perhaps_through:
        node = body.nodes.get(node_of(node.inputs[0]))
    return node is not None and node.op == op


def has_plain_types(node: Node) -> bool:
    return TYPES.issuperset([*node.input_types, *node.outputs.values()])


def options(node: Node) -> list[int]:
    values = (_value(node, name) for name in OPERATIONS[node.op].options)
    return [int(number) for value in values for number in np.ravel(value)]


def _value(node: Node, name: str) -> Any:
    attribute = node.attribute(name)
    value = getattr(attribute, attribute.WhichOneof("value"))
    return list(value.i) if attribute.HasField("list") else value
