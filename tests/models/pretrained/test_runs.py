"""Whole runs on a pretrained model, and what is done with them afterwards."""

import json
import shutil
import zipfile

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from scipy import special

import fedsim
from fedsim.base import frozen
from fedsim.data.loading import load_corpus
from fedsim.data.subwords import SubwordEncoder
from fedsim.hub import base_model
from fedsim.models.loading import build_model
from fedsim.runtime.compiler.lowering import lower
from fedsim.training import frozen_features, initial_model
from fedsim.training.outputs.registry import Registry
from fedsim.training.trainer import Trainer
from tests import tiny_models
from tests.runtime.lanes.comparing import assert_agree, on_lanes, three_rounds
from tests.support import assert_same_results, config_of, results_of, sentences, write_texts
from tests.tiny_models import SIZE

LORA = {"lora_rank": 2, "client_optimizer": "adam", "client_learning_rate": 0.02}
NUM_VALUES = 2 * 2 * 2 * SIZE + 2 * SIZE + 2  # Two adapters, and a head.


def test_a_run_stores_and_sends_only_adapters_and_its_model_predicts_and_exports(
    train, cli, tmp_path, reviews
):
    folder = tiny_models.bert(tmp_path / "base")
    result = train(model=folder, **LORA, **reviews)
    assert set(result.results["bytes/up"][1:]) == {3 * 4 * NUM_VALUES}
    assert set(result.results["bytes/down"][1:]) == {3 * 4 * NUM_VALUES}
    assert sum(weight.size for weight in result.weights.values()) == NUM_VALUES
    base = base_model.find(str(folder))
    [generation] = (tmp_path / "models/e").glob("*.zip")
    checkpoint = max((tmp_path / "checkpoints/e").glob("*.zip"))
    for path, header in ((generation, "generation.json"), (checkpoint, "checkpoint.json")):
        with zipfile.ZipFile(path) as archive:
            assert base.digest in archive.read(header).decode()
            arrays = [np.load(archive.open(n)) for n in archive.namelist() if n.endswith(".npy")]
        assert NUM_VALUES <= sum(array.size for array in arrays) < NUM_VALUES + 20

    cli("predict", "e:latest", f"--data={reviews['data']}", f"--output={tmp_path / 'out.csv'}")
    predicted = pd.read_csv(tmp_path / "out.csv")["probability/furry"]
    length = json.loads(zipfile.ZipFile(generation).read("generation.json"))["task"]["input_shape"]
    x = SubwordEncoder(base.tokenizer, *length)(tiny_models.reviews()["review"])
    assert "padded with -1" in cli("models", "export", "e:latest", f"--output={tmp_path}/m.keras")
    cli("models", "export", "e:latest", f"--output={tmp_path}/saved")
    assert "--raw" in cli("models", "export", "e:1", "--raw", f"--output={tmp_path}/r", status=2)
    in_keras = keras.models.load_model(tmp_path / "m.keras")
    assert not any("lora" in weight.path for weight in in_keras.weights)
    for exported in (in_keras, tf.saved_model.load(tmp_path / "saved")):
        np.testing.assert_allclose(special.softmax(exported(x), 1)[:, 1], predicted, atol=1e-5)

    with pytest.raises(fedsim.InputError, match="depend on --lora_alpha"):
        train(model=folder, experiment_name="f", init_from="e:1", lora_alpha=9, **LORA, **reviews)
    tiny_models.bert(folder, seed=1)
    with pytest.raises(fedsim.InputError, match="files of --model are not those"):
        train(model=folder, resume=True, **LORA, **reviews)
    with pytest.raises(fedsim.InputError, match="have changed since it trained e:1"):
        fedsim.load_model("e:1", tmp_path)
    with pytest.raises(fedsim.InputError, match="another base model"):
        train(model=folder, experiment_name="f", init_from="e:1", **LORA, **reviews)


@pytest.mark.parametrize(
    "options",
    [
        {"lora_freeze_a": True, "update_clip": 0.1, "noise_multiplier": 0.5, **LORA},
        *(
            pytest.param(options, marks=pytest.mark.slow)
            for options in (
                {"server_optimizer": "adam", "top_k_fraction": 0.5, "error_feedback": True, **LORA},
                {"algorithm": "fedper", "private_layers": "transformer_layer_0", **LORA},
                {"algorithm": "ditto", **LORA},
                {"algorithm": "moon", **LORA},
                {"algorithm": "fedbuff", "client_profiles": "lognormal", "buffer_size": 2, **LORA},
                {"algorithm": "scaffold"},
            )
        ),
    ],
)
def test_it_resumes_exactly_from_a_base_that_has_moved(
    train, tmp_path, monkeypatch, bert, reviews, options
):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(bert, "base")
    train(model=bert, experiment_name="whole", **options, **reviews)
    train(model="base", total_rounds=2, **options, **reviews)
    moved = shutil.move("base", "moved")
    train(model=moved, resume=True, workers=1, **options, **reviews)
    assert_same_results(results_of(tmp_path), results_of(tmp_path, "whole"))
    assert results_of(tmp_path)["eval/loss"].nunique() == 4


