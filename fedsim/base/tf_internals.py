"""Every use that fedsim makes of a private part of TensorFlow, TFF or Keras.

Any release may move these, so they are gathered here, and `tests/base/test_tf_internals.py`
exercises each. Each function imports what it needs. So importing this module costs nothing, and
a name that has moved breaks only the function that uses it.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import itertools
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import random
    from types import ModuleType

    import keras
    import numpy as np
    import tensorflow as tf
    import tf_keras
    from tensorflow.core.framework.function_pb2 import FunctionDef
    from tensorflow.core.framework.graph_pb2 import GraphDef
    from tensorflow.core.framework.op_def_pb2 import OpDef


def op_definition(op: str) -> OpDef | None:
    """Returns an operation's declared inputs, outputs and attributes, or None if it is unknown.

    `tf.raw_ops` can build an operation, but does not say what it declares.
    """
    from tensorflow.python.framework import op_def_registry

    return op_def_registry.get(op)


def function_definition(
    graph: tf.Graph, inputs: Sequence[tf.Tensor], outputs: Mapping[str, tf.Tensor]
) -> FunctionDef:
    """Returns a whole graph as a function whose results have the given names.

    `tf.function` chooses the names of its results itself.
    """
    from tensorflow.python.framework.graph_to_function_def import graph_to_function_def

    operations = graph.get_operations()
    return graph_to_function_def(graph, operations, inputs, list(outputs.values()), list(outputs))


def custom_gradient(function: Callable[..., Any]) -> Callable[..., Any]:
    """Does what `tf.custom_gradient` does, but lets a graph that uses the function be freed.

    For each call in a graph, TensorFlow puts the gradient into a table that it never empties, and
    that gradient holds the whole graph. Here the graph holds the gradient, and the table does not.
    """
    import tensorflow as tf
    from tensorflow.python.framework import ops

    decorated = tf.custom_gradient(function)
    table = ops.gradient_registry._registry

    @functools.wraps(function)
    def call(*arguments: object) -> object:
        results = decorated(*arguments)
        if tf.executing_eagerly():
            return results
        for result in tf.nest.flatten(results)[:1]:
            name = result.op.get_attr("_gradient_op_type").decode()
            gradient = table[name]["type"]
            setattr(result.graph, name, gradient)
            table[name]["type"] = weakref.proxy(gradient)
            weakref.finalize(gradient, table.pop, name).atexit = False
        return results

    return call


def register_function(definition: FunctionDef) -> Callable[[], None]:
    """Makes a function known to the eager runtime by its name. Returns what removes it again.

    The public API registers only the functions that it has traced, not one that was rewritten.
    """
    from tensorflow.python.eager import context

    name = definition.signature.name
    context.context().add_function_def(definition)
    return lambda: context.remove_function(name)


def register_library(library: GraphDef) -> None:
    """Makes a graph's functions known to the runtime, until the graph being built is freed.

    `library` has no nodes. An eager `import_graph_def` of it would keep the functions for ever.
    """
    import tensorflow as tf

    with tf.init_scope():
        if not tf.executing_eagerly():
            tf.graph_util.import_graph_def(library)
            return
    # A loop's body may be freed before its function, and an inner function outlive its caller.
    graphs = [tf.compat.v1.get_default_graph()]
    while graphs[-1].building_function and graphs[-1].outer_graph.building_function:
        graphs.append(graphs[-1].outer_graph)
    for graph, definition in itertools.product(graphs, library.library.function):
        weakref.finalize(graph, register_function(definition)).atexit = False


def wrap_function(
    function: Callable[..., object], specs: Sequence[tf.TensorSpec]
) -> tf.types.experimental.ConcreteFunction:
    """Does what `tf.compat.v1.wrap_function` does, with `free_library_with` applied."""
    import tensorflow as tf

    return free_library_with(tf.compat.v1.wrap_function(function, specs))


def free_library_with(
    wrapped: tf.types.experimental.ConcreteFunction,
) -> tf.types.experimental.ConcreteFunction:
    """Returns a wrapped or pruned function, whose loops' bodies will now be freed when it is.

    TensorFlow registers each function that it calls once more, and never undoes that. The runtime
    counts registrations, so a function stays for as long as anything else needs it.
    """
    from tensorflow.python.eager import context

    for name in wrapped.graph._functions:
        weakref.finalize(wrapped.graph, context.remove_function, name).atexit = False
    return wrapped


def function_caller(name: str, num_results: int) -> Callable[[list[tf.Tensor]], list[tf.Tensor]]:
    """Returns what calls a registered function, with the executor that is chosen at this moment.

    The public API cannot call a function by its name, or keep a call's options for later.
    """
    from tensorflow.python.eager import context, execute

    options = context.context().function_call_options.as_attrs()
    attributes = tuple(itertools.chain(*options.items()))

    def call(inputs: list[tf.Tensor]) -> list[tf.Tensor]:
        return execute.execute(name, num_results, inputs, attributes, context.context())

    return call


def eager_tensor(array: np.ndarray, device: str) -> tf.Tensor:
    """Copies an array to a device. The checks of `tf.constant` cost more than a small copy."""
    import tensorflow as tf

    return tf.__internal__.EagerTensor(array, device)


def capture(tensor: tf.Tensor) -> tf.Tensor:
    """Returns a tensor of an outer graph as one of the function that is being traced.

    Operations do this for their inputs, but `import_graph_def` does not, and `tf.identity` would
    leave a node behind.
    """
    import tensorflow as tf

    return tf.compat.v1.get_default_graph().capture(tensor)


def is_op_determinism_enabled() -> bool:
    """Returns whether determinism is on. The public API can only turn it on."""
    from tensorflow.python.framework import config

    return config.is_op_determinism_enabled()


def disable_op_determinism() -> None:
    """Turns determinism off again. The public API can only turn it on."""
    from tensorflow.python.framework import config

    config.disable_op_determinism()


def unoptimized_dataset_options() -> bytes:
    """Returns the serialized options that turn off tf.data's autotuning and optimizations.

    An `OptionsDataset` node takes these bytes, which `tf.data.Options` does not give in public.
    """
    from tensorflow.core.framework import dataset_options_pb2

    options = dataset_options_pb2.Options(
        autotune_options={"enabled": False},
        optimization_options={"apply_default_optimizations": False},
    )
    return options.SerializeToString()


def eager_random_state() -> tuple[int | None, random.Random | None]:
    """Returns TensorFlow's global seed, and the generator of the seeds of eager operations.

    The public API can set the seed, but cannot read it.
    """
    from tensorflow.python.eager import context

    return context.global_seed(), getattr(context.context(), "_rng", None)


def set_eager_random_state(seed: int | None, generator: random.Random | None) -> None:
    """Puts back what `eager_random_state` returned, so that the draws go on where they were."""
    from tensorflow.python.eager import context

    context.set_global_seed(seed)
    if generator is not None:
        context.context()._rng = generator


def autograph_enabled() -> contextlib.AbstractContextManager[object]:
    """Returns a context in which Keras 2 converts its layers' calls with AutoGraph, as in `fit`."""
    from tensorflow.python.autograph.core import ag_ctx

    return ag_ctx.ControlStatusCtx(ag_ctx.Status.ENABLED)


