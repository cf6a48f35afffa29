"""How a model in plain TensorFlow gives the input of one of its layers beside its outputs."""

import copy
from typing import Self

import tensorflow as tf

from fedsim.base.model import Forward, Model, Place, no_features_error
from fedsim.models.layers import Tensors


class Tap:
    """Is shown each layer's input during one pass, and keeps that of `layer`, if there is one."""

    def __init__(self, layer: str | None = None):
        self.layer = layer
        self.features: tf.Tensor | None = None

    def show(self, layer: str, inputs: tf.Tensor) -> None:
        """Offers a layer's input, which has the examples on its first axis."""
        if layer == self.layer:
            self.features = inputs

    def show_by_time(self, layer: str, inputs: tf.Tensor, length: int) -> None:
        """Offers an input of [time * examples, units], to be kept as [examples, time, units]."""
        if layer == self.layer:
            by_time = tf.reshape(inputs, [length, -1, inputs.shape[-1]])
            self.features = tf.transpose(by_time, [1, 0, 2])


NO_TAP = Tap()  # It names no layer, and so never changes.


class TappedModel(Model):
    """A model whose `predict` shows a `Tap` the input of each layer that has weights."""

    _feature_layer: str | None = None

    def predict(
        self, weights: Tensors, x: tf.Tensor, place: Place | None, tap: Tap = NO_TAP
    ) -> tf.Tensor:
        raise NotImplementedError

    def forward(
        self, weights: Tensors, non_trainable: Tensors, x: tf.Tensor, place: Place | None
    ) -> Forward:
        tap = Tap(self._feature_layer)
        outputs = self.predict(weights, x, place, tap)
        return Forward(outputs, statistics=[], penalty=None, features=tap.features)

    def with_features(self, layer: str) -> Self:
        if layer not in self._feature_layers():
            raise no_features_error(layer, self._feature_layers())
        model = copy.copy(self)
        model._feature_layer = layer
        return model

    def _feature_layers(self) -> list[str]:
        """The layers that `predict` shows. An embedding's input is tokens, and not features."""
        layers = (name.rpartition("/")[0] for name in self.weight_names().trainable)
        return [layer for layer in dict.fromkeys(layers) if layer != "embedding"]
