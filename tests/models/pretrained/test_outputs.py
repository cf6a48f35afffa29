"""What a pretrained model computes. scripts/check_pretrained compares real ones with PyTorch."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from safetensors.numpy import load_file, save_file
from scipy import special

from fedsim.base.errors import InputError
from fedsim.base.task import Task
from fedsim.data.tokens import Tokens
from fedsim.models.config import ModelConfig
from fedsim.models.loading import build_model
from tests import tiny_models
from tests.tiny_models import EPSILON, HEADS, SIZE

TEXTS = [[2, 4, 3], [2, 0, 7, 10, 9, 8, 3], [2, 5, 6, 3]]
X = Tokens.of([np.array(text, np.int32) for text in TEXTS]).as_rows(9, -1)
TASK = Task("classification", (9,), "int32", 3, vocabulary_size=len(tiny_models.WORDS))
PLACES = {"query": "attention.self.query", "value": "attention.self.value"}
PLACES |= {"key": "attention.self.key", "attention_output": "attention.output.dense"}
PLACES |= {"feedforward_intermediate_dense": "intermediate.dense"}
PLACES |= {"feedforward_output_dense": "output.dense"}


def model_of(folder, task=TASK, **options):
    """Returns the model, and weights at which its adapters change something."""
    model = build_model(ModelConfig(model=str(folder), **options), task)
    rng = np.random.default_rng(0)
    weights = [w + 0.3 * rng.standard_normal(w.shape, np.float32) for w in model.initial_weights(0)]
    return model, weights


def exported(model, weights, folder):
    model.to_keras(weights, []).save(folder / "model.keras")
    return keras.models.load_model(folder / "model.keras")


def bert_in_numpy(folder, trained, scale, tokens, first_position=0):
    """One text without padding, by Devlin et al. and Hu et al., from the file's own weights."""
    stored = load_file(folder / "model.safetensors")
    w = {name.removeprefix("roberta."): value.astype(float) for name, value in stored.items()}
    for name in (name for name in trained if name.endswith("lora_a")):
        block, *_, layer, _ = name.split("/")
        change = trained[name] @ trained[name.replace("lora_a", "lora_b")]
        w[f"encoder.layer.{block[-1]}.{PLACES[layer]}.weight"] += scale * change.T

    def dense(name, x):
        return x @ w[f"{name}.weight"].T + w[f"{name}.bias"]

    def norm(name, x):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + EPSILON)
        return x * w[f"{name}.LayerNorm.weight"] + w[f"{name}.LayerNorm.bias"]

    x = w["embeddings.word_embeddings.weight"][tokens]
    x = x + w["embeddings.position_embeddings.weight"][first_position:][: len(tokens)]
    x = norm("embeddings", x + w["embeddings.token_type_embeddings.weight"][0])
    for block in ("encoder.layer.0", "encoder.layer.1"):
        q, k, v = (
            np.array(np.split(dense(f"{block}.attention.self.{name}", x), HEADS, 1))
            for name in ("query", "key", "value")
        )
        heads = special.softmax(q @ k.transpose(0, 2, 1) / np.sqrt(SIZE / HEADS), -1) @ v
        attended = dense(f"{block}.attention.output.dense", np.hstack(list(heads)))
        x = norm(f"{block}.attention.output", x + attended)
        inner = dense(f"{block}.intermediate.dense", x)
        x = norm(f"{block}.output", x + dense(f"{block}.output.dense", inner * special.ndtr(inner)))
    return x.mean(0) @ trained["head/kernel"] + trained["head/bias"]


@pytest.mark.parametrize(("model_type", "first_position"), [("bert", 0), ("roberta", 2)])
def test_an_encoder_with_adapters_and_its_gradient_are_the_papers(
    tmp_path, model_type, first_position
):
    folder = tiny_models.bert(tmp_path, model_type, blocks=2)
    layers = "query,key,value,output,mlp"
    model, weights = model_of(folder, lora_rank=2, lora_alpha=3, lora_layers=layers)
    names = model.weight_names().trainable
    values = [np.asarray(weight, float) for weight in weights]

    def expected(values):
        trained = dict(zip(names, values, strict=True))
        return np.array([bert_in_numpy(folder, trained, 1.5, t, first_position) for t in TEXTS])

    with tf.GradientTape() as tape:
        tape.watch(weights)
        outputs = model.forward(weights, [], X, None).outputs
    np.testing.assert_allclose(outputs, expected(values), atol=1e-5)
    directions = [np.random.default_rng(1).normal(size=value.shape) for value in values]
    up, down = (
        expected([v + step * d for v, d in zip(values, directions, strict=True)]).sum()
        for step in (1e-6, -1e-6)
    )
    pairs = zip(tape.gradient(outputs, weights), directions, strict=True)
    assert sum(np.sum(g.numpy() * d) for g, d in pairs) == pytest.approx((up - down) / 2e-6, 1e-3)


