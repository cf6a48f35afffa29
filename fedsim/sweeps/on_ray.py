"""Whole runs as Ray tasks. Each node must see the same data, code and output folder."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from concurrent import futures
from pathlib import Path
from typing import Any

from fedsim.base.errors import InputError
from fedsim.runtime.ray import cluster
from fedsim.sweeps.worker import Worker
from fedsim.training.outputs.status import Status

_RETRIES = 3  # After the loss of a node; the run goes on from its newest checkpoint.
_SECONDS_TO_SAVE = 30


@contextlib.contextmanager
def tasks(
    address: str, cores_each: int, fixed: Mapping[str, Any]
) -> Iterator[tuple[Callable[[dict[str, Any]], futures.Future[Status]], int]]:
    """Yields a function that submits an order, and how many the cluster has room for."""
    with cluster.connected(address) as ray:
        needs = {"CPU": cores_each} | ({"GPU": 1} if fixed.get("device") == "gpu" else {})
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        room = sum(min(int(has.get(kind, 0)) // needs[kind] for kind in needs) for has in nodes)
        if not room:
            raise InputError(
                f"No node of the cluster at {address} has what one run needs: "
                f"{' and '.join(f'{n} {kind}' for kind, n in needs.items())}. "
                "Lower --workers, change --device, or add a node."
            )
        task = ray.remote(
            num_cpus=cores_each, num_gpus=needs.get("GPU", 0), max_retries=_RETRIES, max_calls=0
        )(_run)
        submitted = []

        def submit(order: dict[str, Any]) -> futures.Future[Status]:
            reference = task.remote(order)
            submitted.append((reference, future := reference.future()))
            return future

        try:
            yield submit, room
        finally:
            unfinished = [reference for reference, future in submitted if not future.done()]
            for reference in unfinished:
                ray.cancel(reference)
            if unfinished:
                ray.wait(unfinished, num_returns=len(unfinished), timeout=_SECONDS_TO_SAVE)


@functools.cache
def _worker() -> Worker:
    """Ray reuses its process for later tasks, and ends it when the command ends."""
    return Worker()


def _run(order: dict[str, Any]) -> Status:
    root = Path(order["folder"], Path(order["options"]["root_output_dir"]).expanduser())
    if not (root / ".locks").is_dir() or not Path(order["folder"]).is_dir():
        return Status("crashed", f"A node lacks {root} or {order['folder']}. Share them with all.")
    try:
        return _worker().run(order)
    except KeyboardInterrupt:  # The task is cancelled.
        _worker().interrupt()
        _worker().wait()
        _worker.cache_clear()
        raise
