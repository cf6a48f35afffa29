import json

import psutil

from tests.support import FEDSIM, assert_same_results, results_of, started

BROKEN = """
import os, signal

def raises(setup):
    raise KeyError("a slip")

def dies(setup):
    os.kill(os.getpid(), signal.SIGKILL)
"""


def statuses(folder):
    return {
        path.name.removesuffix(".status.json"): json.loads(path.read_text())
        for path in folder.glob("*.status.json")
    }


def test_failures_are_recorded_and_later_cells_equal_fedsim_train(
    command, train, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "broken.py").write_text(BROKEN)
    out, shared = tmp_path / "out", ["--total_rounds=6", "--model=2nn", "--jobs=1"]
    axes = {
        "algorithm": ["broken.py:dies", "broken.py:raises", "fedavg", "scaffold", "fedprox"],
        "client_learning_rate": ["0.1", "0.1", "1e30", "0.2", "0.1"],
        "memory_limit_mb": ["default"] * 4 + ["256"],  # The last needs a new process.
    }

    def grid(first, *more):
        listed = [f"--axis={name}={','.join(values[first:])}" for name, values in axes.items()]
        return command("grid", *shared, *listed, f"--together={','.join(axes)}", *more)

    status, printed = grid(0, "--client_batch_size=5")
    assert status == 1 and "2 of 5 runs crashed" in printed
    found = dict(sorted(statuses(out).items()))
    endings = [stored["status"] for stored in found.values()]
    assert endings == ["crashed", "crashed", "diverged", "done", "done"]
    died, raised, *_ = (stored["message"] for stored in found.values())
    assert "signal 9" in died and "in line 5: KeyError: 'a slip'" in raised
    name = list(found)[-1]
    train(
        algorithm="scaffold",
        client_learning_rate=0.2,
        total_rounds=6,
        model="2nn",
        client_batch_size=5,
    )
    assert_same_results(results_of(out, name), results_of(tmp_path))
    log = (out / "logs" / f"{name}.log").read_text()
    assert "round 6/6" in log and "other settings" not in log

    stamps = {path: path.stat().st_mtime_ns for path in out.glob("*.*") if path.is_file()}
    assert out / f"{name}.results.csv.bz2" in stamps
    status, printed = grid(2, "--client_batch_size=5")
    assert status == 0 and "3 cells, of which 3 are finished" in printed
    status, printed = grid(2, "--client_batch_size=6")
    assert status == 2 and "Cannot resume" in printed
    assert stamps == {path: path.stat().st_mtime_ns for path in stamps}


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_no_worker_outlives_a_signal_and_the_rerun_ends_the_same(
    command, train, tmp_path, wait_until
):
    out, name = tmp_path / "out", "grid-seed=1"
    flags = ["--model=linear", "--axis=seed=1", "--rounds_per_checkpoint=2", "--rounds_per_eval=9"]

    def saved():
        return max((int(p.stem[6:]) for p in out.glob("checkpoints/*/round_*.zip")), default=0)

    for stop, code, ending in (("kill", -9, "running"), ("terminate", 130, "interrupted")):
        endless = [*FEDSIM, "grid", *flags, f"--root_output_dir={out}", "--total_rounds=999999"]
        with started(endless) as process:
            wait_until(lambda before=saved(): saved() > before)  # noqa: B008
            family = psutil.Process(process.pid).children(recursive=True)
            getattr(process, stop)()
            assert process.wait(timeout=60) == code and len(family) == 2
        wait_until(lambda family=family: not any(map(is_alive, family)))
        assert statuses(out)[name]["status"] == ending

    rounds = saved() + 2
    assert command("grid", *flags, f"--total_rounds={rounds}")[0] == 0
    assert (out / "logs" / f"{name}.log").read_text().count("Resuming after") == 2
    train(seed=1, total_rounds=rounds, rounds_per_eval=9)
    assert_same_results(results_of(out, name), results_of(tmp_path))
