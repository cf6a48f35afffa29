"""Finds the tensor that each layer of a Keras model is given, as the model is traced."""

import contextlib
import inspect
from collections.abc import Iterator

import tensorflow as tf

from fedsim.models.keras import layer_calls
from fedsim.models.keras.network import Layer, Network

Calls = dict[str, list[object]]  # By a layer's name, the first argument of each of its calls.


@contextlib.contextmanager
def recorded(network: Network) -> Iterator[Calls]:
    """Within this, the calls of each layer that holds weights are recorded."""
    calls: Calls = {}
    names = network.weight_names()
    weight_names = [*names.trainable, *names.non_trainable]
    with contextlib.ExitStack() as stack:
        for name, layer in network.named_layers():
            # Not `layer.weights`, which a Sequential's hidden twin in Keras 3 has too.
            if any(weight.startswith(f"{name}/") for weight in weight_names):
                stack.enter_context(_recording(layer, calls.setdefault(name, [])))
        yield calls


def single_tensors(calls: Calls) -> dict[str, tf.Tensor]:
    """Returns the input of each layer that got one tensor of floats, once, in no branch or loop."""
    graph = tf.compat.v1.get_default_graph()
    tensors = {}
    for name, arguments in calls.items():
        if len(arguments) == 1 and tf.is_symbolic_tensor(arguments[0]):
            tensor: tf.Tensor = arguments[0]
            if tensor.graph is graph and tensor.dtype.is_floating:
                tensors[name] = tensor
    return tensors


def _recording(layer: Layer, arguments: list[object]) -> contextlib.AbstractContextManager[None]:
    call = layer.call
    signature = inspect.signature(call)
    first_name = next(iter(signature.parameters), "")

    def recording_call(*args: object, **kwargs: object) -> object:
        arguments.append(args[0] if args else kwargs.get(first_name))
        return call(*args, **kwargs)

    # Wrappers such as Bidirectional read the signature, to see whether to pass `training` on.
    vars(recording_call)["__signature__"] = signature
    return layer_calls.replaced(layer, recording_call)
