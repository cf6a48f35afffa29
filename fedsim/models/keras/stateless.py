"""Calls a Keras 3 model through its public, stateless interface."""

from typing import Any

import keras
import tensorflow as tf

from fedsim.models.keras.network import Call, Network, Tensors


class StatelessNetwork(Network):
    def layers(self) -> list[keras.Layer]:
        # Only a model lists its layers, and a layer may hold others.
        found: dict[int, keras.Layer] = {}
        pending: list[Any] = [self.model]
        while pending:
            item = pending.pop()
            if isinstance(item, keras.Layer) and id(item) not in found:
                found[id(item)] = item
                pending += vars(item).values()
            elif isinstance(item, dict):
                pending += item.values()
            elif isinstance(item, list | tuple | set):
                pending += item
        return list(found.values())

    def name_of(self, weight: keras.Variable) -> str:
        return weight.path

    def plain_weights(self) -> list[keras.Variable]:
        mixed = [layer for layer in self.layers() if layer.compute_dtype != layer.variable_dtype]
        cast = {id(weight) for layer in mixed for weight in layer.weights}
        return [w for w in self.weights[0] if id(w) not in cast and not w.overwrite_with_gradient]

    def prepare(self) -> None:
        for layer in self.layers():
            if hasattr(layer, "use_cudnn"):
                layer.use_cudnn = False
        # Keras makes its global seed generator at the first draw, which must not be in a graph.
        keras.random.uniform([])

    def call(
        self, trainable: Tensors, non_trainable: Tensors, x: tf.Tensor, training: bool
    ) -> Call:
        weights = [*self.weights[0], *self.weights[1]]
        values = dict(zip(map(id, weights), [*trainable, *non_trainable], strict=True))
        holder = _Holder(self.model)
        # The variables that are not weights are seed generators' states. No draw will use them.
        seeds = {id(v): tf.zeros(v.shape, v.dtype) for v in holder.variables if id(v) not in values}
        values |= seeds
        (outputs, after), _, losses = holder.stateless_call(
            [values[id(variable)] for variable in holder.trainable_variables],
            [values[id(variable)] for variable in holder.non_trainable_variables],
            x,
            training=training,
            return_losses=True,
        )
        count = len(trainable)
        return Call(outputs, losses, after[:count], after[count:], list(seeds.values()))


class _Holder(keras.Layer):
    """Calls the model as `fit` does, and returns its outputs and its weights after the call.

    The model's own `stateless_call` would skip the check and conversion of its input and its
    activity regulariser, and would not show an assignment to a trainable weight.
    """

    def __init__(self, model: keras.Model):
        super().__init__()
        self.model = model
        self.built = True

    def call(self, x: tf.Tensor, training: bool) -> tuple[Any, Tensors]:
        outputs = self.model(x, training=training)
        weights = self.model.trainable_weights + self.model.non_trainable_weights
        return outputs, [weight.value for weight in weights]
