"""Which runs take lanes, and what happens to those that cannot."""

import os
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest
from jax.experimental.compilation_cache import compilation_cache

import fedsim
from fedsim.runtime.config import MachineConfig
from fedsim.runtime.lanes import devices
from tests import support
from tests.support import assert_same_results, results_of

UNLOWERABLE = """
import tensorflow as tf
import tensorflow_federated as tff
import fedsim

class WithStrings(fedsim.FedAvg):
    def client_update(self, client):
        update = super().client_update(client)
        one = tf.strings.to_number(tf.strings.as_string(tf.sign(client.learning_rate)))
        return update._replace(change=[one * part for part in update.change])

class WithoutBound(fedsim.FedAvg):
    def server_update(self, change, extra, shared, weight):
        one = tf.reduce_mean(tf.ones([tf.cast(weight, tf.int32)]))
        return [one * part for part in change], shared

def with_datasets(setup):
    optimizer = tff.learning.optimizers.build_sgdm(0.1)
    return tff.learning.algorithms.build_weighted_fed_avg(
        setup.functional_model(), client_optimizer_fn=optimizer
    )
"""
REASONS = {
    "WithStrings": "lanes do not have the operation AsString",
    "WithoutBound": "the size of a tensor in it depends on the data",
    "with_datasets": "it works on tf.data datasets",
}


@pytest.fixture
def algorithms(tmp_path_factory):
    path = tmp_path_factory.mktemp("code") / "own.py"
    path.write_text(UNLOWERABLE)
    return path


@pytest.fixture
def gpu(monkeypatch):
    """The CPU stands in for a GPU that JAX has found."""
    monkeypatch.setattr(devices, "_gpus", lambda: jax.devices("cpu"))


@pytest.mark.parametrize("name", REASONS)
def test_asked_for_by_name_lanes_refuse_before_writing_anything(name, algorithms, cli, tmp_path):
    flags = "--exp_name=e", "--model=linear", f"--algorithm={algorithms}:{name}"
    printed = cli("train", *flags, "--execution=lanes", status=2)
    assert REASONS[name] in printed and "--execution=streams" in printed
    assert not [p for p in tmp_path.rglob("*") if p.is_file() and p.parent.name != ".locks"]


@pytest.mark.parametrize("name", REASONS)
def test_auto_says_why_in_one_line_and_runs_on_tensorflow(name, algorithms, gpu, train, caplog):
    found = train(algorithm=f"{algorithms}:{name}").results
    [line] = [record.message for record in caplog.records if "placement" in record.message]
    assert REASONS[name] in line
    expected = train(algorithm=f"{algorithms}:{name}", execution="streams", experiment_name="f")
    np.testing.assert_allclose(found["eval/loss"], expected.results["eval/loss"], atol=1e-5)


def test_auto_takes_lanes_on_a_gpu_and_streams_on_a_cpu(gpu, train):
    assert train(total_rounds=1).results["window/min_lanes"][1] == 10
    assert "window/min_lanes" not in train(device="cpu", experiment_name="f").results