@pytest.mark.usefixtures("quick_compiling")
@pytest.mark.parametrize(
    "kind", ["bert", *(pytest.param(k, marks=pytest.mark.slow) for k in ("all", "gpt2", "vit"))]
)
def test_windows_and_lanes_change_nothing_and_no_graph_holds_a_frozen_weight(
    tmp_path, bert, reviews, kind
):
    options = {"model": bert, "lora_rank": None if kind == "all" else 2, **reviews}
    if kind == "gpt2":
        options |= {
            "model": tiny_models.gpt2(tmp_path),
            "label_column": None,
            "sequence_length": 20,
        }
    elif kind == "vit":
        x = np.random.default_rng(0).integers(256, size=(40, 9, 9), dtype=np.uint8)
        options = {"model": tiny_models.vit(tmp_path), "lora_rank": 2, "num_clients": 3}
        options |= {"data": (x, np.arange(40) % 2), "client_batch_size": 4}
    config = config_of(**options)
    trainer = Trainer(config, load_corpus(config))
    expected = three_rounds(trainer)
    with on_lanes():
        assert_agree(three_rounds(trainer), expected)
    while trainer.windows["train"].limit(np.arange(1), np.array([4]))[0] > 1:
        trainer.windows["train"].shrink(0, 2)
    in_windows = three_rounds(trainer)
    assert in_windows[1][0]["window/min_size"] == 1
    assert_agree(in_windows, expected)

    plan = lower(trainer.process.next)
    assert bool(plan.frozen) == (kind != "all")
    serialized = trainer.process.next.to_building_block().proto.SerializeToString()
    assert not any(frozen.named(name).value.numpy().tobytes() in serialized for name in plan.frozen)


def test_the_head_alone_trains_on_features_that_are_computed_once(
    train, tmp_path, bert, reviews, monkeypatch, cache
):
    rows = []
    of_batch = frozen_features._Extractor._of_batch
    monkeypatch.setattr(
        frozen_features._Extractor, "_of_batch", lambda own, x: rows.extend(x) or of_batch(own, x)
    )
    options = {"model": bert, "freeze_base": True, **reviews}
    result = train(**options)
    train(experiment_name="again", client_learning_rate=0.5, **options)
    assert len(rows) == 36 and list(result.weights) == ["head/kernel", "head/bias"]

    config = config_of(model=bert, root_output_dir=tmp_path, experiment_name="f", **LORA, **reviews)
    corpus = load_corpus(config)
    with_adapters = build_model(config, corpus.task)
    start, _ = initial_model.weights(Registry(tmp_path).find("e:1"), with_adapters, corpus)
    np.testing.assert_equal(
        start, [*map(np.array, with_adapters.initial_weights(0)[:-2]), *result.weights.values()]
    )

    monkeypatch.setattr(frozen_features, "in_place_of_examples", lambda _, *given: given)
    train(experiment_name="plain", **options)
    pd.testing.assert_frame_equal(results_of(tmp_path), results_of(tmp_path, "plain"), atol=1e-5)


def test_a_language_model_learns_and_writes(train, tmp_path):
    data = write_texts(tmp_path / "texts", sentences(each=6))
    model = tiny_models.gpt2(tmp_path / "gpt2")
    results = train(model=model, data=data, sequence_length=16, **LORA).results
    assert results["eval/loss"].is_monotonic_decreasing

    def samples(**options):
        config = fedsim.SamplerConfig(root_output_dir=tmp_path, start_text="ré", **options)
        return fedsim.sample(config, quiet=True)["text"].tolist()

    texts = samples(min_samples=20)
    assert len(set(texts)) == 20 and all(text.startswith("ré") for text in texts)
    assert max(map(len, texts)) <= 2 + tiny_models.POSITIONS
    with pytest.raises(fedsim.InputError, match="can read only 24"):
        fedsim.sample(fedsim.SamplerConfig(root_output_dir=tmp_path, start_text="x" * 30))


def test_the_smallest_real_model_has_pefts_count_and_learns_in_a_few_steps(train):
    good = ["I loved it.", "Wonderful, and well worth the money.", "A great film.", "Superb!"]
    bad = ["I hated it.", "Awful, and a waste of money.", "A terrible film.", "Dreadful!"]
    data = pd.DataFrame({"text": good + bad, "mood": [1] * 4 + [0] * 4})
    test = pd.DataFrame({"text": ["Excellent food.", "Horrible food."], "mood": [1, 0]})
    result = train(
        model="hf://sentence-transformers/all-MiniLM-L6-v2",
        data=data,
        test_data=test,
        text_column="text",
        label_column="mood",
        num_clients=1,
        total_rounds=1,
        client_epochs_per_round=8,
        **LORA | {"lora_rank": 4, "client_learning_rate": 0.005},
    )
    assert sum(weight.size for weight in result.weights.values()) == 37_634
    assert result.results["eval/loss"][1] < 0.4
