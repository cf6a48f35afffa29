"""What depends on how Keras was imported, and so needs a process of its own."""

import json
import os
import subprocess
import sys

import pytest

from fedsim.base.errors import InputError
from fedsim.base.task import Task
from fedsim.models.config import ModelConfig
from fedsim.models.loading import build_model

TASK = Task("classification", (6, 6), "float32", 3)
MODEL = "import keras\ndef build(): return keras.Sequential([keras.layers.Dense(3)])"
TENSORFLOW_FIRST = """
import sys, tensorflow as tf
assert tf.keras.Model.__module__.startswith("keras.")
from fedsim.base.task import Task
from fedsim.models.config import ModelConfig
from fedsim.models.loading import build_model
for name in ("2nn", "fedavg_cnn"):
    model = build_model(ModelConfig(model=name), Task("classification", (6, 6), "float32", 3))
    print(float(tf.reduce_sum(model.initial_weights(0)[0])), "tf_keras" in sys.modules)
"""
NO_SUCH_BACKEND = """
import sys
from fedsim.cli.main import main
flags = ["train", "--total_rounds=1", "--root_output_dir=out"]
assert main([*flags, "--experiment_name=a", "--model=fedavg_cnn"]) == 0
sys.exit(main([*flags, "--experiment_name=b", "--model=m.py:build"]))
"""


def python(code, folder, **environment):
    inherited = {name: value for name, value in os.environ.items() if "KERAS" not in name}
    command = [sys.executable, "-c", code]
    return subprocess.run(
        command, capture_output=True, text=True, cwd=folder, env=inherited | environment
    )


def test_built_in_models_are_the_same_where_tf_keras_is_keras_3(tmp_path):
    done = python(TENSORFLOW_FIRST, tmp_path, TF_USE_LEGACY_KERAS="0")
    assert done.returncode == 0, done.stderr
    sums, imported = zip(*map(str.split, done.stdout.splitlines()), strict=True)
    models = [build_model(ModelConfig(model=name), TASK) for name in ("2nn", "fedavg_cnn")]
    expected = [model.initial_weights(0)[0].numpy().sum() for model in models]
    assert list(map(float, sums)) == pytest.approx(expected, abs=1e-4)
    assert imported == ("False", "True")


def test_a_backend_that_cannot_be_imported_is_named_and_harms_no_built_in_model(tmp_path):
    (tmp_path / "m.py").write_text(MODEL)
    (tmp_path / "keras.json").write_text(json.dumps({"backend": "absent"}))
    done = python(NO_SUCH_BACKEND, tmp_path, KERAS_HOME=str(tmp_path))
    assert done.returncode == 2, done.stderr
    assert 'the backend "absent"' in done.stderr and "Traceback" not in done.stderr


def test_another_backend_is_named(tmp_path, monkeypatch):
    (tmp_path / "m.py").write_text(MODEL)
    monkeypatch.setattr("keras.backend.backend", lambda: "jax")
    with pytest.raises(InputError, match=r'backend "jax".*KERAS_BACKEND=tensorflow'):
        build_model(ModelConfig(model=f"{tmp_path}/m.py:build"), TASK)
