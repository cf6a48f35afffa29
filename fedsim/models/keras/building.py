"""Builds a Keras model from a seed, and refuses one that fedsim would not train as Keras does."""

import contextlib
import inspect
import random
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from fedsim.base import seeds
from fedsim.base.errors import InputError
from fedsim.base.task import Task
from fedsim.models.keras import versions
from fedsim.models.keras.network import Network


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds every generator that an initializer may use."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    versions.set_random_seed(seeds.derive(seed, "weights") % 2**31)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        tf.random.set_seed(None)  # TFF refuses graphs that were built under a global seed.


@contextlib.contextmanager
def functions_inlined() -> Iterator[None]:
    """A `tf.function` in a model would keep the tensors of its first trace."""
    before = tf.config.functions_run_eagerly()
    tf.config.run_functions_eagerly(True)
    try:
        yield
    finally:
        tf.config.run_functions_eagerly(before)


def call(function: Callable[..., Any], task: Task, flag: str) -> Network:
    """The function gets the task, unless it can do without arguments and has none named so."""
    parameters = inspect.signature(function).parameters.values()
    required = [p for p in parameters if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD]
    if len(required) > 1:
        raise InputError(f"{flag} takes {len(required)} arguments. Let it take the task, or none.")
    named = {"task": task} if any(p.name == "task" for p in parameters) else {}
    network = versions.network_of(function(task) if required else function(**named), flag)
    for layer in network.layers()[::-1]:
        if getattr(layer, "stateful", False):
            raise InputError(
                f'{flag}: the layer "{layer.name}" is stateful, but batches are shuffled and '
                "differ in size. Remove stateful=True."
            )
    return network


def check_weights(network: Network, flag: str) -> None:
    trainable, _ = network.weights
    if not trainable:
        raise InputError(f"{flag} has no trainable weights. Add a layer, or unfreeze one.")
    check_precision(network, flag)
    for weight in trainable:
        if weight.constraint:
            raise InputError(
                f'{flag}: "{network.name_of(weight)}" has a constraint, which fedsim does not '
                "apply. Remove it."
            )


def check_precision(network: Network, flag: str) -> None:
    plain = set(map(id, network.plain_weights()))
    for weight in network.weights[0]:
        name = network.name_of(weight)
        if tf.as_dtype(weight.dtype) != tf.float32 or id(weight) not in plain:
            raise InputError(
                f'{flag}: "{name}" is not plain float32, but {_precision_of(weight, network)}. '
                "fedsim trains in float32, without mixed precision. Remove the call of "
                "set_global_policy, set_dtype_policy or set_floatx, or the layer's dtype."
            )


def _precision_of(weight: Any, network: Network) -> str:
    """Returns a name such as mixed_float16 or float64."""
    holders = [layer for layer in network.layers() if any(w is weight for w in layer.weights)]
    policies = [layer.dtype_policy.name for layer in holders[::-1]]
    return next((name for name in policies if name != "float32"), tf.as_dtype(weight.dtype).name)
