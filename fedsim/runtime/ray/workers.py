"""A worker on each node of the cluster, and another when one is lost. It needs no TensorFlow."""

from __future__ import annotations

import collections
import dataclasses
import logging
import time
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, cast

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from fedsim.base import files, interpreter
from fedsim.base.errors import InputError
from fedsim.runtime.config import MAX_WORKERS, MachineConfig
from fedsim.runtime.tensorflow_setup import load_tensorflow

if TYPE_CHECKING:
    from fedsim.runtime.ray.messages import Block, PassInputs, Reply

_log = logging.getLogger(__name__)

_SECONDS_TO_START = 120
_SECONDS_BETWEEN_POLLS = 0.05
_SECONDS_BETWEEN_SEARCHES = 5  # For nodes that have no worker.
_MAX_FAILED_STARTS = 3  # In a row, after which a node is left alone.


class FedsimWorker:
    """The Ray actor that runs on each node."""

    def start(self, config: MachineConfig) -> str:
        """Loads TensorFlow, and returns the versions that this node has."""
        interpreter.take_over()
        devices = load_tensorflow(config)
        from fedsim.runtime.ray.block_runner import BlockRunner

        self._runner = BlockRunner(config.workers, devices)
        return _versions()

    def run_blocks(self, inputs: PassInputs, blocks: list[Block]) -> Reply:
        """Trains or evaluates the clients of these blocks."""
        return self._runner.run(inputs, blocks)


@dataclasses.dataclass(eq=False)
class Worker:
    """The driver's handle on one `FedsimWorker`."""

    node: str  # Ray's id for its node.
    address: str
    streams: int
    actor: ray.actor.ActorHandle
    starting: ray.ObjectRef | None  # The reply to `start`, until it has come.


class WorkerGroup:
    """The workers of one run. Nodes that join the cluster later get one too."""

    def __init__(self, config: MachineConfig):
        self._config = config
        self._actor_class = ray.remote(FedsimWorker)
        self._workers: dict[str, Worker] = {}  # By node.
        self._failed_starts: collections.Counter[str] = collections.Counter()  # By node.
        self._last_failure: str | None = None
        self._waits_for_all = True
        self._next_search = 0.0
        self._start_missing_workers()
        if not self._workers:
            needed = "a CPU and a GPU" if config.device == "gpu" else "a CPU"
            raise InputError(f"No node of the Ray cluster offers {needed}. See `ray status`.")
        streams = sum(worker.streams for worker in self._workers.values())
        self.description = f"Ray, {streams} at a time on {len(self._workers)} node(s)"

    def close(self) -> None:
        """Ends every worker."""
        for worker in self._workers.values():
            ray.kill(worker.actor)

    def ready(self) -> list[Worker]:
        """Returns the workers that have started. Only the first call waits for all of them."""
        deadline = time.monotonic() + _SECONDS_TO_START
        while True:
            if not self._workers or time.monotonic() > self._next_search:
                self._start_missing_workers()
            for worker in list(self._workers.values()):
                self._poll_start(worker)
            ready = [worker for worker in self._workers.values() if worker.starting is None]
            wants_more = self._waits_for_all and len(ready) < len(self._workers)
            can_wait = bool(self._workers) and time.monotonic() <= deadline
            if ready and not (wants_more and can_wait):
                self._waits_for_all = False
                return ready
            if not can_wait:
                cause = "" if self._last_failure is None else f": {self._last_failure}"
                raise InputError(
                    f"No worker could be started on the Ray cluster{cause}. Check with `ray "
                    "status` that a node has fedsim and free CPUs (--workers asks for fewer), "
                    "and pass --resume."
                )
            time.sleep(_SECONDS_BETWEEN_POLLS)

    def remove_lost(self, worker: Worker) -> None:
        """Gives up on a worker that has stopped answering. Its node gets a new one later."""
        if self._workers.get(worker.node) is worker:
            _log.warning(f"Lost the Ray worker on {worker.address}. Its clients are done again.")
            self._remove(worker)

    def _remove(self, worker: Worker) -> None:
        del self._workers[worker.node]
        ray.kill(worker.actor)

    def _start_missing_workers(self) -> None:
        self._next_search = time.monotonic() + _SECONDS_BETWEEN_SEARCHES
        for node in ray.nodes():
            node_id = node["NodeID"]
            has_failed = self._failed_starts[node_id] >= _MAX_FAILED_STARTS
            if node["Alive"] and not has_failed and node_id not in self._workers:
                self._start_if_suitable(node_id, node["NodeManagerAddress"], node["Resources"])

    def _start_if_suitable(self, node_id: str, address: str, offered: Mapping[str, float]) -> None:
        num_cpus = int(min(offered.get("CPU", 0), self._config.workers or MAX_WORKERS))
        num_gpus = 0 if self._config.device == "cpu" else int(offered.get("GPU", 0))
        if not num_cpus or (self._config.device == "gpu" and not num_gpus):
            return
        on_this_node = NodeAffinitySchedulingStrategy(node_id, soft=False)
        actor_class = self._actor_class.options(
            num_cpus=num_cpus, num_gpus=num_gpus, scheduling_strategy=on_this_node
        )
        actor = cast("ray.actor.ActorHandle", actor_class.remote())
        config = MachineConfig(
            workers=num_cpus,
            device="gpu" if num_gpus else "cpu",
            memory_limit_mb=self._config.memory_limit_mb,
        )
        starting: ray.ObjectRef = actor.start.remote(config)
        self._workers[node_id] = Worker(node_id, address, num_cpus, actor, starting)

    def _poll_start(self, worker: Worker) -> None:
        """Marks a worker as ready, or removes it, if its reply to `start` has come."""
        if worker.starting is None:
            return
        finished, _ = ray.wait([worker.starting], timeout=0)
        if not finished:
            return
        try:
            versions = ray.get(worker.starting)
        except ray.exceptions.RayError as error:
            last_line = str(error).strip().rpartition("\n")[2].rstrip(".")
            _log.warning(f"The Ray worker on {worker.address} did not start: {last_line}.")
            self._last_failure = last_line
            self._failed_starts[worker.node] += 1
            self._remove(worker)
            return
        if versions != _versions():
            raise InputError(
                f"The Ray node {worker.address} has {versions}, but this machine has "
                f"{_versions()}. Install the same versions on every node."
            )
        worker.starting = None
        self._failed_starts[worker.node] = 0


def _versions() -> str:
    """Names what driver and workers must share to compile a computation to the same program."""
    digest = files.digest_of(Path(__file__).parents[1].rglob("*.py"))
    return f"TensorFlow {metadata.version('tensorflow')} and fedsim's runtime {digest[:8]}"
