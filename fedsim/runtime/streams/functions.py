"""TensorFlow functions that cost little to call."""

import threading
import types
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from fedsim.base import tf_internals
from fedsim.runtime.streams.native import fusion

_TRACING = threading.Lock()


class Traits(NamedTuple):
    lean: bool  # It suits the single-threaded executor.
    exclusive: bool  # Each thread needs its own copy.
    fused: bool  # fedsim's kernel takes the operations that it knows.


class Function:
    """Traced on first use, for nested tensors of the given specs.

    A `tf.function` would check its arguments' structure on each call, which takes longer than
    a small client's training.
    """

    def __init__(self, body: Callable[..., Any], specs: Sequence[Any], traits: Traits):
        self._body, self._specs, self._traits = body, specs, traits
        self._traced: Any = threading.local() if traits.exclusive else types.SimpleNamespace()
        self._outputs: Any = None  # A list of tensors, or a tuple of such lists.

    def __call__(self, *arguments: Any) -> Any:
        with _TRACING:
            flat = self._traced.flat = getattr(self._traced, "flat", None) or self._trace()
        results = flat(_present(arguments))
        if isinstance(self._outputs, list):
            return results
        return tf.nest.pack_sequence_as(self._outputs, results)

    def _trace(self) -> "_Registered":
        def flat(*tensors: tf.Tensor) -> list[tf.Tensor]:
            given = iter(tensors)
            arguments = tf.nest.map_structure(lambda s: s and next(given), self._specs)
            self._outputs = self._body(*arguments)
            return tf.nest.flatten(self._outputs)

        executor = "SINGLE_THREADED_EXECUTOR" if self._traits.lean else ""
        # With no device in scope, it runs on that of each caller.
        with tf.device(None), tf.experimental.function_executor_type(executor):
            traced = tf.compat.v1.wrap_function(flat, _present(self._specs))
            return _Registered(traced, self._traits.fused)


class _Registered:
    """A function that TensorFlow's runtime knows by name for as long as this object lives."""

    def __init__(self, traced: Any, fused: bool):
        self._traced = traced
        self._captured = traced.captured_inputs
        name = traced.name.decode()
        if fused:
            library = traced.graph.as_graph_def().library.function
            for function in fusion.fuse(traced.function_def, library):
                name = function.signature.name
                weakref.finalize(self, tf_internals.register_function(function)).atexit = False
        self._call = tf_internals.function_caller(name, len(traced.outputs))

    def __call__(self, tensors: list[tf.Tensor]) -> list[tf.Tensor]:
        return self._call(tensors + self._captured)


def _present(structure: Any) -> list[Any]:
    return [leaf for leaf in tf.nest.flatten(structure) if leaf is not None]
