import json
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from fedsim.base.errors import InputError
from fedsim.cli.main import main
from fedsim.registry.loading import corpus_of
from fedsim.training import cohort_sampling
from fedsim.training.outputs.registry import Registry
from fedsim.training.prediction.rebuilding import model_of
from tests.support import assert_close, sentences, write_texts

OWN = """
import tensorflow as tf
L = tf.keras.layers
def build():
    return tf.keras.Sequential([L.Flatten(), L.Dense(6), L.BatchNormalization(), L.Dense(10)])
"""
OWN_KERAS_3 = """
import keras
L = keras.layers
class Doubled(L.Layer):
    def call(self, x): return 2 * x
def build():
    return keras.Sequential([L.LSTM(3, dropout=0.1), L.BatchNormalization(), L.Dense(10)])
def custom():
    return keras.Sequential([L.Flatten(), Doubled(), L.Dense(10)])
"""
PLAIN_TENSORFLOW = """
import sys, keras, numpy as np, tensorflow as tf, tf_keras
for path in sys.argv[1:]:
    loaders = [tf.saved_model.load]
    if path.endswith(".keras"):
        versions = {"own.keras": [tf_keras], "keras3.keras": [keras]}
        able = versions.get(path.split("/")[-1], [keras, tf_keras])
        loaders = [version.models.load_model for version in able]
    np.save(f"{path}.out.npy", [load(path)(np.load(f"{path}.in.npy")) for load in loaders])
assert "fedsim" not in sys.modules
"""


def test_generations_are_numbered_named_and_never_rewritten(train, cli, tmp_path):
    result = train(total_rounds=5, rounds_per_model=2, client_dropout_rate=0.3)
    registry = Registry(tmp_path)
    assert [(m.number, m.round_num) for m in registry.all] == [(1, 2), (2, 4), (3, 5)]
    last = registry.find("e:latest")
    assert {registry.find(n) for n in ("e:3", "e", "latest", last.name.upper())} == {last}
    assert_close(last.weights()[0], result.model_weights.trainable, 0)
    assert 0 < len(last.clients()) == result.results["clients/trained"].iloc[-1] < 10
    assert set(last.clients()) <= set(cohort_sampling.sample(0, 5, 100, 10))
    before = {m.path: m.path.stat().st_mtime_ns for m in registry.all}

    shutil.rmtree(tmp_path / "checkpoints")  # So that it trains the same rounds again.
    train(total_rounds=7, rounds_per_model=3, client_dropout_rate=0.3, resume=True)
    assert [m.round_num for m in Registry(tmp_path).all] == [2, 4, 5, 6, 7]
    assert before == {path: path.stat().st_mtime_ns for path in before}
    assert f"e:3    {last.name}" in cli("models", "list")
    assert "650" in cli("models", "show", last.name)
    assert "e:latest is e:5" in cli("models", "show", "e:9", status=2)
    assert f'Did you mean "{last.name}"' in cli("models", "show", last.name[1:], status=2)


def test_a_run_that_was_killed_before_publishing_publishes_on_resuming(train, tmp_path):
    train()
    [model] = Registry(tmp_path).all
    weights = model.weights()[0]
    model.path.unlink()
    train(resume=True)
    assert Registry(tmp_path).all == [model]
    assert_close(model.weights()[0], weights, 0)


def test_another_run_cannot_add_to_the_models_of_a_removed_one(train, tmp_path):
    train()
    shutil.rmtree(tmp_path / "checkpoints")
    (tmp_path / "e.results.csv.bz2").unlink()
    with pytest.raises(InputError, match="holds the models of other flags"):
        train(seed=1, resume=True)


