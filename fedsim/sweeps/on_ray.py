"""Whole runs as Ray tasks. Each node must see the same data, code and output folder."""

import contextlib
import functools
from collections.abc import Iterable, Iterator, Mapping
from concurrent import futures
from pathlib import Path

from fedsim.base.errors import InputError
from fedsim.runtime.ray import cluster
from fedsim.sweeps.request import RunRequest, Submit
from fedsim.sweeps.worker import Worker
from fedsim.training.outputs.status import Status

_RETRIES = 3  # After the loss of a node; the run goes on from its newest checkpoint.
_SECONDS_TO_SAVE = 30


@contextlib.contextmanager
def submitter(address: str, cores_per_run: int, needs_gpu: bool) -> Iterator[tuple[Submit, int]]:
    """Yields a function that starts a run, and how many runs the cluster has room for.

    On leaving, the runs that are still going are cancelled, and get time to save.
    """
    needs = {"CPU": cores_per_run}
    if needs_gpu:
        needs["GPU"] = 1
    with cluster.connected(address) as ray:
        capacity = _capacity((node["Resources"] for node in ray.nodes() if node["Alive"]), needs)
        if not capacity:
            listed_needs = " and ".join(f"{count} {kind}" for kind, count in needs.items())
            raise InputError(
                f"No node of the cluster at {address} has what one run needs: {listed_needs}. "
                "Lower --workers, change --device, or add a node."
            )
        as_task = ray.remote(
            num_cpus=cores_per_run, num_gpus=needs.get("GPU", 0), max_retries=_RETRIES, max_calls=0
        )
        task = as_task(_run)
        submitted = []

        def submit(request: RunRequest) -> futures.Future[Status]:
            reference = task.remote(request)
            future = reference.future()
            submitted.append((reference, future))
            return future

        try:
            yield submit, capacity
        finally:
            unfinished = [reference for reference, future in submitted if not future.done()]
            for reference in unfinished:
                ray.cancel(reference)
            if unfinished:
                ray.wait(unfinished, num_returns=len(unfinished), timeout=_SECONDS_TO_SAVE)


def _capacity(node_resources: Iterable[Mapping[str, float]], needs: Mapping[str, int]) -> int:
    """Returns how many runs fit on the nodes at once. A run cannot span nodes."""
    total = 0
    for resources in node_resources:
        total += min(int(resources.get(kind, 0)) // count for kind, count in needs.items())
    return total


@functools.cache
def _worker() -> Worker:
    """Returns this process's worker. Ray reuses the process until the command ends."""
    return Worker()


def _run(request: RunRequest) -> Status:
    """The Ray task, which runs on a node."""
    working_dir = Path(request["working_dir"])
    root = working_dir / Path(request["options"]["root_output_dir"]).expanduser()
    if not (root / ".locks").is_dir() or not working_dir.is_dir():
        return Status("crashed", f"A node lacks {root} or {working_dir}. Share them with all.")
    worker = _worker()
    try:
        return worker.run(request)
    except KeyboardInterrupt:  # The task is cancelled.
        worker.interrupt()
        worker.wait()
        _worker.cache_clear()
        raise
