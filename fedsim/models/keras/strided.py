"""Steers a model's gradient around a fault of oneDNN, whose convolutions TensorFlow uses.

The gradient of a strided 1x1 filter over few channels, as in a ResNet's shortcut, overruns a buffer
there, and then crashes or is wrong (oneDNN's issue 6035). Such a filter sees only every few pixels,
so taking those first and then a stride of 1 gives the same gradient.
"""

import tensorflow as tf

from fedsim.models.keras import graphs
from fedsim.models.keras.graphs import GraphDef, NodeDef

_FILTER_GRADIENTS = ("Conv2DBackpropFilter", "Conv3DBackpropFilterV2")
_SAFE_CHANNELS = 16  # oneDNN's widest block of channels.


def rewrite(graph: GraphDef) -> None:
    """Rewrites each gradient that is at risk, in place. The graph must still have its shapes."""
    for node in list(filter(_is_at_risk, graph.node)):
        graph.node.extend(_remove_strides(node, output_suffix=""))
    for function in graph.library.function:
        for node in list(filter(_is_at_risk, function.node_def)):
            function.node_def.extend(_remove_strides(node, output_suffix=":output:0"))


def _is_at_risk(node: NodeDef) -> bool:
    if node.op not in _FILTER_GRADIENTS or node.attr["padding"].s == b"EXPLICIT":
        return False
    filter_shape = graphs.output_shape(node)
    if not filter_shape.is_fully_defined():
        return False
    *filter_size, input_channels, _ = filter_shape
    is_strided = max(node.attr["strides"].list.i) > 1
    return is_strided and max(filter_size) == 1 and input_channels < _SAFE_CHANNELS


def _remove_strides(node: NodeDef, output_suffix: str) -> list[NodeDef]:
    """Makes the node read a slice of its images. Returns the new nodes that take that slice.

    `output_suffix` turns a node's name into its output's, which differs within a function.
    """
    strides = list(node.attr["strides"].list.i)
    with tf.Graph().as_default() as scratch, tf.name_scope(f"{node.name}_seen"):
        images = tf.compat.v1.placeholder(node.attr["T"].type)
        images[tuple(slice(None, None, stride) for stride in strides)]
    _, *bounds, sliced = scratch.as_graph_def().node
    sliced.input[:] = [node.input[0], *(bound.name + output_suffix for bound in bounds)]
    node.input[0] = sliced.name + output_suffix
    node.attr["strides"].list.i[:] = [1] * len(strides)
    return [*bounds, sliced]
