"""Copies a Keras model that the user has already made, so that a run never changes the original."""

import contextlib
import inspect
import itertools
from collections.abc import Iterator
from types import ModuleType

import numpy as np
import tensorflow as tf

from fedsim.base.errors import InputError
from fedsim.base.user_objects import is_keras_own
from fedsim.models.keras import versions
from fedsim.models.keras.network import (
    Layer,
    ModelInputs,
    Network,
    Variable,
    own_name,
)


def empty_copy(original: Network, flag: str) -> Network:
    """Returns a model of the same layers, with weights of its own that are yet to be filled."""
    copier = _Copier(versions.keras_of(original.model))
    with _failure_refused(flag):
        copy = versions.network_of(copier.copy(original.model), flag)
    copy.original = original
    return copy


def fill(copy: Network, x: ModelInputs, flag: str) -> None:
    """Gives a copy that has been called on `x` the original's weights, and compares the two."""
    original = copy.original
    assert original is not None
    if not original.has_weights:
        return
    if not original.model.built or len(original.weights) < len(copy.weights):
        raise InputError(
            f"{flag} has made only some of its weights. Call it once on a batch, or begin it with "
            "keras.Input."
        )
    with _failure_refused(flag):
        for layer, source in zip(_layers(copy), _layers(original), strict=True):
            layer.trainable = source.trainable
        for weight, source in zip(copy.weights, original.weights, strict=True):
            weight.assign(source.numpy())
        for layer in copy.layers():
            if hasattr(layer, "finalize_state"):  # `Normalization` keeps its weights as constants.
                layer.finalize_state()
        outputs = _outputs(copy, x)
        is_repeatable = _are_close(outputs, _outputs(copy, x))
        if is_repeatable and not _are_close(outputs, _outputs(original, x)):
            raise ValueError("the copy gives other outputs")


@contextlib.contextmanager
def _failure_refused(flag: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError, NotImplementedError) as error:
        cause = " ".join(str(error).split()).partition(". ")[0].removesuffix(".")
        raise InputError(
            f"fedsim works on a copy of {flag}, but could not make one "
            f"({cause}). Give a function that makes all of the model anew, in its place."
        ) from error


class _Copier:
    """Copies layers of one version of Keras. A layer that is used twice is copied once."""

    def __init__(self, keras: ModuleType):
        self._keras = keras
        self._copies: dict[int, Layer] = {}

    def copy(self, layer: Layer) -> Layer:
        if id(layer) not in self._copies:
            self._copies[id(layer)] = self._new_copy(layer)
        return self._copies[id(layer)]

    def _new_copy(self, layer: Layer) -> Layer:
        keras = self._keras
        is_graph_of_layers = isinstance(layer, keras.Model) and getattr(layer, "inputs", None)
        if is_graph_of_layers or isinstance(layer, keras.Sequential):
            return keras.models.clone_model(layer, clone_function=self.copy)
        if type(layer) is keras.layers.Lambda:  # Its config would lose the function's globals.
            shape = layer.get_config().get("output_shape")
            shape = shape if isinstance(shape, tuple | list) else None
            settings = {"name": layer.name, "dtype": layer.dtype_policy}
            return keras.layers.Lambda(
                layer.function, shape, layer.mask, layer.arguments, **settings
            )
        base = next(filter(is_keras_own, type(layer).__mro__))
        if base in (keras.Model, keras.layers.Layer) and is_keras_own(layer.get_config):
            return self._copy_by_attributes(layer, base)
        return type(layer).from_config(layer.get_config())

    def _copy_by_attributes(self, layer: Layer, base: Layer) -> Layer:
        """Copies a subclass that has no config, and so does not know what it was made with."""
        copy = base.__new__(type(layer))
        base.__init__(copy, name=layer.name, dtype=layer.dtype_policy)
        copy.supports_masking = layer.supports_masking
        copy.activity_regularizer = layer.activity_regularizer
        mentioned = _names_in_methods(type(layer))
        for name, value in vars(layer).items():
            is_users = name in mentioned or isinstance(value, self._keras.layers.Layer)
            if is_users and name not in vars(copy):
                setattr(copy, name, self._copy_of_value(value, copy))
        copy.built = layer.built
        return copy

    def _copy_of_value(self, value: object, owner: Layer) -> object:
        if isinstance(value, self._keras.layers.Layer):
            return self.copy(value)
        if isinstance(value, dict):
            return {key: self._copy_of_value(item, owner) for key, item in value.items()}
        if isinstance(value, list) or type(value) is tuple:
            items = [self._copy_of_value(item, owner) for item in value]
            return items if isinstance(value, list) else tuple(items)
        if isinstance(value, getattr(self._keras, "Variable", tf.Variable)):
            return _copy_of_weight(value, owner)
        if isinstance(value, self._keras.metrics.Metric):
            return type(value).from_config(value.get_config())
        return value


def _copy_of_weight(weight: Variable, owner: Layer) -> Variable:
    copy = owner.add_weight(
        name=own_name(weight),
        shape=weight.shape,
        dtype=weight.dtype,
        initializer="zeros",
        trainable=weight.trainable,
        regularizer=getattr(weight, "regularizer", None),
        constraint=weight.constraint,
    )
    copy.assign(weight.numpy())
    return copy


def _names_in_methods(subclass: type) -> set[str]:
    """Tells the attributes that the user's own methods set from those that Keras has added."""
    classes = itertools.takewhile(lambda one: not is_keras_own(one), subclass.__mro__)
    methods = [method for one in classes for method in vars(one).values()]
    return {name for one in methods if inspect.isfunction(one) for name in one.__code__.co_names}


def _layers(network: Network) -> list[Layer]:
    input_layer = versions.keras_of(network.model).layers.InputLayer
    return [layer for layer in network.layers() if not isinstance(layer, input_layer)]


def _outputs(network: Network, x: ModelInputs) -> list[tf.Tensor]:
    outputs = tf.nest.flatten(network.model(x, training=False))
    return [*outputs, sum(map(tf.reduce_sum, network.model.losses))]


def _are_close(first: list[tf.Tensor], second: list[tf.Tensor]) -> bool:
    pairs = zip(first, second, strict=True)
    return all(np.allclose(a, b, rtol=1e-4, atol=1e-6, equal_nan=True) for a, b in pairs)
