"""How images are prepared for a pretrained model, as its makers did, and go through it."""

import math
from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from fedsim.base.errors import InputError
from fedsim.base.task import Task
from fedsim.hub import families
from fedsim.models.pretrained import linear
from fedsim.models.pretrained.backbone import Backbone
from fedsim.models.pretrained.linear import Adapter, Adapters, Linear


class ImageEncoder:
    """A ResNet's features are the mean of its last map, and a ViT's are its class token's."""

    def __init__(self, backbone: Backbone, task: Task, size: int | None):
        base = backbone.base
        self._network = backbone.network
        self._linears = linear.layers_of(backbone)
        self._task = task
        self._is_resnet = base.family is families.RESNET
        preparation = base.image_preparation
        if not self._is_resnet and size not in (None, preparation.size):
            raise InputError(
                f"--model_image_size: this ViT takes only {preparation.size}. Remove it."
            )
        self._preparation = preparation._replace(size=size or preparation.size)
        self.num_features: int = self._network.output.shape[-1]

    @property
    def notes(self) -> tuple[str, ...]:
        side = self._preparation.size
        note = f"Images are resized to {side} by {side}, and normalised as it was trained."
        if math.prod(self._task.input_shape[2:]) == 1:
            note += " Grey stands for all three colours."
        if self._task.input_dtype != "uint8":
            note += " The inputs are taken for pixels from 0 to 1."
        statistics = ("Batch norm keeps its pretrained statistics.",) if self._is_resnet else ()
        return (note, *statistics)

    def __call__(self, x: tf.Tensor, adapters: Adapters) -> tf.Tensor:
        """Returns the features. Call it within `Backbone.using`."""
        with linear.calls_replaced(self._linears, adapters, _call_of):
            return self._features(self._network, self._prepared(x, _resized))

    def in_keras(self, network: keras.Model, x: keras.KerasTensor) -> keras.KerasTensor:
        """Does the same with plain layers, and another copy of the network."""
        return self._features(network, self._prepared(x, _resized_by_a_layer))

    def _prepared(self, x: tf.Tensor, resized: Callable[..., tf.Tensor]) -> tf.Tensor:
        ops = keras.ops
        *_, mean, deviation = self._preparation
        rows, columns = self._preparation.matrices(self._task.input_shape[:2])
        x = ops.cast(x, "float32")
        if len(self._task.input_shape) == 2:
            x = ops.expand_dims(x, -1)
        are_bytes = self._task.input_dtype == "uint8"
        for equation, matrix in (("bhwc,wi->bhic", columns), ("bhwc,hi->biwc", rows)):
            x = resized(x, equation, matrix)
            if are_bytes:  # Pillow makes bytes of them again after each pass.
                x = ops.clip(ops.floor(x + 0.5), 0.0, 255.0)
        if are_bytes:
            x = x / 255.0
        if x.shape[-1] == 1:
            x = ops.concatenate([x, x, x], -1)
        return keras.layers.Rescaling((1 / deviation).tolist(), (-mean / deviation).tolist())(x)

    def _features(self, network: keras.Model, images: tf.Tensor) -> tf.Tensor:
        outputs = network(images, training=False)
        return keras.ops.mean(outputs, (1, 2)) if self._is_resnet else outputs[:, 0]


def _call_of(each: Linear, adapter: Adapter | None) -> Callable[..., tf.Tensor]:
    def call(x: tf.Tensor, training: bool = False) -> tf.Tensor:
        return each.of_rows(x, adapter) if each.role == "conv" else each.of_sequences(x, adapter)

    return call


def _resized(x: tf.Tensor, equation: str, matrix: np.ndarray) -> tf.Tensor:
    return tf.einsum(equation, x, tf.constant(matrix))


def _resized_by_a_layer(x: keras.KerasTensor, equation: str, matrix: np.ndarray) -> tf.Tensor:
    sizes = dict(zip("hwci", [*x.shape[1:], matrix.shape[1]], strict=True))
    layer = keras.layers.EinsumDense(equation, [sizes[axis] for axis in equation[-3:]])
    resized = layer(x)
    layer.set_weights([matrix])
    layer.trainable = False
    return resized
