import json
import logging
import subprocess

import optuna
import pytest

import fedsim
from fedsim.cli import flags
from fedsim.sweeps import study
from fedsim.sweeps.values import Span
from tests.support import FEDSIM, assert_same_results, results_of

RANGES = {"rate": Span(1e-3, 1.0, log=True), "batch": Span(1, 9, log=False), "on": [True, None]}


@pytest.mark.usefixtures("runtime")
@pytest.mark.slow
def test_processes_share_a_study_and_its_flagfile_repeats_the_best_trial(command, tmp_path):
    out = tmp_path / "out"
    search = ["--range=client_learning_rate=log:0.001:0.3", "--total_rounds=9", "--jobs=1"]
    search += ["--metric=validation/sparse_categorical_accuracy", "--trials=6", "--model=linear"]
    with subprocess.Popen([*FEDSIM, "sweep", f"--root_output_dir={out}", *search]) as other:
        assert command("sweep", *search)[0] == 0
    assert other.returncode == 0
    names = [f"sweep-00{number}" for number in range(6)]
    assert sorted(path.stem for path in (out / "logs").iterdir()) == names
    last = {name: results_of(out, name).iloc[-1] for name in names}
    endings = {n: json.loads((out / f"{n}.status.json").read_text())["status"] for n in names}
    assert set(endings.values()) == {"done", "pruned"}
    assert all((last[name]["round_num"] < 9) == (endings[name] == "pruned") for name in names)
    assert all((out / "logs" / f"{n}.log").read_text().count("Training") == 1 for n in names)

    done = (name for name in names if endings[name] == "done")
    best = max(done, key=lambda name: last[name]["validation/sparse_categorical_accuracy"])
    fedsim.run(
        flags.parse(fedsim.RunConfig, [f"--flagfile={out}/sweep.best.flags"], ""), quiet=True
    )
    assert_same_results(results_of(out, "sweep-best"), results_of(out, best))

    spent = int(sum(row["round_num"] for row in last.values()))
    status, printed = command("sweep", *search, "--trials=9", f"--round_budget={spent + 8}")
    assert status == 0 and f"The best of 6 trials and {spent} rounds is {best}" in printed
    status, printed = command("sweep", *search, "--client_batch_size=3")
    assert status == 2 and "began with another --client_batch_size" in printed


def test_a_trial_is_taken_over_with_its_values_only_once_its_owner_is_gone(tmp_path):
    first, second = (study.Study(tmp_path / "s.jsonl", {}, False) for _ in range(2))
    point = first.suggest(first.add_trial(), RANGES, "tpe", 0)
    assert second.take_abandoned_trial() is None and first.take_abandoned_trial() is None
    assert second.suggest(second.add_trial(), RANGES, "tpe", 0) != point
    first.close()
    assert second.take_abandoned_trial() == 0 and second.suggest(0, RANGES, "random", 7) == point


def test_a_study_is_quiet_and_leaves_optunas_log_level_as_it_was(tmp_path, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG, logger="optuna")
    monkeypatch.setattr(logging.getLogger("optuna"), "propagate", True)
    search = study.Study(tmp_path / "s.jsonl", {}, False)
    number = search.add_trial()
    search.suggest(number, RANGES, "tpe", 0)
    study.pruning_callback(str(search.path), number, "validation/loss", "halving", 1)
    search.end_trial(number, "done", 1, 0.5)
    assert optuna.logging.get_verbosity() == logging.DEBUG
    assert not [record for record in caplog.records if record.name.startswith("optuna")]


def test_tpe_closes_in_on_a_minimum_and_random_search_does_not(tmp_path):
    misses = {}
    for sampler in ("tpe", "random"):
        search, losses = study.Study(tmp_path / sampler, {}, False), []
        for _ in range(30):
            number = search.add_trial()
            losses.append(
                abs(search.suggest(number, {"x": Span(0.0, 1.0, False)}, sampler, 0)["x"] - 0.8)
            )
            search.end_trial(number, "done", 1, losses[-1])
        assert search.best.value == min(losses)
        misses[sampler] = sorted(losses[10:])[10]
    assert misses["tpe"] < 0.15 < misses["random"]  # Half the median miss of a uniform draw.


@pytest.mark.parametrize(("pruner", "stop"), [("halving", 2), ("median", 2), ("none", None)])
def test_a_poor_trial_is_stopped_by_validation_whatever_its_test_loss(tmp_path, pruner, stop):
    search, stops = study.Study(tmp_path / "s.jsonl", {}, False), []
    for loss in (3.0, 2.0, 1.0, 9.0):
        should_prune = study.pruning_callback(
            str(search.path), number := search.add_trial(), "validation/loss", pruner, 2
        )
        rows = ({"round_num": n, "validation/loss": loss, "eval/loss": -loss} for n in range(8))
        stops.append(next((row["round_num"] for row in rows if should_prune(row)), None))
        search.end_trial(number, "done", 8, loss)
    assert stops == [None, None, None, stop]


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: "notes\n" + text, "is damaged"),
        (lambda text: text.replace('"format_version":1', '"format_version":2'), "later fedsim"),
    ],
)
def test_a_study_that_cannot_be_read_is_refused(tmp_path, damage, words):
    path = study.Study(tmp_path / "s.jsonl", {}, False).path
    path.write_text(damage(path.read_text()))
    with pytest.raises(fedsim.InputError, match=words):
        study.Study(path, {}, False)


def test_a_line_that_was_cut_short_is_dropped(tmp_path):
    first = study.Study(tmp_path / "s.jsonl", {}, False)
    first.end_trial(first.add_trial(), "done", 1, 0.5)
    with first.path.open("a") as file:
        file.write('{"op_code":')
    second = study.Study(first.path, {}, False)
    second.end_trial(second.add_trial(), "done", 1, 0.25)
    assert [trial.value for trial in study.Study(first.path, {}, False).trials] == [0.5, 0.25]
