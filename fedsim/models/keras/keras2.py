"""Calls a `tf.keras` model, that is one of Keras 2, on explicit weights, and saves one.

Keras 2 has no stateless call, so this needs its internals. It changes only the layers and
variables of the model that it is given.
"""

import contextlib
import json
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf
import tf_keras

from fedsim.base import tf_internals
from fedsim.models.keras.network import Call, ModelInputs, Network
from fedsim.models.layers import Tensors

# Defaults that tf-keras writes into a file, and that TensorFlow 2.14 or Keras 3 refuses to read.
_UNREADABLE_DEFAULTS: dict[str, dict[str, object]] = {
    "InputLayer": {"optional": False},
    "Embedding": {"batch_input_shape": [None, None], "input_length": None},
    "LSTM": {"time_major": False},
    "GRU": {"time_major": False},
    "SimpleRNN": {"time_major": False},
}


class Keras2Network(Network):
    """A model of Keras 2."""

    shares_listed_metrics = True

    def layers(self) -> list[tf_keras.layers.Layer]:
        # Unlike a walk over `sublayers`, this also finds the layers within a `tf.Module`.
        return [self.model, *tf_internals.keras2_sublayers(self.model, recursive=True)]

    def sublayers(self, layer: tf_keras.layers.Layer) -> list[tf_keras.layers.Layer]:
        return tf_internals.keras2_sublayers(layer, recursive=False)

    def plain_weights(self) -> list[tf.Variable]:
        return [weight for weight in self.trainable if tf_internals.is_plain_variable(weight)]

    def prepare(self) -> None:
        for layer in self.layers():
            tf_internals.keras2_use_plain_operations(layer)
            tf_internals.keras2_share_dropout_masks(layer)

    def call(
        self, trainable: Tensors, non_trainable: Tensors, x: ModelInputs, training: bool
    ) -> Call:
        # Keras takes a graph with the name that `wrap_function` gives for one of TensorFlow 1,
        # in which it would mislay `add_loss` and assignments.
        tf.compat.v1.get_default_graph().name = "keras_model"
        variables = self.weights
        with (
            tf_internals.variables_replaced(variables, [*trainable, *non_trainable]),
            _without_metrics(self.layers()),
            tf_internals.autograph_enabled(),
        ):
            outputs = self.model(x, training=training)
            losses = self.model.losses
            after = [variable.value() for variable in variables]
        num_trainable = len(trainable)
        return Call(outputs, losses, after[:num_trainable], after[num_trainable:], seed_states=[])


@contextlib.contextmanager
def _without_metrics(layers: Sequence[tf_keras.layers.Layer]) -> Iterator[None]:
    """Within this, the layers' `add_metric` does nothing, since a metric would keep state."""
    with contextlib.ExitStack() as stack:
        for layer in layers:
            vars(layer)["add_metric"] = lambda *_, **__: None
            stack.callback(vars(layer).pop, "add_metric")
        yield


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
    defaults = _UNREADABLE_DEFAULTS.get(str(entry.get("class_name")), {})
    for name, default in defaults.items():
        if name in entry["config"] and entry["config"][name] == default:
            del entry["config"][name]
    return entry
