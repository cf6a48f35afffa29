import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from fedsim.base.errors import InputError
from fedsim.base.task import Task
from fedsim.data.atomizers.vocabulary import Vocabulary
from fedsim.models.keras.adapter import KerasModel
from fedsim.models.loading import build_model
from fedsim.sampler import opencl
from fedsim.sampler.decoding import Decoder
from tests.support import config_of

VOCABULARY = Vocabulary(tuple("abcde"), exact=False)
TASK = Task("text", (6,), "int32", VOCABULARY.size)


def network():
    L = tf.keras.layers
    return tf.keras.Sequential([L.Embedding(9, 4), L.GRU(5, return_sequences=True), L.Dense(9)])


def model_of(name):
    rng = np.random.default_rng(0)
    if name == "keras":
        model = KerasModel(network, TASK, config_of())
    else:
        model = build_model(config_of(model=name, rnn_size=5), TASK)
    return model, [np.float32(w + rng.normal(0, 0.7, w.shape)) for w in model.initial_weights(0)]


def chances(logits):
    return softmax(np.where(np.isin(range(9), [0, VOCABULARY.begin]), -np.inf, logits), -1)


@pytest.mark.parametrize("name", ["lstm", "gru", "rnn", "vae", "keras"])
def test_carried_states_give_the_tokens_that_reading_everything_again_does(name):
    (model, weights), rng = model_of(name), np.random.default_rng(1)
    decoder = Decoder(model, (weights, []), TASK, VOCABULARY, 1.0, None)
    draws = rng.random((4, 8), np.float32)
    latents = rng.standard_normal((4, 32), np.float32) if name == "vae" else None
    states = decoder.start(4, np.int32([VOCABULARY.begin, 2]), latents)
    first, states = decoder.draw(np.int32([3] * 4), states, draws[:, :3])
    second, _ = decoder.draw(first[:, -1], states, draws[:, 3:])

    def logits(x):
        if name == "vae":
            start = model._initial_outputs(weights, latents)
            return model._decoder.predict(weights[:9], x, None, initial_outputs=start)[:, -1]
        if name == "keras":
            x, length = x[:, -6:], min(x.shape[1], 6)
            x = np.pad(x, [(0, 0), (0, 6 - length)])
            return model.forward(weights, [], x, None).outputs[:, length - 1]
        return model.forward(weights, [], x, None).outputs[:, -1]

    text = np.int32([[VOCABULARY.begin, 2, 3]] * 4)
    for column in draws.T:
        chosen = (chances(logits(text)).cumsum(1) <= column[:, None]).sum(1, dtype=np.int32)
        text = np.column_stack([text, chosen])
    np.testing.assert_array_equal(np.hstack([first, second]), text[:, 3:])
    assert len(np.unique(text[:, 3:])) > 2


@pytest.mark.parametrize("temperature, top_k", [(1, None), (0.5, None), (2, 3), (0, None), (1, 99)])
def test_tokens_are_drawn_as_often_as_temperature_and_top_k_say(temperature, top_k):
    model, weights = model_of("rnn")
    decoder = Decoder(model, (weights, []), TASK, VOCABULARY, temperature, top_k)
    draws = np.float32((np.arange(2000)[:, None] + 0.5) / 2000)
    tokens, _ = decoder.draw(np.int32([1] * 2000), decoder.start(2000, np.int32([]), None), draws)
    logits = model.forward(weights, [], np.int32([[1]]), None).outputs[0, 0].numpy()
    expected = chances(logits / (temperature or 1e-6))
    expected[expected.argsort()[::-1][top_k or 9 :]] = 0
    shares = np.bincount(tokens[:, 0], minlength=9) / 2000
    np.testing.assert_allclose(shares, expected / expected.sum(), atol=1e-3)


@given(st.text("ab\N{SNOWMAN}é"), st.integers(0, 40))
def test_a_text_decodes_in_pieces_without_splitting_a_character(text, cut):
    vocabulary = Vocabulary(("a", "b"))
    tokens = vocabulary.encode(text).tolist()
    whole = vocabulary.whole(tokens[:cut])
    assert vocabulary.decode(tokens[:whole]) + vocabulary.decode(tokens[whole:]) == text


@pytest.mark.parametrize(
    "kernel",
    [
        "A() {}",
        "A() { if (a) { b; } }",
        'A() { printf("}\\"}"); \'}\'; }',
        "A() { // }\n /* } */ }",
    ],
)
def test_a_kernel_ends_where_its_braces_balance(kernel):
    assert opencl.end_of_kernel(f"{kernel} B() {{}}") == len(kernel)
    assert opencl.end_of_kernel(kernel[:-1]) is None


def test_a_signature_names_its_arguments():
    found = opencl.signature(["__global float*", "const  int", "__local uint * a", "size_t"])
    assert found == "__kernel void A(__global float *b, const int c, __local uint *a, size_t d) {"
    assert "(struct s a, const T b, T x)" in opencl.signature(["struct s", "const T", "T x"])
    with pytest.raises(InputError, match="is no type"):
        opencl.signature(["int) {"])
