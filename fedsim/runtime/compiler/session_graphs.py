"""Runs one of a TFF computation's graphs in a session of its own, as stock TFF does.

TensorFlow can make a variable, a table or an iterator that belongs to one call of a function, but
not a queue, a mutex, a reader or a staging area. Those live as long as their session, so each call
of such a graph gets a new one. That is slower than a function, and always on the CPU.
"""

from __future__ import annotations

import secrets
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import tensorflow as tf

from fedsim.runtime.compiler.dataflow import ExecutionOptions
from fedsim.runtime.compiler.graph_defs import GraphDef, tensor_names

if TYPE_CHECKING:
    from tensorflow_federated.proto.v0.computation_pb2 import TensorFlow

# Its caller blocks a thread of TensorFlow's shared pool, so it must not wait for that pool.
_SESSION_CONFIG = tf.compat.v1.ConfigProto(
    use_per_session_threads=True,
    inter_op_parallelism_threads=1,
    device_count={"GPU": 0},
    allow_soft_placement=True,
)
# Optimising a graph for a single run takes longer than the run.
_SESSION_CONFIG.graph_options.rewrite_options.disable_meta_optimizer = True


class SessionGraph:
    """A graph as a function of flat lists of tensors, as a `Graph` is, but run by a session."""

    options = ExecutionOptions(single_threaded=False)

    def __init__(self, proto: TensorFlow):
        self._initializer = proto.initialize_op
        self._token = proto.session_token_tensor_name
        graph_def = GraphDef.FromString(proto.graph_def.value)
        dataset_names = _dataset_placeholders(graph_def)
        self._graph = tf.Graph()
        self._inputs: list[str | tf.Tensor] = []  # What each argument is fed to.
        with self._graph.as_default():
            datasets = {}
            for name in tensor_names(proto.parameter):
                if name in dataset_names:
                    with tf.name_scope("fedsim_input"):
                        serialized = tf.compat.v1.placeholder(tf.string, [])
                        datasets[name] = tf.raw_ops.DatasetFromGraph(graph_def=serialized)
                    self._inputs.append(serialized)
                else:
                    self._inputs.append(name)
            tf.graph_util.import_graph_def(graph_def, datasets, name="")
            self._results = [
                datasets[name] if name in datasets else self._graph.get_tensor_by_name(name)
                for name in tensor_names(proto.result)
            ]
            self._outputs = [_encode(result) for result in self._results]

    def __call__(self, inputs: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        types = [output.dtype.base_dtype for output in self._outputs]
        outputs = tf.numpy_function(self._run, [_encode(tensor) for tensor in inputs], types)
        pairs = zip(tf.nest.flatten(outputs), self._results, strict=True)
        return [_decode(output, like=result) for output, result in pairs]

    def _run(self, *arrays: np.ndarray) -> list[np.ndarray]:
        feeds: dict[str | tf.Tensor, object] = dict(zip(self._inputs, arrays, strict=True))
        if self._token:
            feeds[self._token] = secrets.token_hex()
        session = tf.compat.v1.Session(graph=self._graph, config=_SESSION_CONFIG)
        try:
            if self._initializer:
                session.run(self._initializer, feeds)
            results = session.run(self._outputs, feeds)
        finally:
            session.close()
        # NumPy's own type for bytes would drop the zeros at their end.
        return [
            np.asarray(result, object if isinstance(result, bytes) else None) for result in results
        ]


def _dataset_placeholders(graph_def: GraphDef) -> set[str]:
    return {
        f"{node.name}:0"
        for node in graph_def.node
        if "dtype" in node.attr and node.attr["dtype"].type == tf.variant.as_datatype_enum
    }


def _encode(tensor: tf.Tensor) -> tf.Tensor:
    """Returns a dataset as the bytes of its graph, which can enter and leave a session."""
    if tensor.dtype != tf.variant:
        return tensor
    return tf.raw_ops.DatasetToGraphV2(input_dataset=tensor, strip_device_assignment=True)


def _decode(output: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    """Undoes `_encode`, and gives back the shape that `tf.numpy_function` has lost."""
    if like.dtype == tf.variant:
        return tf.raw_ops.DatasetFromGraph(graph_def=output)
    return tf.ensure_shape(output, like.shape)
