import numpy as np
import pytest
import tensorflow as tf

from fedsim.algorithms import gradients
from fedsim.base.errors import InputError
from fedsim.base.model import Model, Place
from fedsim.base.task import NO_LABEL, Task
from fedsim.metrics.metric_set import MetricSet
from fedsim.models import layers
from fedsim.models.loading import build_model
from tests.support import assert_close, config_of

L = tf.keras.layers
IMAGES, TEXT = Task("classification", (10, 10), "float32", 4), Task("text", (9,), "int32", 11)
TWINS = {
    "2nn": lambda: [L.Flatten(), L.Dense(200, "relu"), L.Dense(200, "relu"), L.Dense(4)],
    "cnn": lambda: [
        *(L.Reshape((10, 10, 1)), L.Conv2D(32, 3, activation="relu")),
        *(L.Conv2D(64, 3, activation="relu"), L.MaxPool2D(), L.Flatten()),
        *(L.Dense(128, "relu"), L.Dense(4)),
    ],
    "lstm": lambda: [
        L.Embedding(11, 8),
        *(L.LSTM(5, return_sequences=True) for _ in range(2)),
        L.Dense(11),
    ],
    "gru": lambda: [
        L.Embedding(11, 8),
        *(L.GRU(5, return_sequences=True) for _ in "12"),
        L.Dense(11),
    ],
    "rnn": lambda: [
        L.Embedding(11, 8),
        *(L.SimpleRNN(5, return_sequences=True) for _ in range(2)),
        L.Dense(11),
    ],
}


def place(key=7, step=0, row=0):
    return Place(tf.constant(key, tf.int64), tf.constant(step), tf.constant(row))


@pytest.mark.parametrize("name", TWINS)
def test_loss_and_gradient_are_those_of_the_same_model_in_keras(name):
    rng, options = np.random.default_rng(0), {"dropout": False} if name == "cnn" else {}
    if name in ("lstm", "gru", "rnn"):
        options["rnn_size"] = 5
        task, (x, y) = TEXT, rng.integers(11, size=(2, 3, 9), dtype=np.int32)
        y[0, 4:] = NO_LABEL
    else:
        task, x = IMAGES, rng.normal(size=(3, 10, 10)).astype(np.float32)
        y = rng.integers(4, size=3, dtype=np.int32)
    model = build_model(config_of(model=name, **options), task)
    weights = [w + rng.normal(0, 0.05, w.shape) for w in model.initial_weights(0)]
    batch = gradients.Batch(tf.constant(x), y, place(), 1.0, 1.0)
    metrics = MetricSet(task, variational=False)
    found, sums, _ = gradients.at_once(model, metrics)(weights, [], batch)

    twin = tf.keras.Sequential([tf.keras.Input(task.input_shape), *TWINS[name]()])
    # Keras's GRU has a second row of biases, which fedsim's holds at zero.
    doubled = [w.shape != v.shape for w, v in zip(weights, twin.weights, strict=True)]
    twin.set_weights(
        [np.stack([w, 0 * w]) if d else w for w, d in zip(weights, doubled, strict=True)]
    )
    with tf.GradientTape() as tape:
        real = y != NO_LABEL
        loss = tf.reduce_sum(tf.nn.sparse_softmax_cross_entropy_with_logits(y[real], twin(x)[real]))
    expected = map(tf.convert_to_tensor, tape.gradient(loss, twin.weights))
    assert_close(found, [g[0] if d else g for g, d in zip(expected, doubled, strict=True)], 1e-5)
    assert_close([model.to_keras(list(map(np.array, weights)), [])(x)], [twin(x)])
    right = (twin(x).numpy().argmax(-1) == y).sum()
    assert metrics.sums(sums.numpy(), task.score_name) == pytest.approx(
        {"loss": float(loss), "correct": right, "num_labels": real.sum(), "num_examples": 3}
    )


@pytest.mark.parametrize(
    "name, task, count",
    [
        ("2nn", Task("classification", (28, 28), "uint8", 10), 199_210),
        ("cnn", Task("classification", (28, 28), "uint8", 62), 1_206_590),
        ("lstm", Task("text", (80,), "int32", 90), 820_522),
    ],
)
def test_models_have_the_published_number_of_parameters(name, task, count):
    weights = build_model(config_of(model=name), task).initial_weights(0)
    assert sum(np.size(weight) for weight in weights) == count


def test_another_seed_changes_every_number_of_a_kernel():
    model = build_model(config_of(model="linear"), IMAGES)
    first, other = (model.initial_weights(seed)[0].numpy() for seed in (1, 2))
    assert (first != other).all()


@pytest.mark.parametrize(
    ("name", "task", "expected"),
    [
        ("linear", IMAGES, "dense_1"),
        ("cnn", IMAGES, "conv_1 conv_2 dense_1 dense_2"),
        ("gru", TEXT, "embedding gru_1 gru_2 dense_1"),
        (
            "vae",
            TEXT,
            "embedding decoder/lstm_1 decoder/lstm_2 decoder/dense_1 encoder/lstm_1 "
            "encoder/lstm_2 encoder/to_posterior decoder/from_latent",
        ),
    ],
)
def test_layers_keep_their_names(name, task, expected):
    names = build_model(config_of(model=name), task).weight_names().trainable
    assert list(dict.fromkeys(name.rpartition("/")[0] for name in names)) == expected.split()


def test_a_model_that_names_no_weights_has_them_numbered():
    class Unnamed(Model):
        def initial_weights(self, seed):
            return [tf.zeros(1), tf.zeros(2)]

    assert Unnamed().weight_names() == (["model/weight_1", "model/weight_2"], [])


def test_dropout_depends_on_an_examples_place_and_not_on_its_window():
    def mask(rows, layer=0, **where):
        return layers.dropout(tf.ones([rows, 1001]), 0.25, place(**where), layer).numpy()

    whole = mask(9)
    np.testing.assert_array_equal(whole, np.concatenate([mask(4), mask(5, row=4)]))
    assert (whole == 0).mean() == pytest.approx(0.25, abs=0.02)
    assert whole.mean() == pytest.approx(1, abs=0.03)
    for other in (mask(9, layer=1), mask(9, step=1), mask(9, key=8)):
        assert (other == whole).mean() == pytest.approx(0.25**2 + 0.75**2, abs=0.03)


def test_a_model_that_cannot_read_the_examples_is_refused_with_those_that_can():
    with pytest.raises(InputError, match=r"reads images.*Choose from: lstm"):
        build_model(config_of(model="cnn"), TEXT)