def is_plain_variable(variable: tf.Variable) -> bool:
    """Returns False for a variable that wraps another, as those of mixed precision do."""
    from tensorflow.python.ops.resource_variable_ops import ResourceVariable

    return type(variable) is ResourceVariable


@contextlib.contextmanager
def variables_replaced(
    variables: Sequence[tf.Variable], tensors: Sequence[tf.Tensor]
) -> Iterator[None]:
    """Within this, reading a variable gives its tensor, or whatever was last assigned to it.

    The stored values are neither read nor changed. Keras 2 has no other way to call a model on
    explicit weights.
    """
    with contextlib.ExitStack() as stack:
        for variable, tensor in zip(variables, tensors, strict=True):
            stack.callback(setattr, variable, "__class__", type(variable))
            stack.callback(delattr, variable, "tensor")
            variable.__class__ = _tensor_variable_class()
            variable.tensor = tensor
        yield


@functools.cache
def _tensor_variable_class() -> type:
    import tensorflow as tf
    from tensorflow.python.ops.resource_variable_ops import ResourceVariable

    class TensorVariable(ResourceVariable):
        """A variable whose reads and writes go to `tensor`."""

        tensor: tf.Tensor

        def value(self, *_: object, **__: object) -> tf.Tensor:
            return self.tensor

        read_value = read_value_no_copy = _read_variable_op = _dense_var_to_tensor = value
        handle = property(value)

        def sparse_read(self, indices: tf.Tensor, name: str | None = None) -> tf.Tensor:
            return tf.gather(self.tensor, indices)

        def gather_nd(self, indices: tf.Tensor, name: str | None = None) -> tf.Tensor:
            return tf.gather_nd(self.tensor, indices)

        def assign(self, value: tf.Tensor, *_: object, **__: object) -> tf.Tensor:
            self.tensor = tf.ensure_shape(tf.convert_to_tensor(value, self.dtype), self.shape)
            return self.tensor

        def assign_add(self, delta: tf.Tensor, *_: object, **__: object) -> tf.Tensor:
            return self.assign(self.tensor + delta)

        def assign_sub(self, delta: tf.Tensor, *_: object, **__: object) -> tf.Tensor:
            return self.assign(self.tensor - delta)

    return TensorVariable


