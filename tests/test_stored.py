"""What a release stored, every later one opens. Add folders to `stored/`; never change one."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import fedsim
from fedsim.cli.main import main
from fedsim.registry import matches
from fedsim.reporting.sections import setup
from tests.reporting.folders import analysis_of
from tests.support import assert_same_results, results_of


def copy_stored(number):
    shutil.copytree(Path(__file__).with_name("stored") / str(number), ".", dirs_exist_ok=True)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    copy_stored(1)
    monkeypatch.setenv("FEDSIM_CACHE", str(tmp_path / "cache"))

    def run(*arguments):
        assert main([*arguments, "--root_output_dir=runs"]) == 0, capsys.readouterr().err
        return capsys.readouterr().out

    return run


def test_results_a_corpus_and_a_checkpoint_go_on_as_an_unbroken_run_does(run):
    before = results_of(Path("runs"))
    assert fedsim.load_results("runs").groupby("experiment_name").size().tolist() == [3, 3]
    train = ["train", "--flagfile=run.flags", "--total_rounds=3", "--resume"]
    assert "Resuming after round 2" in run(*train, "--exp_name=e")
    run(*train, "--exp_name=anew")
    assert_same_results(results_of(Path("runs"))[:3], before)
    pd.testing.assert_frame_equal(*(results_of(Path("runs"), n) for n in ("e", "anew")), rtol=1e-4)


def test_a_checkpoint_of_version_2_goes_on_as_one_of_version_1_does(run):
    train = ["train", "--flagfile=run.flags", "--total_rounds=5", "--resume", "--exp_name=e"]
    shutil.copytree("runs", "before")
    run(*train)
    expected = results_of(Path("runs"))
    shutil.rmtree("runs")
    Path("before").rename("runs")
    copy_stored(2)
    assert "Resuming after round 3" in run(*train)
    pd.testing.assert_frame_equal(results_of(Path("runs")), expected, rtol=1e-4)


def test_a_checkpoint_with_updates_in_flight_goes_on_as_an_unbroken_run_does(run):
    copy_stored(3)
    train = ["train", "--flagfile=run.flags", "--flagfile=clock.flags", "--total_rounds=6"]
    assert "Resuming after round 3" in run(*train, "--exp_name=timed", "--resume")
    run(*train, "--exp_name=anew")
    found, expected = (results_of(Path("runs"), name) for name in ("timed", "anew"))
    pd.testing.assert_frame_equal(found, expected, rtol=1e-4)


def test_adapters_find_their_base_and_predict_and_go_on_as_they_did(run):
    copy_stored(4)
    run("predict", "lora:1", "--data=reviews.csv", "--output=found.csv")
    pd.testing.assert_frame_equal(*map(pd.read_csv, ["found.csv", "predicted.csv"]), rtol=1e-4)
    assert "Resuming after round 2" in run("train", "--flagfile=lora.flags", "--resume")
    unbroken = pd.read_csv("unbroken.csv")
    pd.testing.assert_frame_equal(
        results_of(Path("runs"), "lora")[list(unbroken)], unbroken, rtol=1e-4
    )


def test_models_ratings_legs_and_samples_open(run):
    assert "3.4589" in run("validate", "terminally-hardy-hen")
    assert "counts once" in run("match", "e:2", "e:1")
    assert "terminally-hardy-hen" in run("ratings").splitlines()[2]
    [leg] = Path("runs/matches").iterdir()
    assert [game.outcome for game in matches.read_leg(leg)] == [-1, -1]
    assert "5 samples of e:2 (terminally-hardy-hen), 2 of them new" in run(
        "sample", "e:2", "--min_samples=5", "--max_length=20"
    )


def test_a_study_opens(run):
    search = ["--flagfile=run.flags", "--trials=1", "--range=client_learning_rate=log:0.01:1"]
    assert "is sweep-000, with validation/loss 3.43609" in run("sweep", *search)


def test_a_tuned_grid_is_reported_as_it_chose(run):
    copy_stored(5)
    analysis = analysis_of("tuned", metrics="loss", last_rounds=1)
    [best] = analysis.shown
    assert (best.values, len(best.runs)) == ({"client_learning_rate": 1.0}, 2)
    paragraph, script = setup.section(analysis).setup
    assert "by validation accuracy over the last 10 rounds with seed 0" in paragraph
    assert "fedsim 0.1.0" in paragraph and "--tune_budget=1" in script.lines[0]


@pytest.mark.parametrize("name, which", [("ditto", "1"), ("local", "best")])
def test_personal_models_predict_as_they_did_with_a_global_model_or_without(name, which, run):
    copy_stored(6)
    run("predict", f"{name}:{which}", "--client=a", "--data=visits.csv", "--output=found.csv")
    pd.testing.assert_frame_equal(*map(pd.read_csv, ["found.csv", f"{name}.csv"]), rtol=1e-4)


def test_a_generation_of_version_2_has_no_global_model(run, capsys):
    copy_stored(6)
    assert '"format_version": 2' in run("models", "show", "local:1", "--json")
    assert main(["validate", "local:1", "--root_output_dir=runs"]) == 2
    assert "has no global model" in capsys.readouterr().err


def test_the_records_of_clients_go_on_as_an_unbroken_run_does(run):
    copy_stored(6)
    stored = pd.read_csv("runs/ditto.participation.csv.bz2")
    train = ["train", "--flagfile=ditto.flags", "--total_rounds=3"]
    assert "Resuming after round 2" in run(*train, "--exp_name=ditto", "--resume")
    run(*train, "--exp_name=anew")
    for record in ("by_client", "participation"):
        found, expected = (pd.read_csv(f"runs/{n}.{record}.csv.bz2") for n in ("ditto", "anew"))
        pd.testing.assert_frame_equal(found, expected, rtol=1e-4)
    assert set(stored) <= set(expected)


def test_a_report_reads_the_records_of_clients(run):
    shutil.rmtree("runs")
    copy_stored(6)
    run("report")
    assert pd.read_csv("runs/report/participation.csv")["algorithm"].tolist() == ["ditto"]
    events = pd.read_csv("runs/report/client_events.csv")
    assert events[["client", "event"]].values.tolist() == [["a", "non_finite"], ["b", "non_finite"]]
