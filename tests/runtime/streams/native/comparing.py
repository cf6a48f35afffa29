"""Runs a function with the kernel and without it. Its arguments' shapes are left open."""

import numpy as np
import tensorflow as tf

from fedsim.runtime.compiler.dataflow import ExecutionOptions
from fedsim.runtime.streams.functions import Function
from fedsim.runtime.streams.native import fusion, library


def _specs(arrays):
    return [tf.TensorSpec([None] * np.ndim(array), array.dtype) for array in arrays]


def _run(function, arrays, with_kernel):
    assert library.load(), "The kernel is not built. It needs g++."
    options = ExecutionOptions(single_threaded=False)
    traced = Function(
        lambda *x: tf.nest.flatten(function(*x)), _specs(arrays), options, with_kernel
    )
    given = [tf.constant(array) for array in arrays]
    results = [result.numpy() for result in traced(*given)]
    for tensor, array in zip(given, arrays, strict=True):
        np.testing.assert_array_equal(tensor, array, "An argument was overwritten.")
    return results


def fused(function, *arrays):
    return _run(function, arrays, True)


def both(function, *arrays):
    return fused(function, *arrays), _run(function, arrays, False)


def operations_left(function, *arrays):
    """Those that TensorFlow still runs."""
    traced = tf.compat.v1.wrap_function(function, _specs(arrays))
    made = fusion.fuse(traced.function_def, traced.graph.as_graph_def().library.function)
    return sorted(node.op for function in made for node in function.node_def if node.op != "Const")


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5)