def keras_compile_arguments(model: keras.Model | tf_keras.Model) -> dict[str, object]:
    """Returns what a model's `compile` was given, or nothing if it was not called.

    The public `get_compile_config` serialises the arguments, which a user's loss may not allow.
    """
    given = getattr(model, "_compile_config", None)
    return dict(given.config) if given else {}


def keras_metric_names(layer: keras.Layer | tf_keras.layers.Layer) -> list[str]:
    """Names the metrics that a layer itself holds. The public `metrics` adds those of `compile`."""
    return [metric.name for metric in layer._metrics]


def keras2_sublayers(layer: tf_keras.layers.Layer, recursive: bool) -> list[tf_keras.layers.Layer]:
    """Returns the layers that a layer holds. In public, only a model lists its layers."""
    return list(layer._flatten_layers(recursive=recursive, include_self=False))


def keras2_use_plain_operations(layer: tf_keras.layers.Layer) -> None:
    """Makes a layer trace to no cuDNN call, and to draws that keep no state in a variable."""
    if hasattr(layer, "_could_use_gpu_kernel"):
        layer._could_use_gpu_kernel = False
    generator = getattr(layer, "_random_generator", None)
    if generator:
        generator._rng_type = generator.RNG_LEGACY_STATEFUL
        generator._generator = None


def keras2_share_dropout_masks(layer: tf_keras.layers.Layer) -> None:
    """Makes a recurrent cell draw new dropout masks once, and keep them for every time step.

    Keras keeps the masks by graph, so the body of its loop over time would draw its own.
    """
    for name in ("_dropout_mask_cache", "_recurrent_dropout_mask_cache"):
        masks = getattr(layer, name, None)
        if masks is not None:
            masks.clear()
            masks._key = lambda: type(layer)  # Any object will do that is always the same.


_KERAS3_SEED_STATE = ("global_random_seed", "global_seed_generator")


def keras_seed_state(keras_module: ModuleType) -> dict[str, object]:
    """Returns what `set_random_seed` replaces in `keras` or `tf_keras`, which neither shows."""
    if keras_module.__name__ == "tf_keras":
        from tf_keras.src import backend

        return dict(vars(backend._SEED_GENERATOR))
    from keras.src.backend.common import global_state

    return {name: global_state.get_global_attribute(name) for name in _KERAS3_SEED_STATE}


def set_keras_seed_state(keras_module: ModuleType, state: Mapping[str, object]) -> None:
    """Puts back what `keras_seed_state` returned. An empty state is that of no seed."""
    if keras_module.__name__ == "tf_keras":
        from tf_keras.src import backend

        backend._SEED_GENERATOR.generator = state.get("generator")
        return
    from keras.src.backend.common import global_state

    for name in _KERAS3_SEED_STATE:
        global_state.set_global_attribute(name, state.get(name))


class KerasNames(NamedTuple):
    """What Keras remembers in order to number unnamed layers. The default is a new session's."""

    counters: Mapping[tf.Graph | None, Mapping[object, int]] = {}  # Keras 2 counts by graph.
    taken: frozenset[str] = frozenset()  # Keras 2 also avoids some names that users have given.


def keras_names(keras_module: ModuleType) -> KerasNames:
    """Returns a copy of the name counters of `keras` or `tf_keras`, which neither shows."""
    if keras_module.__name__ == "tf_keras":
        from tf_keras.src import backend

        by_graph = backend.PER_GRAPH_OBJECT_NAME_UIDS
        counters = {graph: dict(counts) for graph, counts in by_graph.items()}
        return KerasNames(counters, frozenset(backend.OBSERVED_NAMES))
    from keras.src.backend.common import global_state

    return KerasNames({None: dict(global_state.get_global_attribute("object_name_uids", {}))})


def set_keras_names(keras_module: ModuleType, names: KerasNames) -> None:
    """Sets the name counters. The public `clear_session` can only reset them, and much else too."""
    counters = {key: collections.defaultdict(int, counts) for key, counts in names.counters.items()}
    if keras_module.__name__ == "tf_keras":
        from tf_keras.src import backend

        backend.reset_uids()
        backend.PER_GRAPH_OBJECT_NAME_UIDS.update(counters)
        backend.OBSERVED_NAMES.update(names.taken)
        return
    from keras.src.backend.common import global_state

    global_state.set_global_attribute("object_name_uids", counters.get(None))
