"""Runs a leaf's graph in a session of its own, as stock TFF does.

TensorFlow can make a variable, a table or an iterator that belongs to one call of a function, but
not a queue, a mutex, a reader or a staging area. Those live as long as their session, so each call
of such a graph gets a new one. That is slower than a function, and always on the CPU.
"""

import secrets
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from fedsim.runtime.compiler.sessions import GraphDef, tensor_names

# Its caller blocks a thread of TensorFlow's shared pool, so it must not wait for that pool.
_SESSION = tf.compat.v1.ConfigProto(
    use_per_session_threads=True,
    inter_op_parallelism_threads=1,
    device_count={"GPU": 0},
    allow_soft_placement=True,
)
# Optimising a graph for a single run takes longer than the run.
_SESSION.graph_options.rewrite_options.disable_meta_optimizer = True


class SessionGraph:
    """Takes and returns flat lists of tensors, as a `Graph` does."""

    lean = False
    exclusive = False

    def __init__(self, proto: Any):
        self._initializer = proto.initialize_op
        self._token = proto.session_token_tensor_name
        self._inputs: list[Any] = tensor_names(proto.parameter)
        graph_def = GraphDef.FromString(proto.graph_def.value)
        types = {f"{n.name}:0": n.attr["dtype"].type for n in graph_def.node if "dtype" in n.attr}
        with tf.Graph().as_default() as self._graph:
            datasets = {}
            for index, name in enumerate(self._inputs):
                if types.get(name) == tf.variant.as_datatype_enum:
                    with tf.name_scope("fedsim_input"):
                        self._inputs[index] = tf.compat.v1.placeholder(tf.string, [])
                        datasets[name] = tf.raw_ops.DatasetFromGraph(graph_def=self._inputs[index])
            tf.graph_util.import_graph_def(graph_def, datasets, name="")
            self._results = [
                datasets[name] if name in datasets else self._graph.get_tensor_by_name(name)
                for name in tensor_names(proto.result)
            ]
            self._outputs = [_portable(result) for result in self._results]

    def __call__(self, inputs: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        types = [output.dtype.base_dtype for output in self._outputs]
        outputs = tf.numpy_function(self._run, [_portable(tensor) for tensor in inputs], types)
        return [
            tf.raw_ops.DatasetFromGraph(graph_def=output)
            if result.dtype == tf.variant
            else tf.ensure_shape(output, result.shape)
            for output, result in zip(tf.nest.flatten(outputs), self._results, strict=True)
        ]

    def _run(self, *arrays: Any) -> list[np.ndarray]:
        feeds = dict(zip(self._inputs, arrays, strict=True))
        if self._token:
            feeds[self._token] = secrets.token_hex()
        session = tf.compat.v1.Session(graph=self._graph, config=_SESSION)
        try:
            if self._initializer:
                session.run(self._initializer, feeds)
            results = session.run(self._outputs, feeds)
        finally:
            session.close()
        # NumPy's own type for bytes would drop the zeros at their end.
        return [np.asarray(r, object if isinstance(r, bytes) else None) for r in results]


def _portable(tensor: tf.Tensor) -> tf.Tensor:
    """A dataset enters and leaves a session as the bytes of its graph."""
    if tensor.dtype != tf.variant:
        return tensor
    return tf.raw_ops.DatasetToGraphV2(input_dataset=tensor, strip_device_assignment=True)