def test_a_plugin_that_finds_no_gpu_leaves_the_run_to_streams_without_a_traceback(tmp_path):
    (tmp_path / "jax_plugins").mkdir()
    (tmp_path / "jax_plugins/cuda.py").write_text("def initialize():\n    raise RuntimeError")
    flags = support.flags_of(tmp_path, total_rounds=0)
    done = support.fedsim("train", *flags, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert (done.returncode, done.stderr) == (0, "") and "lanes" not in done.stdout.splitlines()[0]


def test_looking_for_devices_leaves_the_environment_as_it_was(monkeypatch):
    seen = {}
    monkeypatch.delenv("XLA_PYTHON_CLIENT_PREALLOCATE", raising=False)
    monkeypatch.setenv("TF_CPP_MIN_LOG_LEVEL", "2")
    monkeypatch.setattr(jax, "devices", lambda platform: seen.update(os.environ))
    before = dict(os.environ)
    devices.choose(MachineConfig(execution="lanes", device="cpu"))
    assert seen == before | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    assert dict(os.environ) == before


def test_compiled_programs_go_to_fedsims_cache_only_while_a_run_lasts(cache):
    def programs_after_compiling(number):
        jax.jit(lambda x: x * number)(np.float32(1))
        return len(list(cache.glob("programs/*-cache")))

    users_folder = jax.config.values["jax_compilation_cache_dir"]
    with devices.programs_cached_on_disk():
        assert jax.config.values["jax_compilation_cache_dir"] == users_folder
    jax.config.update("jax_compilation_cache_dir", None)
    compilation_cache.reset_cache()
    try:
        assert programs_after_compiling(2) == 0
        for count in (1, 2):
            with devices.programs_cached_on_disk():
                assert programs_after_compiling(10 + count) == count
            assert programs_after_compiling(20 + count) == count
        assert jax.config.values["jax_compilation_cache_dir"] is None
    finally:
        jax.config.update("jax_compilation_cache_dir", users_folder)
        compilation_cache.reset_cache()


def test_a_run_can_go_on_with_the_other_execution(train):
    expected = train(experiment_name="whole").results
    for rounds, execution in enumerate(["streams", "lanes", "streams"], 1):
        found = train(total_rounds=rounds, execution=execution, resume=True).results
    assert found["window/min_lanes"].notna().tolist() == [False, False, True, False]
    np.testing.assert_allclose(found["eval/loss"], expected["eval/loss"], atol=1e-5)


def test_a_precision_is_part_of_the_experiment(train, cli, tmp_path):
    exact = train(experiment_name="exact").results["eval/loss"]
    rounded = train(precision="bfloat16")
    assert 1e-6 < (rounded.results["eval/loss"] - exact).abs().max() < 1e-2
    assert {weight.dtype.name for weight in rounded.model_weights.trainable} == {"float32"}
    with pytest.raises(fedsim.InputError, match="--precision was bfloat16 and is now float32"):
        train(resume=True, execution="streams")
    assert set(fedsim.load_results(tmp_path)["precision"]) == {"float32", "bfloat16"}


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--execution=streams --lanes=4", "--lanes would be ignored"),
        ("--execution=streams --precision=tf32", "--precision=tf32 needs"),
        ("--runtime=tff --execution=lanes", "--execution would be ignored"),
        ("--execution=lanes --workers=2", "--workers would be ignored"),
        ("--execution=lanes --device=gpu", "JAX sees no GPU"),
    ],
)
def test_flags_that_cannot_hold_are_refused(flags, message, cli, monkeypatch):
    monkeypatch.setattr(devices, "_gpus", list)
    assert message in cli("train", "--exp_name=e", *flags.split(), status=2)


@pytest.mark.slow
def test_several_devices_give_the_bits_of_one_with_the_same_lanes(tmp_path, train):
    options = {"model": "linear", "algorithm": "scaffold", "total_rounds": 3, "lanes": 3}
    options |= {"device": "cpu", "size_skew": 1.0}
    flags = support.flags_of(tmp_path / "two", **options)
    done = support.fedsim("train", *flags, env=os.environ | {"JAX_NUM_CPU_DEVICES": "2"})
    assert done.returncode == 0 and "on CPU:0, CPU:1, as lanes" in done.stdout, done.stderr
    train(**options)
    assert_same_results(results_of(tmp_path / "two"), results_of(tmp_path))


@pytest.mark.slow
def test_a_grid_can_compare_the_executions(cli, tmp_path):
    flags = "--model=linear", "--total_rounds=1", "--axis=execution=streams,lanes", "--jobs=1"
    cli("grid", *flags)
    tables = [pd.read_csv(path) for path in tmp_path.glob("*.results.csv.bz2")]
    assert sorted("window/min_lanes" in table for table in tables) == [False, True]


@pytest.mark.slow
def test_the_gpus_checks_pass_on_the_cpu_and_the_second_half_needs_no_tensorflow(
    tmp_path, pytestconfig
):
    def half(name, **environment):
        script = pytestconfig.rootpath / "scripts/check_gpu"
        flags = "--workloads=cohort --cases=scaffold --rounds=3 --accuracy_rounds=3 --peers"
        command = [sys.executable, script, f"--half={name}", "--folder=plans", *flags.split()]
        environment = os.environ | environment
        done = subprocess.run(
            command, capture_output=True, text=True, cwd=tmp_path, env=environment
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    half("first")
    (tmp_path / "tensorflow.py").write_text("raise ImportError")
    tables = half("second", PYTHONPATH=str(tmp_path))
    assert tables.count("| passed |") == 4
    assert 0.1 < float(tables.split("|")[-2]) < 0.9  # The accuracy after three rounds.