def test_a_rank_gives_the_papers_count_and_adapters_start_without_effect(bert):
    def counted(**options):
        model = build_model(ModelConfig(model=str(bert), **options), TASK)
        weights = model.initial_weights(0)
        return sum(map(np.size, weights[:-2])), model.forward(weights, [], X, None).outputs

    count, plain = counted(freeze_base=True)
    assert count == 0
    for options, expected in (({}, 2 * 3 * 2 * SIZE), ({"lora_freeze_a": True}, 2 * 3 * SIZE)):
        count, outputs = counted(lora_rank=3, **options)
        assert count == expected
        np.testing.assert_array_equal(outputs, plain)
    stored = load_file(bert / "model.safetensors")
    assert counted()[0] == sum(stored[name].size for name in stored if "pooler" not in name)
    with pytest.raises(InputError, match=r'no "conv"\. Choose from: .*query'):
        counted(lora_rank=1, lora_layers="conv")


def test_with_ffa_the_mean_of_the_factors_is_the_mean_of_the_merged_models(bert):
    for options, is_exact in (({"lora_freeze_a": True}, True), ({}, False)):
        model, first = model_of(bert, lora_rank=2, **options)
        second = [-0.5 * weight for weight in first]
        mean = [(a + b) / 2 for a, b in zip(first, second, strict=True)]
        a, b, of_mean = (
            np.concatenate([np.ravel(w) for w in model.merged(each)[1]])
            for each in (first, second, mean)
        )
        assert np.allclose((a + b) / 2, of_mean, atol=1e-6) == is_exact


def test_a_language_model_reads_at_once_what_it_would_a_token_at_a_time(tmp_path):
    task = Task("text", (9,), "int32", tiny_models.END + 1)
    model, weights = model_of(tiny_models.gpt2(tmp_path), task, lora_rank=2)
    at_once = model.forward(weights, [], X, None).outputs.numpy()
    in_keras = exported(model, weights, tmp_path)(X).numpy()
    np.testing.assert_allclose(at_once[X >= 0], in_keras[X >= 0], atol=1e-4)

    merged, weights = model.merged(weights)
    states = merged.empty_states(1)
    for position, token in enumerate(TEXTS[1]):
        logits, states = merged.step(weights, tf.constant([token]), states)
        np.testing.assert_allclose(logits[0], at_once[1, position], atol=1e-4)
    full = [tf.zeros([1, 2, tiny_models.POSITIONS, HEADS, SIZE // HEADS])]
    logits, _ = merged.step(weights, tf.constant([0]), full)
    assert np.flatnonzero(np.isfinite(logits[0])).tolist() == [tiny_models.END]


def test_a_model_that_was_saved_without_a_head_or_a_pooler_is_the_same(tmp_path):
    for model_type in ("bert", "roberta"):
        whole, bare = (tiny_models.bert(tmp_path / name, model_type) for name in ("whole", "bare"))
        stored = load_file(bare / "model.safetensors").items()
        kept = {name.removeprefix("roberta."): w for name, w in stored if "pooler" not in name}
        save_file(kept, bare / "model.safetensors")
        models = [model_of(folder, freeze_base=True) for folder in (whole, bare)]
        np.testing.assert_array_equal(*(m.forward(w, [], X, None).outputs for m, w in models))


@pytest.mark.parametrize("name", ["vit", pytest.param("resnet", marks=pytest.mark.slow)])
def test_a_model_of_images_is_the_same_with_its_adapters_merged(tmp_path, name):
    task = Task("classification", (10, 12), "uint8", 3)
    x = np.random.default_rng(0).integers(256, size=(2, 10, 12), dtype=np.uint8)
    if name == "vit":
        options = {"lora_layers": "value,output,mlp"}
        model, weights = model_of(tiny_models.vit(tmp_path), task, lora_rank=2, **options)
    else:
        resnet = "hf://timm/resnet18.a1_in1k"
        model, weights = model_of(resnet, task, lora_rank=2, lora_alpha=0.01, model_image_size=32)
    outputs = model.forward(weights, [], x, None).outputs
    np.testing.assert_allclose(outputs, exported(model, weights, tmp_path)(x), rtol=1e-3, atol=1e-4)
    plain = model.forward([*model.initial_weights(0)[:-2], *weights[-2:]], [], x, None).outputs
    assert np.abs(outputs - plain).max() > 1e-2
