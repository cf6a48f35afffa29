"""The new, linear layer from a pretrained model's features to the task's outputs."""

import math

import tensorflow as tf

from fedsim.base.model import Place, WeightNames
from fedsim.models import initializers, layers
from fedsim.models.features import NO_TAP, Tap, TappedModel
from fedsim.models.layers import KernelAndBias, Tensors

NAME = "head"


class Head(TappedModel):
    """It is a model of its own too, for a run whose features are computed once."""

    def __init__(self, num_features: int, num_outputs: int):
        self._shape = [num_features, num_outputs]

    def initial_weights(self, seed: int) -> Tensors:
        return [initializers.kernel(self._shape, seed, 0, uniform), tf.zeros(self._shape[1])]

    def weight_names(self) -> WeightNames:
        return WeightNames(layers.kernel_and_bias_names([NAME]), non_trainable=[])

    def predict(
        self, weights: Tensors, x: tf.Tensor, place: Place | None, tap: Tap = NO_TAP
    ) -> tf.Tensor:
        tap.show(NAME, x)
        return layers.dense(x, KernelAndBias(*weights))


def uniform(shape: initializers.Shape, seed: initializers.Seed) -> tf.Tensor:
    """Draws as PyTorch does for a linear layer, and PEFT for an adapter's first factor."""
    limit = 1 / math.sqrt(shape[0])
    return tf.random.stateless_uniform(shape, seed, -limit, limit)
