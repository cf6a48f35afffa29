"""Every use that fedsim makes of a private part of TensorFlow, TFF or Keras.

Any release may move these, so they are gathered here, and `tests/base/test_tf_internals.py`
exercises each. Each function imports what it needs. So importing this module costs nothing, and
a name that has moved breaks only the function that uses it.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np
    import tensorflow as tf
    from tensorflow.core.framework.function_pb2 import FunctionDef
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


def register_function(definition: FunctionDef) -> Callable[[], None]:
    """Makes a function known to the eager runtime by its name. Returns what removes it again.

    The public API registers only the functions that it has traced, not one that was rewritten.
    """
    from tensorflow.python.eager import context

    name = definition.signature.name
    context.context().add_function_def(definition)
    return lambda: context.remove_function(name)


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
