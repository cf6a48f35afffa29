"""TensorFlow functions that cost little to call."""

import threading
import types
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from fedsim.base import tf_internals
from fedsim.runtime.compiler.dataflow import ExecutionOptions
from fedsim.runtime.streams.native import fusion

_TRACING_LOCK = threading.Lock()


class Function:
    """A function of nested tensors with the given specs, which is traced on first use.

    A `tf.function` would check its arguments' structure on each call, which takes longer than
    a small client's training.

    Args:
      body: Builds the graph. It returns a list of tensors, or a tuple of such lists.
      specs: A nest of specs for each argument. None stands for itself.
      options: How TensorFlow should execute the function.
      use_kernel: Whether fedsim's compiled kernel takes over the operations that it knows.
    """

    def __init__(
        self,
        body: Callable[..., object],
        specs: Sequence[object],
        options: ExecutionOptions,
        use_kernel: bool,
    ):
        self._body = body
        self._specs = specs
        self._options = options
        self._use_kernel = use_kernel
        self._cache = threading.local() if options.copy_per_thread else types.SimpleNamespace()
        self._result_structure: object = None

    def __call__(self, *arguments: object) -> Any:
        with _TRACING_LOCK:
            if not hasattr(self._cache, "function"):
                self._cache.function = self._trace()
        results = self._cache.function(_flatten(arguments))
        if isinstance(self._result_structure, list):
            return results
        return tf.nest.pack_sequence_as(self._result_structure, results)

    def _trace(self) -> "_RegisteredFunction":
        def flat_body(*tensors: tf.Tensor) -> list[tf.Tensor]:
            remaining = iter(tensors)
            arguments = tf.nest.map_structure(
                lambda spec: None if spec is None else next(remaining), self._specs
            )
            self._result_structure = self._body(*arguments)
            return tf.nest.flatten(self._result_structure)

        executor = "SINGLE_THREADED_EXECUTOR" if self._options.single_threaded else ""
        # With no device in scope, it runs on that of each caller.
        with tf.device(None), tf.experimental.function_executor_type(executor):
            traced = tf_internals.wrap_function(flat_body, _flatten(self._specs))
            return _RegisteredFunction(traced, self._use_kernel)


class _RegisteredFunction:
    """A function that TensorFlow's runtime knows by name for as long as this object lives."""

    def __init__(self, traced: tf.types.experimental.ConcreteFunction, use_kernel: bool):
        self._traced = traced  # TensorFlow forgets the function when nothing holds this.
        self._captured = traced.captured_inputs
        name = traced.name.decode()
        if use_kernel:
            library = traced.graph.as_graph_def().library.function
            for definition in fusion.fuse(traced.function_def, library):
                unregister = tf_internals.register_function(definition)
                weakref.finalize(self, unregister).atexit = False
                name = definition.signature.name  # The last one stands for the whole function.
        self._call = tf_internals.function_caller(name, len(traced.outputs))

    def __call__(self, tensors: list[tf.Tensor]) -> list[tf.Tensor]:
        return self._call(tensors + self._captured)


def _flatten(structure: object) -> list[tf.Tensor | tf.TensorSpec]:
    return [leaf for leaf in tf.nest.flatten(structure) if leaf is not None]
