import bz2
import math

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fedsim
from fedsim.reporting import run_files
from fedsim.reporting.runs import ACCURACY, read_runs
from tests.reporting.folders import analysis_of, write_run


def test_real_runs_load_as_they_were_returned(train, tmp_path):
    results = {
        name: train(experiment_name=name, algorithm=name, rounds_per_eval=2).results
        for name in ("fedavg", "fedadam")
    }
    loaded = fedsim.load_results(tmp_path)
    assert set(loaded.status) == {"done"}
    for name, expected in results.items():
        rows = loaded[loaded.algorithm == name].reset_index(drop=True)
        pd.testing.assert_frame_equal(rows[expected.columns], expected)
    assert set(loaded.server_optimizer) == {"sgd", "adam"}
    assert analysis_of(tmp_path).axes == ["algorithm"]


@pytest.mark.usefixtures("runtime")
def test_a_hooks_runs_load_with_their_own_names_and_text(tmp_path):
    for name, note in (("a", "=1+1"), ("b", "007")):
        hparams = {"note": note, "loss": name, "optimizer": {"lr": 0.5}}
        hook = fedsim.MetricsHook.build(
            name, tmp_path, None, hparams, lambda *_: {"mse": 2.0}, quiet=True
        )
        hook(None, {"loss": 1.5, "phase": "-warm"}, 1)
    shared = {"status": "unknown", "seed": None, "round_num": 1, "eval/mse": 2.0, "loss": 1.5}
    assert fedsim.load_results(tmp_path).to_dict("records") == [
        {"experiment_name": n, "note": note, "hparams/loss": n, "phase": "-warm"} | shared
        for n, note in (("a", "=1+1"), ("b", "007"))
    ]
    metric = analysis_of(tmp_path).metric
    assert (metric.column, metric.maximize) == ("eval/mse", False)


def test_a_run_without_a_status_file_is_judged_by_its_rows(tmp_path):
    write_run(tmp_path, "whole", [0.1, 0.2])
    write_run(tmp_path, "early", [0.1, 0.9], total_rounds=9, target_accuracy=0.9)
    write_run(tmp_path, "short", [0.1, 0.2], total_rounds=9)
    write_run(tmp_path, "nan", [0.1, 0.1], columns={"eval/loss": [2.0, math.nan]})
    write_run(tmp_path, "gap", [0.1, None], columns={"eval/loss": [2.0, None]})
    lost = {"clients/trained": [None, 0], "clients/non_finite": [None, 5]}
    write_run(tmp_path, "lost", [0.1, 0.1], columns=lost)
    write_run(tmp_path, "told", [0.1, 0.2], status="pruned")
    assert {run.name: run.status for run in read_runs(tmp_path)} == {
        **dict.fromkeys(["whole", "early", "gap"], "done"),
        **dict.fromkeys(["nan", "lost"], "diverged"),
        "short": "unfinished",
        "told": "pruned",
    }


def test_files_that_are_being_written_do_no_harm(tmp_path):
    write_run(tmp_path, "a", [0.1, 0.2], status="running")
    write_run(tmp_path, "b", [], status="running", seed=1)
    (tmp_path / ".b.results.csv.bz2.partial").write_bytes(b"BZ")
    (tmp_path / "a.clients.jsonl").write_text('{"client": "x", "event": "empty"}\n{"cli')
    assert fedsim.load_results(tmp_path)[ACCURACY].tolist() == [0.1, 0.2]
    assert read_runs(tmp_path)[0].client_events() == {("x", "empty"): 1}


@pytest.mark.parametrize(
    ("suffix", "content", "cause"),
    [
        ("results.csv.bz2", b"junk", "as results"),
        ("results.csv.bz2", bz2.compress(b"round_num\n1\n")[:-5], "as results"),
        ("results.csv.bz2", bz2.compress(b"a,b\n1,2\n"), "no column round_num"),
        ("results.csv.bz2", bz2.compress(b"round_num\nx\n"), "as results"),
        ("hparams.csv", b"a;1\n", "a name and a value"),
        ("hparams.csv", b",0\nformat_version,2\n", "Upgrade fedsim"),
        ("status.json", b"[]", "a run's status"),
        ("status.json", b'{"format_version": 2}', "Upgrade fedsim"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, suffix, content, cause):
    write_run(tmp_path, "a", [0.1])
    (tmp_path / f"a.{suffix}").write_bytes(content)
    with pytest.raises(fedsim.InputError, match=f"a.{suffix}.*{cause}"):
        fedsim.load_results(tmp_path)


def test_the_folder_above_the_runs_points_to_them(tmp_path):
    write_run(tmp_path / "grid", "a", [0.1])
    with pytest.raises(fedsim.InputError, match=r"Did you mean .*grid\?"):
        fedsim.load_results(tmp_path)


@given(st.integers(0, 8), st.integers(0, 3))
def test_some_rounds_of_clients_scores_are_what_pandas_reads_of_them(tmp_path_factory, first, more):
    path = tmp_path_factory.mktemp("run") / "e.by_client.csv.bz2"
    parts = ["round_num,client,split,loss\n"]
    parts += [
        f"{n},a,{split},{n}\n{n},b,{split},0\n" for n in range(7) for split in "xy"[: 1 + n % 2]
    ]
    path.write_bytes(b"".join(bz2.compress(part.encode(), 1) for part in parts))
    rounds = range(first, first + more + 1)
    expected = pd.read_csv(path).query("round_num in @rounds")
    assert (
        run_files.read_client_scores(path, rounds).to_numpy().tolist()
        == expected.to_numpy().tolist()
    )
