"""Calls a `tf.keras` model, that is one of Keras 2, on explicit weights, and saves one.

Keras 2 has no stateless call. This module holds all that fedsim knows of its internals, and it
changes only the layers and variables of the model that it is given.
"""

import contextlib
import json
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf
import tf_keras
from tensorflow.python.autograph.core import ag_ctx
from tensorflow.python.ops.resource_variable_ops import ResourceVariable

from fedsim.models.keras.network import Call, Network, Tensors

# Defaults that tf-keras writes into a file, and that TensorFlow 2.14 or Keras 3 refuses to read.
_UNREADABLE_DEFAULTS: dict[str, dict[str, Any]] = {
    "InputLayer": {"optional": False},
    "Embedding": {"batch_input_shape": [None, None], "input_length": None},
    "LSTM": {"time_major": False},
    "GRU": {"time_major": False},
    "SimpleRNN": {"time_major": False},
}


class LegacyNetwork(Network):
    def layers(self) -> list[tf_keras.layers.Layer]:
        return list(self.model._flatten_layers())

    def name_of(self, weight: tf.Variable) -> str:
        return weight.name

    def plain_weights(self) -> list[tf.Variable]:
        return [weight for weight in self.weights[0] if type(weight) is ResourceVariable]

    def prepare(self) -> None:
        for layer in self.layers():
            if hasattr(layer, "_could_use_gpu_kernel"):  # cuDNN is reached through a function call.
                layer._could_use_gpu_kernel = False
            if generator := getattr(layer, "_random_generator", None):
                generator._rng_type = generator.RNG_LEGACY_STATEFUL
                generator._generator = None
            # Keras keeps a cell's masks by graph, so its loop over time would draw new ones.
            for name in ("_dropout_mask_cache", "_recurrent_dropout_mask_cache"):
                if (masks := getattr(layer, name, None)) is not None:
                    masks.clear()
                    masks._key = lambda: _StandIn

    def call(
        self, trainable: Tensors, non_trainable: Tensors, x: tf.Tensor, training: bool
    ) -> Call:
        # Keras takes a graph with the name that `wrap_function` gives for one of TensorFlow 1,
        # in which it would mislay `add_loss` and assignments.
        tf.compat.v1.get_default_graph().name = "keras_model"
        variables = [*self.weights[0], *self.weights[1]]
        with (
            _standing_in(variables, [*trainable, *non_trainable]),
            _without_metrics(self.layers()),
            ag_ctx.ControlStatusCtx(ag_ctx.Status.ENABLED),  # AutoGraph, as in `fit`.
        ):
            outputs = self.model(x, training=training)
            losses = self.model.losses
            after = [variable.value() for variable in variables]
        return Call(outputs, losses, after[: len(trainable)], after[len(trainable) :], seeds=[])


def save(model: tf_keras.Model, path: Path) -> None:
    """Writes a .keras file that as many versions of Keras as possible can read."""
    model.save(str(path))
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    config = json.loads(members["config.json"], object_hook=_without_unreadable_defaults)
    members["config.json"] = json.dumps(config).encode()
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def _without_unreadable_defaults(entry: dict[str, Any]) -> dict[str, Any]:
    for name, default in _UNREADABLE_DEFAULTS.get(str(entry.get("class_name")), {}).items():
        if name in entry["config"] and entry["config"][name] == default:
            del entry["config"][name]
    return entry


class _StandIn(ResourceVariable):
    """A variable whose reads and writes go to `tensor`."""

    tensor: tf.Tensor

    def value(self, *_: Any, **__: Any) -> tf.Tensor:
        return self.tensor

    read_value = read_value_no_copy = _read_variable_op = _dense_var_to_tensor = value
    handle = property(value)

    def sparse_read(self, indices: tf.Tensor, name: str | None = None) -> tf.Tensor:
        return tf.gather(self.tensor, indices)

    def gather_nd(self, indices: tf.Tensor, name: str | None = None) -> tf.Tensor:
        return tf.gather_nd(self.tensor, indices)

    def assign(self, value: Any, *_: Any, **__: Any) -> tf.Tensor:
        self.tensor = tf.ensure_shape(tf.convert_to_tensor(value, self.dtype), self.shape)
        return self.tensor

    def assign_add(self, delta: Any, *_: Any, **__: Any) -> tf.Tensor:
        return self.assign(self.tensor + delta)

    def assign_sub(self, delta: Any, *_: Any, **__: Any) -> tf.Tensor:
        return self.assign(self.tensor - delta)


@contextlib.contextmanager
def _standing_in(variables: Sequence[Any], tensors: Tensors) -> Iterator[None]:
    """Within this, each variable's `value()` is its tensor, or what was last assigned to it."""
    with contextlib.ExitStack() as stack:
        for variable, tensor in zip(variables, tensors, strict=True):
            stack.callback(setattr, variable, "__class__", type(variable))
            stack.callback(delattr, variable, "tensor")
            variable.__class__ = _StandIn
            variable.tensor = tensor
        yield


@contextlib.contextmanager
def _without_metrics(layers: Sequence[tf_keras.layers.Layer]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for layer in layers:
            vars(layer)["add_metric"] = lambda *_, **__: None
            stack.callback(vars(layer).pop, "add_metric")
        yield
