"""Calls a Keras 3 model through its public, stateless interface."""

import keras
import tensorflow as tf

from fedsim.models.keras import fast_lstm
from fedsim.models.keras.network import Call, ModelInputs, Network
from fedsim.models.layers import Tensors


class Keras3Network(Network):
    """A model of Keras 3."""

    def sublayers(self, layer: keras.Layer) -> list[keras.Layer]:
        # Only a model lists its layers, so those of any other layer are sought in its attributes.
        listed = layer.layers if isinstance(layer, keras.Model) else []
        return _layers_in([listed, vars(layer)])

    def plain_weights(self) -> list[keras.Variable]:
        mixed = [layer for layer in self.layers() if layer.compute_dtype != layer.variable_dtype]
        cast = {id(weight) for layer in mixed for weight in layer.weights}
        return [
            weight
            for weight in self.trainable
            if id(weight) not in cast and not weight.overwrite_with_gradient
        ]

    def prepare(self) -> None:
        for layer in self.layers():
            if hasattr(layer, "use_cudnn"):
                layer.use_cudnn = False
        # Keras makes its global seed generator at the first draw, which must not be in a graph.
        keras.random.uniform([])

    def call(
        self, trainable: Tensors, non_trainable: Tensors, x: ModelInputs, training: bool
    ) -> Call:
        wrapper = _Wrapper(self.model)
        values = dict(zip(map(id, self.weights), [*trainable, *non_trainable], strict=True))
        # The variables that are not weights are seed generators' states. No draw will use them.
        seed_states = {
            id(variable): tf.zeros(variable.shape, variable.dtype)
            for variable in wrapper.variables
            if id(variable) not in values
        }
        values |= seed_states
        with fast_lstm.substituted(self.layers()):
            (outputs, after), _, losses = wrapper.stateless_call(
                [values[id(variable)] for variable in wrapper.trainable_variables],
                [values[id(variable)] for variable in wrapper.non_trainable_variables],
                x,
                training=training,
                return_losses=True,
            )
        return Call(
            outputs,
            losses,
            trainable=after[: len(trainable)],
            non_trainable=after[len(trainable) :],
            seed_states=list(seed_states.values()),
        )


class _Wrapper(keras.Layer):
    """Calls the model as `fit` does, and returns its outputs and its weights after the call.

    The model's own `stateless_call` would skip the check and conversion of its input and its
    activity regulariser, and would not show an assignment to a trainable weight.
    """

    def __init__(self, model: keras.Model):
        super().__init__()
        self.model = model
        self.built = True

    def call(self, x: ModelInputs, training: bool) -> tuple[object, Tensors]:
        outputs = self.model(x, training=training)
        weights = self.model.trainable_weights + self.model.non_trainable_weights
        return outputs, [weight.value for weight in weights]


def _layers_in(value: object) -> list[keras.Layer]:
    """Returns the layers within nested containers, without looking into those layers."""
    if isinstance(value, keras.Layer):
        return [value]
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple | set):
        return [layer for item in value for layer in _layers_in(item)]
    return []
