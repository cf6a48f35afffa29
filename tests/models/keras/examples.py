"""Keras models that the tests name as --model.

Each is here twice: in Keras 3, and in `tf.keras` with `legacy_` before its name.
"""

import functools

import keras
import numpy as np
import tensorflow as tf

# The kind of task that each reads, and the shape of an example.
EXAMPLES = {
    "normalised": ("classification", (3, 3)),
    "penalised": ("classification", (6,)),
    "recurrent": ("text", (4,)),
    "attentive": ("text", (4,)),
    "noisy": ("classification", (6,)),
    "augmented": ("classification", (6, 6)),
    "sampling": ("classification", (6,)),
}


def _is_legacy(keras):
    return not hasattr(keras, "ops")


def normalised(task, keras=keras):
    """Sequential, with batch norm, frozen layers and probabilities."""
    L = keras.layers
    return keras.Sequential(
        [
            keras.Input((*task.input_shape, 1)),
            L.Conv2D(2, 2, kernel_regularizer=keras.regularizers.L2(0.05)),
            L.BatchNormalization(momentum=0.8),
            L.Flatten(),
            L.Dense(5, "tanh", trainable=False),
            L.BatchNormalization(momentum=0.7, epsilon=0.1),
            L.BatchNormalization(trainable=False),
            L.Dense(task.num_outputs, "softmax"),
        ]
    )


def penalised(task, keras=keras):
    """Subclassed, with every kind of penalty, a metric, a constant and a `tf.function`."""
    L, R = keras.layers, keras.regularizers

    class Penalised(keras.Model):
        def __init__(self):
            super().__init__()
            self.spread = tf.constant(np.random.normal(0, 0.3, (6, 30)), tf.float32)
            self.hidden = L.Dense(4, "tanh", activity_regularizer=R.L1(0.02), bias_regularizer="l2")
            self.head = L.Dense(task.num_outputs, kernel_regularizer=R.L2(0.1))
            self.tracker = None if _is_legacy(keras) else keras.metrics.Mean()

        @tf.function
        def classify(self, hidden):
            return tf.nn.softmax(self.head(hidden))

        def call(self, x):
            hidden = self.hidden(x @ self.spread)
            self.add_loss(0.3 * tf.reduce_mean(tf.square(hidden)))
            if self.tracker is None:
                self.add_metric(tf.reduce_mean(hidden), "hidden")
            else:
                self.tracker.update_state(hidden)
            return tf.identity(self.classify(hidden))

    return Penalised()


def recurrent(task, keras=keras):
    """Functional, with a mask."""
    L = keras.layers
    tokens = keras.Input(task.input_shape)
    x = L.Embedding(task.num_outputs, 3, mask_zero=True)(tokens)
    x = L.LSTM(4, return_sequences=True)(x)
    x = L.GRU(4, return_sequences=True)(x)
    model = keras.Model(tokens, L.Dense(task.num_outputs, "softmax")(x))
    if _is_legacy(keras):
        model.add_loss(0.1 * tf.reduce_mean(x))
    return model


def attentive(task, keras=keras):
    """A block of a transformer, whose activation has a gradient of its own."""
    L = keras.layers
    tokens = keras.Input(task.input_shape, dtype="int32")
    x = L.Embedding(task.num_outputs, 4, mask_zero=True)(tokens)
    attended = L.MultiHeadAttention(2, 3)(x, x, use_causal_mask=True)
    x = L.LayerNormalization()(L.Add()([x, attended]))
    x = L.Dense(5, "swish")(x)
    return keras.Model(tokens, L.Dense(task.num_outputs, "softmax")(x))


def noisy(task, keras=keras):
    """Every kind of dropout and noise, and logits."""
    L = keras.layers
    return keras.Sequential(
        [
            L.Reshape((3, 2, 1)),
            L.RandomFlip(),
            L.RandomContrast(0.2),
            L.Reshape((3, 2)),
            L.GaussianNoise(0.3),
            L.SpatialDropout1D(0.2),
            L.TimeDistributed(L.Dropout(0.2)),
            L.LSTM(5, dropout=0.3, recurrent_dropout=0.3),
            L.AlphaDropout(0.1),
            L.Dense(task.num_outputs, kernel_regularizer=keras.regularizers.L2(0.1)),
        ]
    )


def augmented(task, keras=keras):
    """The examples of a batch share a crop, which `tf.keras` draws in a branch."""
    L = keras.layers
    return keras.Sequential(
        [
            keras.Input((*task.input_shape, 1)),
            L.RandomCrop(4, 4),
            L.CenterCrop(4, 4),  # Keras 3 crops at random only in training.
            L.Conv2D(2, 2, activation="relu"),
            L.Flatten(),
            L.Dropout(0.3),
            L.Dense(task.num_outputs),
        ]
    )


def sampling(task, keras=keras):
    """Draws with no seed, in evaluation too, as a variational layer does."""
    normal = tf.random.normal if _is_legacy(keras) else keras.random.normal

    class Sample(keras.layers.Layer):
        def call(self, mean):
            return mean + 0.5 * normal((tf.shape(mean)[0], 5))

    layers = [keras.layers.Dense(5), Sample(), keras.layers.Dense(task.num_outputs)]
    return keras.Sequential(layers)


legacy_normalised = functools.partial(normalised, keras=tf.keras)
legacy_penalised = functools.partial(penalised, keras=tf.keras)
legacy_recurrent = functools.partial(recurrent, keras=tf.keras)
legacy_attentive = functools.partial(attentive, keras=tf.keras)
legacy_noisy = functools.partial(noisy, keras=tf.keras)
legacy_augmented = functools.partial(augmented, keras=tf.keras)
legacy_sampling = functools.partial(sampling, keras=tf.keras)
