"""Keras models drawn at random from the common layers. A seed decides the model and its task."""

import random
from typing import NamedTuple

from fedsim.base.task import Task

SHAPES = [(5,), (6, 1), (6, 3), (8, 8, 1), (7, 6, 4)]
ACTIVATIONS = [None, "relu", "tanh", "sigmoid", "gelu", "elu", "swish", "softplus"]


class Drawn(NamedTuple):
    task: Task
    model: object
    loss: object  # The one that the author of such a model would compile it with.
    layers: list[str]


def draw(seed, keras):
    rng = random.Random(seed)
    shape = rng.choice(SHAPES)
    inputs = x = keras.Input(shape)
    for _ in range(rng.randint(1, 4)):
        x = _block(rng, keras, x)
    if len(x.shape) > 2:
        x = rng.choice(_reductions(keras.layers, len(x.shape)))(x)
    kind, width, outputs, loss = rng.choice(_HEADS)(keras, x)
    model = keras.Model(inputs, outputs)
    layers = [type(layer).__name__ for layer in model.layers]
    return Drawn(Task(kind, shape, "float32", width), model, loss, layers)


def _block(rng, keras, x):
    L = keras.layers
    activation = rng.choice(ACTIVATIONS)
    width = rng.choice([1, 2, 4])
    penalty = rng.choice([None, None, keras.regularizers.L2(0.01)])
    options = {"activation": activation, "use_bias": rng.random() < 0.8}
    channels = x.shape[-1]
    blocks = [
        lambda: L.Dense(width, kernel_regularizer=penalty, **options)(x),
        lambda: L.Dense(width, trainable=False, **options)(x),
        lambda: L.Add()([x, L.Dense(channels, **options)(x)]),
        lambda: L.Multiply()([x, L.Dense(channels, "sigmoid")(x)]),
        lambda: L.Concatenate()([x, L.Dense(width, **options)(x)]),
        lambda: L.BatchNormalization(momentum=0.8, epsilon=0.1)(x),
        lambda: L.LayerNormalization(epsilon=0.1)(x),
        lambda: L.PReLU()(x),
        lambda: L.LeakyReLU()(x),
    ]
    if len(x.shape) == 2:
        return rng.choice(blocks)()

    is_large = min(x.shape[1:-1]) >= 4
    padding = rng.choice(["valid", "same"]) if is_large else "same"
    size = rng.choice([1, 2, 3])
    spacing = rng.choice([{}, {}, {"strides": 2}, {"dilation_rate": 1 + (padding == "same")}])
    if size == 1 and "strides" in spacing:  # It crashes plain Keras: see models/keras/strided.py.
        size = 2
    window = {"padding": padding, **spacing, **options}
    groups = 2 if channels % 2 == 0 else 1
    if len(x.shape) == 3:
        recurrent = rng.choice([L.LSTM, L.GRU, L.SimpleRNN])
        spatial = [
            lambda: L.Conv1D(width, size, **window)(x),
            lambda: L.MaxPooling1D(2, padding=padding)(x),
            lambda: L.AveragePooling1D(2, padding=padding)(x),
            lambda: recurrent(width, return_sequences=True)(x),
            lambda: L.Bidirectional(recurrent(width))(x),
            lambda: L.MultiHeadAttention(2, 2)(x, x),
            lambda: L.TimeDistributed(L.Dense(width, **options))(x),
            lambda: L.Permute((2, 1))(x),
        ]
    else:
        spatial = [
            lambda: L.Conv2D(width, size, kernel_regularizer=penalty, **window)(x),
            lambda: L.MaxPooling2D(2, padding="same")(L.Conv2D(width, size, **window)(x)),
            lambda: L.MaxPooling2D(2, padding=padding)(L.Conv2D(4, 1, groups=groups, **options)(x)),
            lambda: L.DepthwiseConv2D(size, padding=padding, **options)(x),
            lambda: L.SeparableConv2D(width, size, padding=padding, **options)(x),
            lambda: L.Conv2DTranspose(width, size, padding=padding, **options)(x),
            lambda: L.AveragePooling2D(2, padding=padding)(x),
            lambda: L.GroupNormalization(groups, epsilon=0.1)(x),
            lambda: L.ZeroPadding2D(1)(x),
            lambda: L.UpSampling2D()(x),
        ]
    return rng.choice(blocks + 2 * spatial)()


def _reductions(L, rank):
    if rank == 3:
        return [L.Flatten(), L.GlobalAveragePooling1D(), L.GlobalMaxPooling1D()]
    return [L.Flatten(), L.GlobalAveragePooling2D(), L.GlobalMaxPooling2D()]


def _logits(keras, x):
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    return "classification", 3, keras.layers.Dense(3)(x), loss


def _log_probabilities(keras, x):
    kind, width, logits, loss = _logits(keras, x)
    return kind, width, keras.layers.Activation("log_softmax")(logits), loss


def _softmax(keras, x):
    outputs = keras.layers.Dense(3, "softmax")(x)
    return "classification", 3, outputs, "sparse_categorical_crossentropy"


def _ensemble(keras, x):
    outputs = keras.layers.Average()([keras.layers.Dense(3, "softmax")(x) for _ in range(2)])
    return "classification", 3, outputs, "sparse_categorical_crossentropy"


def _one_logit(keras, x):
    loss = keras.losses.BinaryCrossentropy(from_logits=True)
    return "classification", 2, keras.layers.Dense(1)(x), loss


def _one_sigmoid(keras, x):
    outputs = keras.layers.Flatten()(keras.layers.Dense(1, "sigmoid")(x))
    return "classification", 2, outputs, "binary_crossentropy"


def _product_of_sigmoids(keras, x):
    outputs = keras.layers.Multiply()([keras.layers.Dense(1, "sigmoid")(x) for _ in range(2)])
    return "classification", 2, outputs, "binary_crossentropy"


def _values(keras, x):
    return "regression", 2, keras.layers.Dense(2)(x), "mean_squared_error"


_HEADS = [
    _logits,
    _log_probabilities,
    _softmax,
    _ensemble,
    _one_logit,
    _one_sigmoid,
    _product_of_sigmoids,
    _values,
]
