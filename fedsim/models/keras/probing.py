"""Runs parts of a traced model on made-up inputs and weights, to see how it behaves."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from fedsim.base import tf_internals
from fedsim.models.keras import graphs
from fedsim.models.keras.network import WeightValues
from fedsim.models.keras.tracing import Trace

Arrays = list[np.ndarray]


class Probe:
    """Computes the named tensors of a trace. Every call makes the same random draws."""

    def __init__(
        self, trace: Trace, names: Sequence[str], weights: WeightValues, spec: tf.TensorSpec
    ):
        """`spec` describes a batch of examples."""

        def run(*weights_and_examples: tf.Tensor) -> list[tf.Tensor]:
            place = [tf.constant(1, tf.int64), tf.constant(0), tf.constant(0)]
            given = dict(zip(trace.inputs, [*weights_and_examples, *place], strict=True))
            copied = graphs.copy(trace.graph, given, names)
            return [copied[name] for name in names if copied[name].dtype != tf.variant]

        self.weights = weights
        all_weights = [*weights.trainable, *weights.non_trainable]
        weight_specs = [tf.TensorSpec(weight.shape, weight.dtype) for weight in all_weights]
        self._function = tf_internals.wrap_function(run, [*weight_specs, spec])

    def __call__(self, x: np.ndarray, trainable: Arrays | None = None) -> Arrays | None:
        """Runs on the examples `x`, with other trainable weights if they are given.

        Returns None if the model rejects such values, as an index or an assertion may.
        """
        if trainable is None:
            trainable = self.weights.trainable
        arguments = [*trainable, *self.weights.non_trainable, x]
        try:
            tensors = self._function(*map(tf.constant, arguments))
        except tf.errors.InvalidArgumentError:
            return None
        return [np.asarray(tensor.numpy()) for tensor in tensors]