def test_a_model_loads_without_its_data_and_a_damaged_one_is_named(train, cli, tmp_path, cache):
    data = write_texts(tmp_path / "texts", sentences())
    train(data=data, model="rnn", rnn_size=4, total_rounds=1)
    shutil.rmtree(cache)
    model = Registry(tmp_path).find("e")
    assert corpus_of(model).vocabulary == model.vocabulary
    shutil.rmtree(cache)
    shutil.rmtree(data)
    assert "10 samples of e:1" in cli("sample", "--max_length=5")
    assert "are not at hand" in cli("validate", status=2)
    model.path.write_bytes(model.path.read_bytes()[:-40])
    assert "is damaged" in cli("models", "show", status=2)


@pytest.mark.slow
def test_plain_tensorflow_loads_what_is_exported(train, cli, tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    text = {"data": write_texts(tmp_path / "texts", sentences()), "rnn_size": 4}
    runs = {"cnn": {}, "gru": text, "vae": text, "own": {"model": f"{tmp_path}/own.py:build"}}
    (tmp_path / "keras3.py").write_text(OWN_KERAS_3)
    runs["keras3"] = {"model": f"{tmp_path}/keras3.py:build"}
    expected = {}
    for name, options in runs.items():
        train(**{"experiment_name": name, "model": name, "total_rounds": 1} | options)
        model = Registry(tmp_path).find(name)
        x = corpus_of(model).train.load(np.array([0]))[0]
        for output in [name] + [f"{name}.keras"] * (name != "vae"):
            path = tmp_path / "out" / output
            cli("models", "export", name, f"--output={path}")
            np.save(f"{path}.in.npy", x)
            expected[path] = model_of(model).forward(*model.weights(), x, None).outputs
    subprocess.run([sys.executable, "-c", PLAIN_TENSORFLOW, *expected], check=True, cwd=tmp_path)
    for path, outputs in expected.items():
        found = np.load(f"{path}.out.npy")
        assert_close(found, [outputs] * len(found), 1e-5)
    # Programs that load with TensorFlow 2.14 do not know this setting of tf-keras's.
    assert b"optional" not in zipfile.ZipFile(tmp_path / "out/own.keras").read("config.json")
    assert "r" in json.loads((tmp_path / "out/gru.json").read_text())["vocabulary"]["atoms"]
    assert "exists" in cli("models", "export", f"--output={path}", status=2)
    assert "SavedModel" in cli("models", "export", "vae", f"--output={tmp_path}/v.keras", status=2)
    train(experiment_name="custom", model=f"{tmp_path}/keras3.py:custom", total_rounds=1)
    assert "own layers" in cli("models", "export", f"--output={tmp_path}/v.keras", status=2)
    assert not list(tmp_path.glob("v.*")) + list(tmp_path.glob(".export*"))
    (tmp_path / "own.py").write_text(OWN.replace("6", "7"))
    assert "has changed" in cli("validate", "own", status=2)


def test_a_study_works_after_its_folder_has_moved(tmp_path, monkeypatch, cache, capsys):
    (here := tmp_path / "here").mkdir()
    (here / "sizes.py").write_text("classes = 2")
    (here / "m.py").write_text(
        "import keras, sizes\n"
        "def build():\n"
        "    return keras.Sequential([keras.Input((40,)), keras.layers.Dense(sizes.classes)])"
    )
    np.savez(here / "d.npz", x=np.eye(40), y=np.arange(40) % 2)

    def train(folder, *flags):
        paths = f"--model={folder}/m.py:build", f"--data={folder}/d.npz"
        return main(["train", "--exp_name=e", f"--root_output_dir={folder}/runs", *paths, *flags])

    assert train(here, "--total_rounds=2", "--rounds_per_model=1") == 0
    there = here.rename(tmp_path / "there")
    monkeypatch.setenv("FEDSIM_CACHE", str(tmp_path / "other cache"))
    match = ["match", "e:1", "e:2", f"--root_output_dir={there}/runs"]
    assert main(match) == 0
    assert train(there, "--total_rounds=2", "--resume") == 0
    (there / "sizes.py").write_text("classes = 1")
    assert main(match) == train(there, "--total_rounds=3", "--resume") == 2
    assert capsys.readouterr().err.count("or in one that it imports") == 2
