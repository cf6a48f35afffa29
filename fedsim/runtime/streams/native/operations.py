"""The TensorFlow operations that the kernel knows, and for which types and attributes.

The table is an allow-list. An attribute that it does not name must have its default value, so one
that a later TensorFlow adds leaves the operation to TensorFlow.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import tensorflow as tf

from fedsim.runtime.compiler.nodes import Node

if TYPE_CHECKING:
    from tensorflow.core.framework.op_def_pb2 import OpDef

_FLOAT = frozenset({tf.float32.as_datatype_enum})
_FLOATS = _FLOAT | {tf.float64.as_datatype_enum}
_INTEGERS = frozenset({tf.int32.as_datatype_enum, tf.int64.as_datatype_enum})
_NUMBERS = _FLOATS | _INTEGERS
BOOL = tf.bool.as_datatype_enum
_ALL_TYPES = _NUMBERS | {BOOL, tf.uint8.as_datatype_enum}
_RANDOM_KEYS = frozenset({tf.int64.as_datatype_enum, tf.uint64.as_datatype_enum})
_HELD_TYPES = _ALL_TYPES | _RANDOM_KEYS


class Support(NamedTuple):
    """Which uses of an operation the kernel can run."""

    types: frozenset[int]  # Of its values. Its indices, axes and sizes must be int32 or int64.
    options: tuple[str, ...] = ()  # The attributes that the kernel is given, in this order.
    required: Mapping[str, int] = {}  # The attributes that must have this value.


def _each(names: str, support: Support) -> dict[str, Support]:
    return dict.fromkeys(names.split(), support)


_PADDINGS = (b"VALID", b"SAME", b"EXPLICIT")  # The kernel is given the index of one.
_UNPADDED = {"padding": 0}
_VALUE_TYPE_ATTRIBUTES = {"T", "Tparams", "SrcT", "DstT", "dtype", "type"}
# Counts of inputs and outputs, and hints that change no result.
_IGNORED_ATTRIBUTES = {"N", "num_split", "grad_a", "grad_b", "use_cudnn_on_gpu"}

OPERATIONS = {
    **_each("Abs AddN AddV2 Maximum Minimum Mul Neg Sign Square Sub", Support(_NUMBERS)),
    **_each("Equal Greater GreaterEqual Less LessEqual NotEqual", Support(_NUMBERS)),
    **_each("IsFinite RealDiv Sqrt", Support(_FLOATS)),
    **_each("DivNoNan L2Loss MulNoNan SparseSoftmaxCrossEntropyWithLogits", Support(_FLOAT)),
    **_each("Relu ReluGrad Sigmoid SigmoidGrad Tanh TanhGrad UnsortedSegmentSum", Support(_FLOAT)),
    **_each("BiasAdd BiasAddGrad", Support(_FLOAT)),
    **_each(
        "ConcatV2 ExpandDims Fill LogicalAnd LogicalNot Pad Reshape SelectV2", Support(_ALL_TYPES)
    ),
    **_each("Slice Split SplitV TensorScatterUpdate Transpose ZerosLike", Support(_ALL_TYPES)),
    **_each("Shape ShapeN Size", Support(_ALL_TYPES, ("out_type",))),
    **_each("MaxPool MaxPoolGrad", Support(_FLOAT, ("ksize", "strides"), _UNPADDED)),
    **_each(
        "Conv2D Conv2DBackpropFilter Conv2DBackpropInput", Support(_FLOAT, ("strides", "padding"))
    ),
    "ArgMax": Support(_FLOAT, ("output_type",)),
    "Bitcast": Support(_RANDOM_KEYS, ("type",)),
    "BroadcastGradientArgs": Support(_INTEGERS),
    "Cast": Support(_ALL_TYPES, ("DstT",)),
    "FloorDiv": Support(_INTEGERS),
    "GatherV2": Support(_ALL_TYPES),
    "InplaceUpdate": Support(_FLOAT),
    "MatMul": Support(_FLOAT, ("transpose_a", "transpose_b")),
    "Pack": Support(_ALL_TYPES, ("axis",)),
    "Squeeze": Support(_ALL_TYPES, ("squeeze_dims",)),
    "StatelessRandomUniformV2": Support(_FLOATS, ("dtype",)),
    "StridedSlice": Support(
        _ALL_TYPES, ("begin_mask", "end_mask", "new_axis_mask", "shrink_axis_mask")
    ),
    "Sum": Support(_NUMBERS, ("keep_dims",)),
    "TopKV2": Support(_FLOATS - _FLOAT, required={"index_type": tf.int32.as_datatype_enum}),
}


def is_known(node: Node) -> bool:
    """Returns whether the kernel runs the node's operation, with these types and attributes."""
    if node.op not in OPERATIONS or not has_known_types(node):
        return False
    support = OPERATIONS[node.op]
    if "strides" in support.options and not _slides_only_in_space(node, support):
        return False
    return all(_is_supported(node, declared, support) for declared in node.definition.attr)


def has_known_types(node: Node) -> bool:
    """Returns whether the kernel's tensors can hold all of the node's inputs and outputs."""
    return _HELD_TYPES.issuperset([*node.input_types, *node.outputs.values()])


def options(node: Node) -> list[int]:
    """Returns the attributes that the kernel is given, as one flat list of integers."""
    values = (_attribute_value(node, name) for name in OPERATIONS[node.op].options)
    return [int(number) for value in values for number in np.ravel(value)]


def _slides_only_in_space(node: Node, support: Support) -> bool:
    """Strides, and the window of a pooling, each have a number for every axis of an image."""
    for name in {"strides", "ksize"}.intersection(support.options):
        over_examples, *_, over_channels = node.attribute(name).list.i
        if over_examples != 1 or over_channels != 1:
            return False
    return True


def _is_supported(node: Node, declared: OpDef.AttrDef, support: Support) -> bool:
    """Returns whether the kernel handles the value that the node has for one of its attributes."""
    name = declared.name
    if name in support.required:
        return _attribute_value(node, name) == support.required[name]
    if declared.type == "type":
        types = support.types if name in _VALUE_TYPE_ATTRIBUTES else _INTEGERS
        return node.attribute(name).type in types
    if name == "padding":
        return node.attribute(name).s != b"EXPLICIT"
    if name in support.options or name in _IGNORED_ATTRIBUTES:
        return True
    return node.attribute(name) == declared.default_value


def _attribute_value(node: Node, name: str) -> int | list[int]:
    attribute = node.attribute(name)
    if name == "padding":
        return _PADDINGS.index(attribute.s)
    if attribute.HasField("list"):
        return list(attribute.list.i)
    return getattr(attribute, attribute.WhichOneof("value"))
