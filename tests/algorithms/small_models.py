"""Models with named layers that are quick to trace, for six inputs and three classes."""

import numpy as np
import tensorflow as tf

from fedsim.base.model import Forward, Model, WeightNames


def drawn(*shapes):
    rng = np.random.default_rng(1)
    return [tf.constant(rng.normal(0.2, 0.5, shape), tf.float32) for shape in shapes]


class TwoLayers(Model):
    def initial_weights(self, seed):
        return drawn((6, 4), (4,), (4, 3), (3,))

    def weight_names(self):
        return WeightNames(["body/kernel", "body/bias", "head/kernel", "head/bias"], [])

    def with_features(self, layer):
        assert layer == "head"
        return self

    def forward(self, weights, non_trainable, x, place):
        hidden = tf.nn.relu(x @ weights[0] + weights[1])
        return Forward(hidden @ weights[2] + weights[3], [], None, features=hidden)


class Normalised(Model):
    """Batch norm without the variance, and then a dense layer."""

    statistics = (0,)
    mixes_examples = True

    def initial_weights(self, seed):
        return drawn((6,), (6, 3), (3,))

    def initial_non_trainable(self, seed):
        return [tf.zeros(6)]

    def weight_names(self):
        return WeightNames(["norm/gamma", "head/kernel", "head/bias"], ["norm/moving_mean"])

    def forward(self, weights, non_trainable, x, place):
        [moving] = non_trainable
        centre = moving if place is None else tf.reduce_mean(x, 0)
        outputs = ((x - centre) * weights[0]) @ weights[1] + weights[2]
        return Forward(outputs, [0.9 * moving + 0.1 * centre], None)
