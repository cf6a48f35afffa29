"""Called from Python, fedsim leaves the interpreter as it found it."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from fedsim.base import interpreter, tf_internals
from fedsim.runtime import tensorflow_setup
from fedsim.runtime.config import MachineConfig
from tests.support import assert_same_results, results_of


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("uses")


@pytest.fixture(scope="module")
def changes(folder, pytestconfig):
    """What each use of `interpreter_state.py` changed in a new process, and what it printed."""
    rng = np.random.default_rng(0)
    images = rng.integers(256, size=(300, 12, 12), dtype=np.uint8)
    np.savez(folder / "images.npz", x=images, y=rng.integers(3, size=300))
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    changes = {}
    for use in ("libraries", "guest", "owner"):
        arguments = ["tests.runtime.interpreter_state", use, folder / "images.npz", folder / use]
        done = subprocess.run(
            [sys.executable, "-m", *arguments],
            capture_output=True,
            text=True,
            cwd=pytestconfig.rootpath,
            env=environment,
        )
        assert done.returncode == 0, done.stderr
        changes[use] = json.loads(done.stdout) | {"stderr": done.stderr}
    return changes


def added_by_fedsim(changes, use):
    return set(changes[use]["added"]) - set(changes["libraries"]["added"])


def test_a_guest_changes_nothing_that_importing_the_libraries_would_not(changes):
    assert added_by_fedsim(changes, "guest") == set()
    assert changes["guest"]["removed"] == []
    variables = [line for line in changes["guest"]["added"] if line.startswith("environment: TF_")]
    assert variables == ["environment: TF_USE_LEGACY_KERAS=1"]


def test_the_comparison_notices_what_the_command_changes(changes):
    kinds = {line.partition(":")[0] for line in added_by_fedsim(changes, "owner")}
    assert kinds >= {"environment", "gc", "stand-in"}


def test_a_guest_gets_the_commands_results_and_none_of_tensorflows_notices(changes, folder):
    assert_same_results(results_of(folder / "guest"), results_of(folder / "owner"))
    assert "absl::InitializeLog" in changes["libraries"]["stderr"]
    assert "absl::InitializeLog" not in changes["guest"]["stderr"]


def test_the_arithmetic_of_gpus_is_restored_after_a_run():
    with tensorflow_setup.tensorflow_loaded(MachineConfig(device="cpu")):
        # As `tensorflow_loaded` does where there is a GPU.
        tf.config.experimental.enable_op_determinism()
        tf.config.experimental.enable_tensor_float_32_execution(False)
    assert not tf_internals.is_op_determinism_enabled()
    assert tf.config.experimental.tensor_float_32_execution_enabled()


def test_variables_are_restored_after_a_failure_and_defaults_yield_to_the_user(monkeypatch):
    monkeypatch.setenv("FEDSIM_TEST_SET", "user's")
    variables = {"FEDSIM_TEST_SET": "ours", "FEDSIM_TEST_UNSET": "ours"}
    with interpreter.environment_defaults(variables):
        assert [os.environ[name] for name in variables] == ["user's", "ours"]
    with pytest.raises(KeyError), interpreter.environment(variables):
        assert [os.environ[name] for name in variables] == ["ours", "ours"]
        raise KeyError
    assert [os.environ.get(name) for name in variables] == ["user's", None]
