"""Builds a Keras model from a seed, and refuses one that fedsim would not train as Keras does."""

import re
import warnings
from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from fedsim.base.errors import InputError
from fedsim.base.task import Task
from fedsim.models.keras import instances
from fedsim.models.keras.inputs import Inputs
from fedsim.models.keras.matching import listed
from fedsim.models.keras.network import ModelInputs, Network, Variable
from fedsim.models.keras.outputs import Outputs
from fedsim.models.keras.session import Session, functions_inlined

_NUM_TRIAL_EXAMPLES = 2
_MOST_ATTEMPTS = 100
_NAME_CLASH = re.compile(r"unique names|names should be unique")  # In Keras's messages.


class Built(NamedTuple):
    """A model that has made its weights, and how its inputs and outputs meet the task."""

    network: Network
    inputs: Inputs
    outputs: Outputs


def build(make: Callable[[], Network], task: Task, session: Session, seed: int, flag: str) -> Built:
    """Calls `make` for a model, tries that on a few made-up examples, and checks it."""
    # The session numbers unnamed layers from the start, so a layer that was made outside of it,
    # as in a notebook, may have one of those names already. The next attempt numbers on. If that
    # meets the same clash, the user has given one name twice.
    last_clash = None
    for _ in range(_MOST_ATTEMPTS):
        with session.entered(seed), functions_inlined():
            try:
                return _build_once(make, task, flag)
            except ValueError as error:
                is_repeated = last_clash is not None and str(error) == str(last_clash)
                if is_repeated or not _NAME_CLASH.search(str(error)):
                    raise
                last_clash = error
                session.keep_names()
    assert last_clash is not None
    raise last_clash


def short_message(error: Exception) -> str:
    """Returns Keras's or TensorFlow's message on one line, without its lists of details."""
    message = (
        str(error.args[0]) if isinstance(error, KeyError) else getattr(error, "message", str(error))
    )
    message = re.split("(?:Call a|A)rguments received", message)[0]
    message = re.sub(r"\x1b\[\d+m", "", message)  # Keras 3 sets parts in bold.
    stack_trace = r"(?s)Detected at node.*most recent call last\):(\s*\n +[^\n]*)*"
    message = re.sub(stack_trace, "", message)
    node_labels = r"\{\{.*?\}\}|\[\[.*?\]\]|\[Op:.*?\]( name: *$)?|Graph execution error:"
    message = re.sub(node_labels, "", message)
    return " ".join(message.split()).removesuffix(".") + "."


def _build_once(make: Callable[[], Network], task: Task, flag: str, as_dict: bool = False) -> Built:
    network = make()
    _check_stateless(network, flag)
    inputs = Inputs(network, task, flag, as_dict)
    network.prepare()
    x = inputs.for_model(tf.constant(inputs.trial_examples(_NUM_TRIAL_EXAMPLES)))
    may_take_dict = bool(task.inputs) and not as_dict and not network.declared_inputs()
    try:  # A subclassed model makes its weights when it is first called.
        returned = _first_call(network, x)
    except (TypeError, AttributeError):
        if not may_take_dict:
            raise
        # It has looked a name up in the tensor, as in inputs["age"].
        return _build_once(make, task, flag, as_dict=True)
    except KeyError as error:
        if not as_dict:
            raise
        raise InputError(
            f"{flag} asks for an input that the data lacks: {short_message(error)} The data has: "
            f"{listed([part.name for part in task.inputs])}."
        ) from error
    except (ValueError, tf.errors.InvalidArgumentError) as error:
        _check_precision(network, flag)
        message = f"it cannot take examples of shape {task.input_shape}: {short_message(error)}"
        if task.vocabulary_size:
            message += " They are tokens, for a first layer Embedding(task.vocabulary_size, ...)."
        raise ValueError(message).with_traceback(error.__traceback__) from None
    if network.original:
        instances.fill(network, x, flag)
    _check_weights(network, flag)
    return Built(network, inputs, Outputs(network, returned, _NUM_TRIAL_EXAMPLES, task, flag))


def _first_call(network: Network, x: ModelInputs) -> object:
    with warnings.catch_warnings():
        # Keras 3 warns at length of a call that fails, before it raises the same error.
        warnings.filterwarnings("ignore", "(?s).*unbuilt state")
        return network.model(x, training=False)


def _check_stateless(network: Network, flag: str) -> None:
    # Innermost first, since Keras 2 calls a whole model stateful if one of its layers is.
    for layer in reversed(network.layers()):
        if getattr(layer, "stateful", False):
            raise InputError(
                f'{flag}: the layer "{layer.name}" is stateful, but batches are shuffled and '
                "differ in size. Remove stateful=True."
            )


def _check_weights(network: Network, flag: str) -> None:
    if not network.trainable:
        raise InputError(f"{flag} has no trainable weights. Add a layer, or unfreeze one.")
    _check_precision(network, flag)
    for index, weight in enumerate(network.trainable):
        if weight.constraint:
            name = network.weight_names().trainable[index]
            raise InputError(
                f'{flag}: "{name}" has a constraint, which fedsim does not apply. Remove it.'
            )


def _check_precision(network: Network, flag: str) -> None:
    plain = set(map(id, network.plain_weights()))
    for index, weight in enumerate(network.trainable):
        if tf.as_dtype(weight.dtype) != tf.float32 or id(weight) not in plain:
            name = network.weight_names().trainable[index]
            raise InputError(
                f'{flag}: "{name}" is not plain float32, but {_precision_of(weight, network)}. '
                "fedsim trains in float32, without mixed precision. Remove the call of "
                "set_global_policy, set_dtype_policy or set_floatx, or the layer's dtype."
            )


def _precision_of(weight: Variable, network: Network) -> str:
    """Returns a name such as mixed_float16 or float64, from the innermost layer that has one."""
    for layer in reversed(network.layers()):
        holds_weight = any(other is weight for other in layer.weights)
        if holds_weight and layer.dtype_policy.name != "float32":
            return layer.dtype_policy.name
    return tf.as_dtype(weight.dtype).name
