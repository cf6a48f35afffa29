"""Builds a Keras model from a seed, and refuses one that fedsim would not train as Keras does."""

import inspect
import re
from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from fedsim.base.errors import InputError
from fedsim.base.task import Task
from fedsim.models.keras import versions
from fedsim.models.keras.network import Network, Variable
from fedsim.models.keras.session import Session, functions_inlined
from fedsim.models.keras.shapes import Shapes

_NUM_TRIAL_EXAMPLES = 2
_MOST_ATTEMPTS = 100
_NAME_CLASH = re.compile(r"unique names|names should be unique")  # In Keras's messages.


class Built(NamedTuple):
    """A model that has made its weights, and the shapes that it takes and returns."""

    network: Network
    shapes: Shapes


def build(
    function: Callable[..., object], task: Task, session: Session, seed: int, flag: str
) -> Built:
    """Calls `function` for a model, tries that on a few made-up examples, and checks it."""
    # The session numbers unnamed layers from the start, so a layer that was made outside of it,
    # as in a notebook, may have one of those names already. The next attempt numbers on. If that
    # meets the same clash, the user has given one name twice.
    last_clash = None
    for _ in range(_MOST_ATTEMPTS):
        with session.entered(seed), functions_inlined():
            try:
                return _build_once(function, task, flag)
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
    message = getattr(error, "message", str(error))
    message = re.split("(?:Call a|A)rguments received", message)[0]
    message = re.sub(r"\x1b\[\d+m", "", message)  # Keras 3 sets parts in bold.
    stack_trace = r"(?s)Detected at node.*most recent call last\):(\s*\n +[^\n]*)*"
    message = re.sub(stack_trace, "", message)
    node_labels = r"\{\{.*?\}\}|\[\[.*?\]\]|\[Op:.*?\]( name: *$)?|Graph execution error:"
    message = re.sub(node_labels, "", message)
    return " ".join(message.split()).removesuffix(".") + "."


def _build_once(function: Callable[..., object], task: Task, flag: str) -> Built:
    network = versions.network_of(_call(function, task, flag), flag)
    _check_stateless(network, flag)
    shapes = Shapes(network, task, flag)
    network.prepare()
    x = shapes.model_inputs(tf.constant(shapes.trial_examples(_NUM_TRIAL_EXAMPLES)))
    try:  # A subclassed model makes its weights when it is first called.
        outputs = network.model(x, training=False)
    except (ValueError, tf.errors.InvalidArgumentError) as error:
        _check_precision(network, flag)
        raise ValueError(
            f"it cannot take examples of shape {task.input_shape}: {short_message(error)}"
        ).with_traceback(error.__traceback__) from None
    _check_weights(network, flag)
    shapes.learn_outputs(outputs, _NUM_TRIAL_EXAMPLES)
    return Built(network, shapes)


def _call(function: Callable[..., object], task: Task, flag: str) -> object:
    """Passes the task if the function needs an argument, or has one that is named `task`."""
    parameters = inspect.signature(function).parameters
    required = [
        parameter
        for parameter in parameters.values()
        if parameter.default is parameter.empty
        and parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
    ]
    if len(required) > 1:
        raise InputError(f"{flag} takes {len(required)} arguments. Let it take the task, or none.")
    if required:
        return function(task)
    if "task" in parameters:
        return function(task=task)
    return function()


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
