"""Whole runs as Kubernetes Jobs. A run's status file, on the shared volume, tells its end."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from concurrent import futures
from pathlib import Path
from typing import Any

from fedsim.jobs import cluster
from fedsim.jobs.template import Manifest, Template
from fedsim.runtime.config import has_local_streams
from fedsim.sweeps.values import spell
from fedsim.training.config import anchored
from fedsim.training.layout import Layout
from fedsim.training.outputs import status
from fedsim.training.outputs.status import Status

DEFAULT_JOBS = 16


def manifest(template: Template, options: Mapping[str, Any]) -> Manifest:
    root = Path(options["root_output_dir"]).expanduser().absolute()
    options = {**options, "root_output_dir": str(root), "resume": True}
    if has_local_streams(options):  # A pod sees all the cores of its node.
        options.setdefault("workers", 1)
    flags = [f"--{name}={spell(anchored(name, value))}" for name, value in options.items()]
    return template.job(["train", *flags])


@contextlib.contextmanager
def jobs(
    template: Template, example: Mapping[str, Any], slots: int
) -> Iterator[Callable[[dict[str, Any]], futures.Future[Status]]]:
    """Yields a function that submits an order. `example` holds the options of one."""
    with (
        futures.ThreadPoolExecutor(slots) as threads,
        cluster.connected(manifest(template, example), slots) as submit,
    ):
        yield lambda order: threads.submit(_run, submit, template, order["options"])


def _run(submit: cluster.Submit, template: Template, options: dict[str, Any]) -> Status:
    layout = Layout.of(options["root_output_dir"], options["experiment_name"])

    def written() -> int | None:
        return layout.status.stat().st_mtime_ns if layout.status.exists() else None

    def ending() -> Status | None:
        return status.read(layout) if written() != before else None  # Else a shorter run's.

    def has_ended() -> bool:
        return bool((found := ending()) and found.is_final)

    before = written()
    submit(manifest(template, options), has_ended).result()
    return ending() or Status("interrupted")
