"""Runs a function with the kernel and without it. Its arguments' shapes are left open."""

import contextlib
import dataclasses

import numpy as np
import pytest
import tensorflow as tf

from fedsim.base import tf_internals
from fedsim.runtime.compiler.dataflow import ExecutionOptions
from fedsim.runtime.streams.functions import Function
from fedsim.runtime.streams.native import fusion, library


@dataclasses.dataclass
class Calls:
    """How many of the functions that TensorFlow was asked to run held a node of the kernel."""

    with_kernel: int = 0
    without_kernel: int = 0


@contextlib.contextmanager
def counting_calls():
    """Counts the calls of the functions that are traced within it, by what really runs."""
    calls = Calls()
    holds_kernel = {}  # By the name under which a fused function is called.
    fuse = fusion.fuse
    function_caller = tf_internals.function_caller

    def watched_fuse(function, library):
        made = fuse(function, library)
        if made:
            holds_kernel[made[-1].signature.name] = fusion.KERNEL_OP in _operations(made)
        return made

    def watched_caller(name, num_results):
        call = function_caller(name, num_results)

        def counted(inputs):
            if holds_kernel.get(name):
                calls.with_kernel += 1
            else:
                calls.without_kernel += 1
            return call(inputs)

        return counted

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fusion, "fuse", watched_fuse)
        patch.setattr(tf_internals, "function_caller", watched_caller)
        yield calls


def _operations(functions):
    nodes = (node for function in functions for node in function.node_def)
    return sorted(node.op for node in nodes if node.op != "Const")


def _specs(arrays):
    return [tf.TensorSpec([None] * np.ndim(array), array.dtype) for array in arrays]


def _run(function, arrays, fuse, uses_kernel):
    assert library.load(), "The kernel is not built. It needs g++."
    options = ExecutionOptions(single_threaded=False)
    traced = Function(lambda *x: tf.nest.flatten(function(*x)), _specs(arrays), options, fuse)
    given = [tf.constant(array) for array in arrays]
    with counting_calls() as calls:
        results = [result.numpy() for result in traced(*given)]
    assert calls == (Calls(with_kernel=1) if uses_kernel else Calls(without_kernel=1))
    for tensor, array in zip(given, arrays, strict=True):
        np.testing.assert_array_equal(tensor, array, "An argument was overwritten.")
    return results


def fused(function, *arrays):
    """Fails unless the kernel takes part."""
    return _run(function, arrays, fuse=True, uses_kernel=True)


def both(function, *arrays, uses_kernel=True):
    """Returns the results after fusing, and TensorFlow's own.

    It fails if the kernel takes part in the second, or unless it does in the first as expected.
    """
    found = _run(function, arrays, fuse=True, uses_kernel=uses_kernel)
    expected = _run(function, arrays, fuse=False, uses_kernel=False)
    return found, expected


def operations_before_and_after(function, *arrays):
    """Returns the operations of the function itself, and those that TensorFlow still runs."""
    traced = tf.compat.v1.wrap_function(function, _specs(arrays))
    made = fusion.fuse(traced.function_def, traced.graph.as_graph_def().library.function)
    assert made, "The function was not fused at all."
    return _operations([traced.function_def]), _operations(made)


def operations_left(function, *arrays):
    return operations_before_and_after(function, *arrays)[1]


def assert_same(found, expected):
    assert expected, "There is nothing to compare."
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5)
