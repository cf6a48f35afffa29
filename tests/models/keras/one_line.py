"""Models written in one line, in either version of Keras."""

import numpy as np
import pytest
import tensorflow as tf

from fedsim.base.model import Place
from fedsim.base.task import Task

PIXELS = Task("classification", (4, 6), "uint8", 3)
X = np.random.default_rng(0).integers(256, size=(8, 4, 6), dtype=np.uint8)
IMPORTS = {
    "keras": "import keras, tensorflow as tf",
    "tf.keras": "import tensorflow as tf; keras = tf.keras",
}
FILE = """{}
L, Input = keras.layers, keras.Input
def S(*layers): return keras.Sequential(list(layers))
def head(*layers): return S(*layers, L.Flatten(), L.Dense(3))
class Calls(L.Layer):
    def __init__(self, f): super().__init__(); self.f = f
    def call(self, x, training=False): return self.f(self, x) if training else x
class Branches(L.Layer):
    def call(self, x):
        return x if tf.reduce_sum(x) > 40 else -x
def build():
    return {}
"""


only_keras_3 = pytest.mark.parametrize("model_of", ["keras"], indirect=True)
only_keras_2 = pytest.mark.parametrize("model_of", ["tf.keras"], indirect=True)


def outputs(model, place=None, x=X):
    place = place and Place(tf.constant(place[0], tf.int64), *map(tf.constant, place[1:]))
    weights = model.initial_weights(0), model.initial_non_trainable(0)
    return model.forward(*weights, x, place).outputs.numpy()
