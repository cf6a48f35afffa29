import json
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import psutil
import pytest

import fedsim
from fedsim.data.source import programs
from fedsim.training.outputs.generations import Generation
from tests.support import sentences, write_texts

KERNEL = "__kernel void A(__global int *a) {{\n  a[{}] = {};\n}}\n"
QUICK = {"rnn_size": 32, "num_layers": 1, "algorithm": "centralized", "client_optimizer": "adam"}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("trained")
    kernels = {f"r{i}": [KERNEL.format(i, n) for n in range(0, 10, 1 + i % 2)] for i in range(6)}
    code = {"data": write_texts(root / "code", kernels, ".cl"), "language": "opencl"}
    text = {"data": write_texts(root / "texts", sentences()), "model": "vae", "total_rounds": 20}
    for name, options in (("cl", code | {"batching": "padded"}), ("vae", text)):
        options = {
            "total_rounds": 60,
            "client_learning_rate": 0.02,
            "sequence_length": 56,
        } | options
        options |= {"rounds_per_eval": 100, "rounds_per_model": 100, "client_batch_size": 10}
        config = fedsim.RunConfig(experiment_name=name, root_output_dir=root, **QUICK, **options)
        fedsim.run(config, quiet=True)
    return root


@pytest.fixture
def sample(trained, tmp_path):
    shutil.copytree(trained / "models", tmp_path / "models")

    def sample(model, **options):
        options = {"root_output_dir": tmp_path, "batch_size": 8, "max_length": 70} | options
        return fedsim.sample(fedsim.SamplerConfig(model=model, **options), quiet=True)

    return sample


@pytest.mark.needs("clang")
def test_kernels_are_drawn_until_enough_compile_and_copies_are_told(sample, cli, trained):
    found = sample("cl", min_samples=0, min_kernels=12, temperature=1.2)
    valid = found[found.valid]
    assert valid.text.str.replace(r"\s", "", regex=True).nunique() == 12 and found.valid.iloc[-1]
    assert found.text.str.startswith("__kernel void A(").all() and not found.valid.all()
    assert valid.text.str.endswith("}").all()
    for text, verdict in zip(found.text[:10], found.valid, strict=False):
        command = ["clang", "-x", "cl", "-cl-std=CL1.2", "-fsyntax-only", "-"]
        done = subprocess.run(command, input=text.encode(), capture_output=True)
        assert verdict == (done.returncode == 0)
    sources = {"".join(path.read_text().split()) for path in trained.glob("code/*/*")}
    assert 0 < found["copy"].sum() < len(valid)
    assert {"".join(text.split()) for text in found[found["copy"]].text} <= sources

    flags = ["cl", "--args=__global int*", "--temperature=0", "--min_samples=1", "--max_samples=3"]
    printed = cli("sample", *flags, "--min_kernels=2", status=2)
    assert "Valid:   3 (100.0%); 1 distinct, 1 with a body" in printed and "Only 1 dist" in printed


def test_asking_for_more_adds_to_the_same_samples(sample, tmp_path):
    first = sample("vae", min_samples=5)
    [path] = tmp_path.glob("samples/vae/*")
    with path.open("a") as file:
        file.write('{"text": "cut sh')
    more = sample("vae", min_samples=19)
    assert len(path.read_text().splitlines()) == 20
    pd.testing.assert_frame_equal(more[:5], first)
    path.unlink()
    pd.testing.assert_frame_equal(sample("vae", min_samples=19), more)
    assert more.valid.isna().all() and more.text.nunique() > 15
    other = sample("vae", seed=1, start_text="owl \N{SNOWMAN}", max_length=3).text
    assert other.str.startswith("owl \N{SNOWMAN}").all() and other.str.len().max() == 8


def test_a_vae_goes_between_two_texts(sample):
    def line(start, end):
        options = {"temperature": 0, "interpolations": 3, "min_samples": 6}
        return sample("vae", from_text=start, to_text=end, **options).text.tolist()

    there = line("red red red", "owl dog cat blue green")
    assert there[:3] == there[3:] == line("owl dog cat blue green", "red red red")[:3][::-1]
    assert set(line("red red red", "red red red")) == {there[0]}


def test_a_users_checker_judges_each_sample_and_a_spec_gives_it(sample, cli, tmp_path):
    script = "import sys; sys.exit('no owl' if 'owl' not in open(sys.argv[1]).read() else 0)"
    checker = shlex.join([sys.executable, "-Sc", script])
    spec = {"model": "vae", "sampler": {"checker": checker, "min_kernels": 2}, "kernels": {}}
    (tmp_path / "sampler.json").write_text(json.dumps(spec))
    cli("sample", f"--spec={tmp_path / 'sampler.json'}")
    [path] = tmp_path.glob("samples/vae/*")
    lines = [json.loads(line) for line in path.read_text().splitlines()[1:]]
    assert {line["valid"] for line in lines} == {True, False}
    for line in lines:
        assert line["valid"] == ("owl" in line["text"]) == (line["complaint"] is None)


def test_a_model_without_finite_outputs_is_refused(sample, monkeypatch):
    stored = Generation.weights
    monkeypatch.setattr(Generation, "weights", lambda g: ([w * np.nan for w in stored(g)[0]], []))
    with pytest.raises(fedsim.InputError, match="not finite"):
        sample("vae")


def test_a_checker_that_hangs_is_ended_with_its_children(tmp_path):
    hanging = ["sh", "-c", 'sleep 100 & echo $! > "$0"; wait', tmp_path / "pid"]
    assert not programs.run(hanging, seconds=1)[0]
    with pytest.raises(psutil.NoSuchProcess):
        child = psutil.Process(int((tmp_path / "pid").read_text()))
        child.wait(20)
        child.status()


@pytest.mark.parametrize(
    "model, options, message",
    [
        ("cl", {}, "apt-get install clang"),
        ("cl", {"from_text": "a", "to_text": "b"}, "needs a vae"),
        ("vae", {"args": ["int"]}, "is for OpenCL"),
        ("vae", {"min_kernels": 1}, "needs a checker"),
        ("vae", {"checker": "gpuverify --silent"}, "gpuverify is not a program"),
        ("vae", {"max_samples": 3}, "at least --min_samples"),
    ],
)
def test_what_cannot_work_is_refused_first(model, options, message, sample, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(fedsim.InputError, match=message):
        sample(model, **options)
    assert not (tmp_path / "samples").exists()
