import contextlib
import os
import signal
import sqlite3
import subprocess
import time
from pathlib import Path

import pytest

import fedsim.jobs
from tests.support import FEDSIM, assert_same_results, results_of, started

pytestmark = pytest.mark.needs("etcd", "kube-apiserver")

TEMPLATE = Path(fedsim.jobs.__file__).with_name("job.yaml").read_text()


def launched(root, *arguments):
    command = [*FEDSIM, *arguments, "--launcher=kubernetes", f"--root_output_dir={root.name}"]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return started(command, cwd=root.parent, **output)


def wait_for_jobs(api, count, process):
    deadline = time.monotonic() + 120
    while len(jobs := api.list_namespaced_job("default").items) < count:
        assert process.poll() is None, process.stdout.read()
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return jobs


def run_as_a_kubelet_would(job, cache):
    [container] = job.spec.template.spec.containers
    assert container.command == ["fedsim"]
    arguments = [argument.replace("$$", "$") for argument in container.args]
    environment = os.environ | {"FEDSIM_CACHE": str(cache)}
    subprocess.run([*FEDSIM, *arguments], check=True, cwd="/", env=environment)


def fail(api, job):
    now = "2026-01-01T00:00:00Z"
    ending = {"status": "True", "reason": "BackoffLimitExceeded", "message": "too many tries"}
    conditions = [ending | {"type": kind} for kind in ("FailureTarget", "Failed")]
    status = {"status": {"startTime": now, "conditions": conditions}}
    api.patch_namespaced_job_status(job.metadata.name, "default", status)


@pytest.mark.slow
def test_jobs_yield_the_local_match_even_if_their_launcher_is_killed(api, train, cli, tmp_path):
    train(experiment_name="$(HOME) 'e'", rounds_per_model=1)
    match = ["match", "$(HOME) 'e':1", "latest"]
    with launched(tmp_path, *match) as process:
        jobs = wait_for_jobs(api, 2, process)
    with launched(tmp_path, *match) as process:
        for job in jobs:
            assert not (tmp_path / "ratings.db").exists()
            run_as_a_kubelet_would(job, tmp_path / "pod")
        printed = process.communicate(timeout=60)[0]
    assert process.returncode == 0, printed
    assert wait_for_jobs(api, 2, process) == jobs

    def games():
        with contextlib.closing(sqlite3.connect(tmp_path / "ratings.db")) as database:
            return database.execute("SELECT * FROM games").fetchall()

    gathered = games()
    (tmp_path / "ratings.db").unlink()
    assert cli(*match).partition("Recorded")[0] in printed and games() == gathered != []


def test_a_grids_cells_are_jobs_and_a_failed_one_is_tried_again(api, train, tmp_path):
    grid = ["grid", "--axis=seed=0,1", "--model=linear", "--total_rounds=3"]
    with launched(tmp_path, *grid) as process:
        jobs = wait_for_jobs(api, 2, process)
        jobs.sort(key=lambda job: "--seed=1" in job.spec.template.spec.containers[0].args)
        fail(api, jobs[1])
        run_as_a_kubelet_would(jobs[0], tmp_path / "pod")
        printed = process.communicate(timeout=60)[0]
    assert process.returncode == 1 and "1 of 2 runs crashed" in printed
    assert "too many tries" in printed and "kubectl logs" in printed
    train()
    assert_same_results(results_of(tmp_path, "grid-seed=0"), results_of(tmp_path))

    with launched(tmp_path, *grid) as process:
        while {job.metadata.uid for job in wait_for_jobs(api, 2, process)} == {
            job.metadata.uid for job in jobs
        }:
            assert process.poll() is None
            time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    assert [job.metadata.uid for job in wait_for_jobs(api, 1, process)] == [jobs[0].metadata.uid]


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("image:", "imag:", "imag"),
        ("restartPolicy: Never", "restartPolicy: Always", "restartPolicy"),
        ("# namespace: research", "namespace: research", '"research" not found'),
    ],
)
def test_what_the_server_refuses_gets_its_message(old, new, message, api, train, tmp_path):
    train(rounds_per_model=1)
    (template := tmp_path / "job.yaml").write_text(TEMPLATE.replace(old, new))
    with launched(tmp_path, "match", "e:1", "e:2", f"--job_template={template}") as process:
        printed = process.communicate(timeout=60)[0]
    assert process.returncode == 2 and message in printed and "Traceback" not in printed
    assert not api.list_job_for_all_namespaces().items
