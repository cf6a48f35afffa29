"""Steers a model's gradient around a fault of oneDNN, whose convolutions TensorFlow uses.

The gradient of a strided 1x1 filter over few channels, as in a ResNet's shortcut, overruns a buffer
there, and then crashes or is wrong (oneDNN's issue 6035). Such a filter sees only every few pixels,
so taking those first and then a stride of 1 gives the same gradient.
"""

from typing import Any

import tensorflow as tf

from fedsim.models.keras.graphs import GraphDef, NodeDef

_FILTER_GRADIENTS = ("Conv2DBackpropFilter", "Conv3DBackpropFilterV2")
_SAFE_CHANNELS = 16  # oneDNN's widest block of channels.


def rewrite(graph: GraphDef) -> None:
    """The graph must have its shapes."""
    _rewrite_body(graph.node, is_function=False)
    for function in graph.library.function:
        _rewrite_body(function.node_def, is_function=True)


def _rewrite_body(body: Any, is_function: bool) -> None:
    for node in list(filter(_is_at_risk, body)):
        strides = list(node.attr["strides"].list.i)
        with tf.Graph().as_default() as scratch, tf.name_scope(f"{node.name}_seen"):
            images = tf.compat.v1.placeholder(node.attr["T"].type)
            images[tuple(slice(None, None, stride) for stride in strides)]
        _, *bounds, seen = scratch.as_graph_def().node
        suffix = ":output:0" * is_function
        seen.input[:] = [node.input[0], *(bound.name + suffix for bound in bounds)]
        node.input[0] = seen.name + suffix
        node.attr["strides"].list.i[:] = [1] * len(strides)
        body.extend([*bounds, seen])


def _is_at_risk(node: NodeDef) -> bool:
    if node.op not in _FILTER_GRADIENTS or node.attr["padding"].s == b"EXPLICIT":
        return False
    shape = tf.TensorShape(node.attr["_output_shapes"].list.shape[0])
    if not shape.is_fully_defined():
        return False
    *window, channels, _ = shape
    is_strided = max(node.attr["strides"].list.i) > 1
    return is_strided and max(window) == 1 and channels < _SAFE_CHANNELS
