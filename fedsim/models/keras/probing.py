"""Runs parts of a traced model on made-up inputs and weights, to see how it behaves."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from fedsim.models.keras import graphs
from fedsim.models.keras.tracing import Trace

Arrays = list[np.ndarray]


class Probe:
    """Computes the named tensors of a trace. Every call makes the same random draws."""

    def __init__(self, trace: Trace, names: Sequence[str], weights: Arrays, spec: tf.TensorSpec):
        def run(*inputs: tf.Tensor) -> list[tf.Tensor]:
            place = [tf.constant(1, tf.int64), tf.constant(0), tf.constant(0)]
            given = dict(zip(trace.inputs, [*inputs, *place], strict=True))
            found = graphs.copy(trace.graph, given, names)
            return [found[name] for name in names if found[name].dtype != tf.variant]

        specs = [tf.TensorSpec(weight.shape, weight.dtype) for weight in weights]
        self._function = tf.compat.v1.wrap_function(run, [*specs, spec])
        self._weights = weights

    def __call__(self, x: np.ndarray, trainable: Sequence[np.ndarray] = ()) -> Arrays | None:
        """Returns None if the model rejects such values, as an index or an assertion may."""
        weights = [*trainable, *self._weights[len(trainable) :]]
        try:
            found = self._function(*map(tf.constant, [*weights, x]))
        except tf.errors.InvalidArgumentError:
            return None
        return [np.asarray(tensor.numpy()) for tensor in found]
