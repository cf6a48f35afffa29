"""Whole runs as Kubernetes Jobs. A run's status file, on the shared volume, tells its end."""

import contextlib
from collections.abc import Iterator, Mapping
from concurrent import futures
from pathlib import Path
from typing import Any

from fedsim.jobs import cluster
from fedsim.jobs.template import Manifest, Template
from fedsim.runtime.config import has_local_streams
from fedsim.sweeps.request import Submit
from fedsim.training.config import anchored
from fedsim.training.flag_writing import arguments
from fedsim.training.layout import Layout
from fedsim.training.outputs import status
from fedsim.training.outputs.status import Status

DEFAULT_JOBS = 16


def manifest(template: Template, options: Mapping[str, Any]) -> Manifest:
    """Returns the Job that trains a run with these options, or resumes it."""
    root = Path(options["root_output_dir"]).expanduser().absolute()
    options = {**options, "root_output_dir": str(root), "resume": True}
    if has_local_streams(options):  # A pod sees all the cores of its node.
        options.setdefault("workers", 1)
    options = {name: anchored(name, value) for name, value in options.items()}
    return template.job(["train", *arguments(options)])


@contextlib.contextmanager
def submitter(
    template: Template, example_options: Mapping[str, Any], max_running: int
) -> Iterator[Submit]:
    """Connects to the cluster, and yields a function that starts a run as a Job.

    `example_options` are those of any one of the runs, whose Job the server checks first.
    """
    with (
        futures.ThreadPoolExecutor(max_running) as threads,
        cluster.connected(manifest(template, example_options), max_running) as submit_job,
    ):
        yield lambda request: threads.submit(_run, submit_job, template, request["options"])


def _run(submit_job: cluster.Submit, template: Template, options: dict[str, Any]) -> Status:
    layout = Layout.of(options["root_output_dir"], options["experiment_name"])
    written_before = _status_time(layout)

    def new_status() -> Status | None:
        if _status_time(layout) == written_before:
            return None  # The file may be that of an earlier, shorter run.
        return status.read(layout)

    def has_ended() -> bool:
        current = new_status()
        return current is not None and current.is_final

    submit_job(manifest(template, options), has_ended).result()
    return new_status() or Status("interrupted")


def _status_time(layout: Layout) -> int | None:
    """Returns when the run's status file was written, or None if it has none."""
    return layout.status.stat().st_mtime_ns if layout.status.exists() else None
