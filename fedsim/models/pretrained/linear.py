"""A backbone's dense layers and convolutions, and the LoRA adapters of Hu et al. (2021).

An adapter adds `scale * x @ A @ B` to a layer's `x @ W`. It takes W as one matrix from all inputs
to all outputs, as PEFT does, so that attention's heads share its rank. Keras's own `enable_lora`
gives each head that rank, and computes `W + A @ B`, which is a copy of W for every client.
"""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from fedsim.base.errors import InputError
from fedsim.models.keras import layer_calls
from fedsim.models.pretrained.backbone import Backbone
from fedsim.models.pretrained_config import LORA_LAYERS


class Adapter(NamedTuple):
    """The two factors of a layer's change. `b` starts at zero."""

    a: tf.Tensor  # [inputs, rank]
    b: tf.Tensor  # [rank, outputs]
    scale: float

    def change(self) -> np.ndarray:
        """Returns what it adds to the layer's matrix."""
        return self.scale * (np.asarray(self.a) @ np.asarray(self.b))


Adapters = Mapping[str, Adapter]  # By the path of the layer.


class Linear(NamedTuple):
    """One layer with a kernel, and the value of --lora_layers that chooses it."""

    layer: keras.Layer
    role: str

    @property
    def matrix_shape(self) -> tuple[int, int]:
        """The numbers of its inputs and of its outputs."""
        shape = tuple(self.layer.kernel.shape)
        return math.prod(shape[: self._input_axes]), math.prod(shape[self._input_axes :])

    def of_rows(self, x: tf.Tensor, adapter: Adapter | None) -> tf.Tensor:
        """Does what the layer does. `x` is images, or else has a row of inputs for each token."""
        layer = self.layer
        y = self._product(x, tf.convert_to_tensor(layer.kernel))
        if layer.bias is not None:
            y = tf.nn.bias_add(y, tf.reshape(layer.bias, [-1]))
        if adapter:
            narrow = self._product(x, adapter.a)
            y += tf.matmul(narrow, adapter.scale * adapter.b)
        return layer.activation(y)

    def of_sequences(self, x: tf.Tensor, adapter: Adapter | None) -> tf.Tensor:
        """The same for an input of [examples, tokens, ...], as the layer itself takes it."""
        y = self.of_rows(tf.reshape(x, [-1, self.matrix_shape[0]]), adapter)
        return tf.reshape(y, [tf.shape(x)[0], tf.shape(x)[1], *self.output_shape])

    @property
    def output_shape(self) -> tuple[int, ...]:
        """That of one token's outputs, which for attention have an axis of heads."""
        return tuple(self.layer.kernel.shape[self._input_axes :])

    @property
    def _input_axes(self) -> int:
        return {"conv": 3, "output": 2}.get(self.role, 1)

    def _product(self, x: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        layer = self.layer
        if self.role != "conv":
            return tf.matmul(x, tf.reshape(weights, [self.matrix_shape[0], -1]))
        kernel = tf.reshape(weights, [*layer.kernel.shape[:3], -1])
        side = kernel.shape[0]
        if layer.padding == "same" and x.shape[1] < side:
            # oneDNN has only very slow code for the gradient of a filter larger than its image.
            border = [side // 2, side // 2]
            return tf.nn.conv2d(tf.pad(x, [[0, 0], border, border, [0, 0]]), kernel, 1, "VALID")
        return layer.convolution_op(x, kernel)


def layers_of(backbone: Backbone) -> dict[str, Linear]:
    """Returns the layers that can have an adapter, by their paths."""
    return {
        path: Linear(layer, role)
        for path, layer in backbone.layers.items()
        for role, endings in LORA_LAYERS.items()
        if path.endswith(endings) and f"{path}/kernel" in backbone.variables
    }


@contextlib.contextmanager
def calls_replaced(
    layers: Mapping[str, Linear],
    adapters: Adapters,
    call_of: Callable[[Linear, Adapter | None], Callable[..., tf.Tensor]],
) -> Iterator[None]:
    """Within this, each layer calls the function that `call_of` makes for it and its adapter."""
    with contextlib.ExitStack() as stack:
        for path, each in layers.items():
            stack.enter_context(layer_calls.replaced(each.layer, call_of(each, adapters.get(path))))
        yield


def chosen(layers: dict[str, Linear], roles: Sequence[str]) -> list[str]:
    """Returns the paths of the layers that --lora_layers names, a block after the one before."""
    offered = list(dict.fromkeys(linear.role for linear in layers.values()))
    for role in roles:
        if role not in offered:
            raise InputError(
                f'--lora_layers: this --model has no "{role}". Choose from: {", ".join(offered)}.'
            )
    roles = roles or (["conv"] if "conv" in offered else ["query", "value"])
    return [path for path, linear in layers.items() if linear.role in roles]
