import math

import numpy as np
import pytest
import tensorflow as tf

from fedsim.algorithms import gradients
from fedsim.base.model import Place
from fedsim.base.task import NO_LABEL, Task
from fedsim.data.config import CorpusConfig
from fedsim.data.loading import load_corpus
from fedsim.metrics.metric_set import MetricSet
from fedsim.models.loading import build_model
from fedsim.training.trainer import Trainer
from tests.support import assert_close, config_of, sentences, write_texts

L = tf.keras.layers
TEXT = Task("text", (7,), "int32", 11)


@pytest.fixture
def vae():
    rng = np.random.default_rng(0)
    model = build_model(config_of(model="vae", rnn_size=5, latent_size=3), TEXT)
    x, y = rng.integers(1, 11, size=(2, 6, 7), dtype=np.int32)
    place = Place(tf.constant(7, tf.int64), 0, 0)
    x[0, 4:], y[0, 4:] = 0, NO_LABEL
    weights = [w + rng.normal(0, 0.2, w.shape) for w in model.initial_weights(0)]
    return model, weights, gradients.Batch(tf.constant(x), tf.constant(y), place, 1.0, 1.0, 0.3)


def keras_lstm(weights, inputs, **call):
    layer = L.LSTM(5, return_sequences=True)
    layer.build(inputs.shape)
    layer.cell.kernel, layer.cell.recurrent_kernel, layer.cell.bias = weights
    return L.RNN(layer.cell, return_sequences=True)(inputs, **call)


def test_a_vaes_loss_and_gradient_are_the_bound_written_with_keras_layers(vae):
    model, weights, batch = vae
    found, packed, _ = gradients.at_once(model, MetricSet(TEXT, variational=True))(
        weights, [], batch
    )
    x, y, real = batch.x, batch.y, batch.y != NO_LABEL
    with tf.GradientTape() as tape:
        tape.watch(weights)
        read = written = tf.gather(weights[0], x)
        for layer in (weights[9:12], weights[12:15]):
            read = keras_lstm(layer, read)
        last = tf.stack([read[row, end] for row, end in enumerate([3, 6, 6, 6, 6, 6])])
        mean, log_variance = tf.split(last @ weights[15] + weights[16], 2, 1)
        deviation = tf.exp(log_variance / 2)
        starts = tf.tanh(
            (mean + deviation * model._noise(x, batch.place)) @ weights[17] + weights[18]
        )
        for layer, h in zip((weights[1:4], weights[4:7]), tf.split(starts, 2, 1), strict=True):
            written = keras_lstm(layer, written, initial_state=[h, 0 * h])
        logits = (written @ weights[7] + weights[8])[real]
        loss = tf.reduce_sum(tf.nn.sparse_softmax_cross_entropy_with_logits(y[real], logits))
        kl = tf.reduce_sum((deviation**2 + mean**2) / 2 - 0.5 - tf.math.log(deviation))
        objective = loss + 0.3 * kl
    sums = MetricSet(TEXT, variational=True).sums(packed.numpy())
    assert [sums["loss"], sums["kl"]] == pytest.approx([float(loss), float(kl)], 1e-5)
    assert_close(found, map(tf.convert_to_tensor, tape.gradient(objective, weights)), 2e-5)


def test_a_vaes_draws_are_normal_and_do_not_depend_on_windows(vae):
    model, weights, batch = vae
    whole = gradients.at_once(model, MetricSet(TEXT, variational=True))
    parts = gradients.in_windows(whole, MetricSet(TEXT, variational=True), tf.constant(4))(
        weights, [], batch
    )
    assert_close(parts.gradients, whole(weights, [], batch).gradients, 1e-5)
    scored = [model.forward(weights, [], x, None).outputs for x in (batch.x, batch.x[2:])]
    assert_close([scored[0][2:]], [scored[1]])
    rows = tf.constant(np.random.default_rng(0).integers(11, size=(4000, 7), dtype=np.int32))
    for draws in (model._noise(rows, batch.place).numpy(), model._noise(rows, None).numpy()):
        assert (draws.mean(), draws.std()) == pytest.approx((0, 1), abs=0.06)


def test_a_vae_reports_both_terms_and_warms_up(train, tmp_path):
    data = write_texts(tmp_path / "texts", sentences())
    options = {"model": "vae", "rnn_size": 8, "num_layers": 1, "sequence_length": 16}
    rows = train(data=data, kl_warmup_rounds=2, **options).results
    assert rows["train/kl_weight"].tolist()[1:] == [0.5, 1, 1]
    for split in ("train", "eval"):
        terms = rows[1:][[f"{split}/reconstruction", f"{split}/kl"]]
        assert (terms > 0).all(axis=None)
        np.testing.assert_allclose(terms.sum(axis=1), rows[f"{split}/loss"][1:])


@pytest.mark.parametrize("atomizer", ["char", "greedy"])
def test_bits_per_character_count_characters_whatever_the_tokens(atomizer, tmp_path):
    training = {"a": ["while True:\n    continue\n" * (n + 1) for n in range(4)]}
    held_out = "while True:\n    continue  # \N{SNOWMAN}\n"  # With characters that are spelt out.
    options = {"language": "python", "preprocess": False, "atomizer": atomizer}
    options["data"] = write_texts(tmp_path / "train", training, ".py")
    options["test_data"] = write_texts(tmp_path / "test", {"a": [held_out]}, ".py")
    corpus = load_corpus(CorpusConfig(**options))
    trainer = Trainer(config_of(model="gru", rnn_size=4, num_layers=1), corpus)
    state = trainer.process.initialize()
    zeros = tf.nest.map_structure(tf.zeros_like, state.global_model_weights)
    row = trainer.evaluate(state._replace(global_model_weights=zeros)).row
    tokens = len(corpus.vocabulary.encode(held_out)) + 1
    expected = tokens * math.log2(corpus.vocabulary.size) / (len(held_out) + 1)
    assert row["eval/bits_per_character"] == pytest.approx(expected, 1e-5)
