"""A worker on each node of the cluster, and another when one is lost. It needs no TensorFlow."""

import dataclasses
import hashlib
import logging
import time
from importlib import metadata
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from fedsim.base import interpreter
from fedsim.base.errors import InputError
from fedsim.runtime.config import MachineConfig
from fedsim.runtime.tensorflow_setup import load_tensorflow

_log = logging.getLogger(__name__)
_SECONDS_TO_START = 120
_SECONDS_BETWEEN_SEARCHES = 5  # For nodes that have no worker.
_FAILED_STARTS = 3  # In a row, after which a node is left alone.


def _edition() -> str:
    """Driver and workers each compile a computation, and must come to the same program."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    return f"TensorFlow {metadata.version('tensorflow')} and fedsim's runtime {digest[:8]}"


class FedsimWorker:
    def start(self, config: MachineConfig) -> str:
        interpreter.take_over()
        devices = load_tensorflow(config)
        from fedsim.runtime.ray.node import Node

        self._node = Node(config.workers, devices)
        return _edition()

    def work(self, common: Any, blocks: Any) -> Any:
        return self._node.work(common, blocks)


@dataclasses.dataclass(eq=False)
class Worker:
    node: str
    address: str
    streams: int
    actor: Any
    starting: Any  # The reply to `start`, until it has come.


class Crew:
    def __init__(self, config: MachineConfig):
        self._config = config
        self._class: Any = ray.remote(FedsimWorker)
        self._workers: dict[str, Worker] = {}
        self._failed_starts: dict[str, int] = {}
        self._patient, self._last_failure = True, ""
        self._hire()
        if not self._workers:
            needed = "a CPU and a GPU" if config.device == "gpu" else "a CPU"
            raise InputError(f"No node of the Ray cluster offers {needed}. See `ray status`.")
        streams = sum(worker.streams for worker in self._workers.values())
        self.description = f"Ray, {streams} at a time on {len(self._workers)} node(s)"

    def close(self) -> None:
        for worker in self._workers.values():
            ray.kill(worker.actor)

    def ready(self) -> list[Worker]:
        """The workers by rank. At first it waits for all of them, and later only if it has none."""
        deadline = time.monotonic() + _SECONDS_TO_START
        while True:
            if not self._workers or time.monotonic() > self._next_search:
                self._hire()
            self._admit()
            ready = [worker for worker in self._workers.values() if not worker.starting]
            hopeless = not self._workers or time.monotonic() > deadline
            if ready and (hopeless or not self._patient or len(ready) == len(self._workers)):
                self._patient = False
                return ready
            if hopeless:
                raise InputError(
                    f"No worker could be started on the Ray cluster{self._last_failure}. Check "
                    "with `ray status` that a node has fedsim and free CPUs (--workers asks for "
                    "fewer), and pass --resume."
                )
            time.sleep(0.05)

    def lose(self, worker: Worker) -> None:
        if self._workers.get(worker.node) is worker:
            _log.warning(f"Lost the Ray worker on {worker.address}. Its clients are done again.")
            ray.kill(self._workers.pop(worker.node).actor)

    def _hire(self) -> None:
        self._next_search = time.monotonic() + _SECONDS_BETWEEN_SEARCHES
        for node in ray.nodes():
            name, offered = node["NodeID"], node["Resources"]
            cpus = int(min(offered.get("CPU", 0), self._config.workers or 1024))
            gpus = 0 if self._config.device == "cpu" else int(offered.get("GPU", 0))
            suits = node["Alive"] and cpus and (gpus or self._config.device != "gpu")
            given_up = self._failed_starts.get(name, 0) >= _FAILED_STARTS
            if suits and not given_up and name not in self._workers:
                here = NodeAffinitySchedulingStrategy(name, soft=False)
                options = self._class.options(
                    num_cpus=cpus, num_gpus=gpus, scheduling_strategy=here
                )
                actor, device = options.remote(), "gpu" if gpus else "cpu"
                limit = self._config.memory_limit_mb
                config = MachineConfig(workers=cpus, device=device, memory_limit_mb=limit)
                address, starting = node["NodeManagerAddress"], actor.start.remote(config)
                self._workers[name] = Worker(name, address, cpus, actor, starting)

    def _admit(self) -> None:
        for worker in list(self._workers.values()):
            if not (worker.starting and ray.wait([worker.starting], timeout=0)[0]):
                continue
            try:
                edition = ray.get(worker.starting)
            except ray.exceptions.RayError as error:
                cause = str(error).strip().rpartition("\n")[2].rstrip(".")
                _log.warning(f"The Ray worker on {worker.address} did not start: {cause}.")
                self._last_failure = f": {cause}"
                self._failed_starts[worker.node] = self._failed_starts.get(worker.node, 0) + 1
                ray.kill(self._workers.pop(worker.node).actor)
                continue
            if edition != _edition():
                raise InputError(
                    f"The Ray node {worker.address} has {edition}, but this machine has "
                    f"{_edition()}. Install the same versions on every node."
                )
            worker.starting, self._failed_starts[worker.node] = None, 0
