"""What a grid makes of the runs in its folder. They are trained here, to spare its workers."""

import os
import shlex

import pytest

from fedsim.cli.main import main
from fedsim.sweeps.earlier_runs import _identity
from tests.support import assert_same_results, results_of

SEEDS = "--total_rounds=2", "--axis=seed=0,1"


@pytest.fixture
def names(command):
    def names(*flags):
        status, printed = command("grid", "--dry_run", *flags)
        assert status == 0, printed
        words = shlex.split(printed.replace("'s ", ""))
        return [word.partition("=")[2] for word in words if word.startswith("--experiment_name")]

    return names


@pytest.fixture
def out(train, tmp_path):
    for seed in (0, 1):
        options = {"root_output_dir": tmp_path / "out", "total_rounds": 2, "seed": seed}
        train(experiment_name=f"grid-seed={seed}", client_batch_size=5, **options)
    return tmp_path / "out"


def test_a_further_axis_keeps_the_runs_that_exist(out, names, command):
    axes = "client_learning_rate=0.1,0.3", "server_learning_rate=1,2", "num_clients=100,7"
    for axis in (*axes, "client_batch_size=5,20", "total_rounds=2,3"):
        found = names(*SEEDS, "--client_batch_size=5", f"--axis={axis}")
        assert found[::2] == ["grid-seed=0", "grid-seed=1"] and len(set(found)) == 4
    same = "--client_batch_size=5", "--axis=partition=iid"
    assert "2 cells, of which 2 are finished" in command("grid", *SEEDS, *same)[1]
    assert "grid-seed=0" not in names(*SEEDS, "--axis=client_batch_size=6")


def test_a_base_model_is_known_by_its_files_and_not_by_its_name():
    run = {"model": "hf://owner/model", "base_digest": "1"}
    assert _identity(run) == _identity(run | {"model": "/a/copy"})
    assert _identity(run) != _identity(run | {"base_digest": "2"})


def test_damaged_results_are_left_out_of_a_report_and_restored_by_the_grid(out, command, capsys):
    before = [results_of(out, f"grid-seed={seed}") for seed in (0, 1)]
    first, second = (out / f"grid-seed={seed}.results.csv.bz2" for seed in (0, 1))
    os.truncate(first, first.stat().st_size - 20)
    assert main(["report", str(out)]) == 0
    assert "grid-seed=0 is left out" in "".join(capsys.readouterr())
    os.truncate(second, second.read_bytes().rindex(b"BZh"))  # What is left reads as a whole file.
    assert main(["report", str(out)]) == 2
    status, printed = command("grid", *SEEDS, "--client_batch_size=5", "--jobs=1")
    assert status == 0 and "of which 0 are finished" in printed
    for seed in (0, 1):
        assert_same_results(results_of(out, f"grid-seed={seed}"), before[seed])


PARTS = """
import fedsim
class First(fedsim.Aggregator):
    def combine(self, updates, key):
        return updates[0]
class Count(fedsim.Metric):
    def result(self, sums):
        return sums["num_labels"]
"""


def test_a_run_is_not_finished_for_other_metrics_or_for_changed_code(train, command, tmp_path):
    (file := tmp_path / "own.py").write_text(PARTS)
    own = {"aggregator": f"{file}:First", "eval_metrics": f"{file}:Count", "total_rounds": 1}
    train(experiment_name="grid-seed=0", root_output_dir=tmp_path / "out", **own)
    flags = ["grid", "--dry_run", "--axis=seed=0", *(f"--{name}={own[name]}" for name in own)]

    def is_refused(*more):
        status, printed = command(*flags, *more)
        return status == 2 and "Cannot resume" in printed

    assert command(*flags)[0] == 0
    assert is_refused(f"--eval_metrics=perplexity,{file}:Count")
    file.write_text(PARTS.replace("updates[0]", "updates[-1]"))
    assert is_refused()
