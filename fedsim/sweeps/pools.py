"""Keeps a machine or a cluster busy with whole runs."""

import contextlib
import logging
import os
import queue
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from pathlib import Path
from typing import NamedTuple, TypeVar

from fedsim.base.errors import InputError
from fedsim.jobs.template import Template
from fedsim.runtime.config import has_local_streams
from fedsim.sweeps import in_process, on_kubernetes
from fedsim.sweeps.cells import Cell
from fedsim.sweeps.config import Options, PoolConfig
from fedsim.sweeps.progress import Progress
from fedsim.sweeps.request import RunRequest, Submit, TrialInfo
from fedsim.sweeps.worker import Worker
from fedsim.training import interrupts
from fedsim.training.layout import Layout
from fedsim.training.outputs import status
from fedsim.training.outputs.status import Status

_PoolConfigT = TypeVar("_PoolConfigT", bound=PoolConfig)

_log = logging.getLogger(__name__)


class Job(NamedTuple):
    """A cell to train. In a sweep it is also a trial."""

    cell: Cell
    trial: TrialInfo | None = None


class Pool:
    """Runs jobs through `submit`, up to `max_running` at once."""

    def __init__(self, submit: Submit, max_running: int, cores_per_run: int | None):
        self._submit = submit
        self._max_running = max_running
        self._cores_per_run = cores_per_run

    def run(self, next_job: Callable[[], Job | None]) -> Iterator[tuple[Job, Status]]:
        """Yields each job as it ends, with its status.

        It calls `next_job` whenever there is room, until that gives None and no job is running.
        """
        running: dict[futures.Future[Status], Job] = {}
        while True:
            while len(running) < self._max_running and (job := next_job()):
                running[self._submit(self._request(job))] = job
            if not running:
                return
            for future in futures.wait(running, return_when=futures.FIRST_COMPLETED).done:
                job = running.pop(future)
                error = future.exception()
                ending = Status.of(error) if error else future.result()
                if ending.status == "crashed":
                    ending = _record_crash(job.cell.layout, ending)
                yield job, ending

    def _request(self, job: Job) -> RunRequest:
        options = job.cell.options | {"resume": True}
        if self._cores_per_run and has_local_streams(options):
            options["workers"] = self._cores_per_run
        return RunRequest(options=options, trial=job.trial, working_dir=str(Path.cwd()))


def _record_crash(layout: Layout, crash: Status) -> Status:
    """Records a crash that the run itself could not: before its first round, or by a signal.

    Returns the status to report, which is "running" if another process has the run.
    """
    if status.read(layout) == crash:
        return crash
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(layout.locked())
        except InputError:
            return Status("running", "Another process has it.")
        recorded = status.read(layout)
        if not recorded or not recorded.is_final:  # A final status is still true of the files.
            status.record(layout, crash)
    return crash


@contextlib.contextmanager
def open_pool(
    options: Options[_PoolConfigT], num_runs: int, objects: Sequence[str], progress: Progress
) -> Iterator[Pool]:
    """Yields a pool of Ray tasks if there is an address, and otherwise of local processes.

    `objects` are the flags that hold Python objects. If there are any, the pool is this process.
    """
    config, fixed, ray_address = options
    if objects:
        progress.say(
            f"Running one at a time in this process, since {objects[0]} cannot be sent to another. "
            "To run several at once, give it as path.py:name."
        )
        if (config.jobs or 1) > 1:
            _log.warning("--jobs is not used, since %s is a Python object.", objects[0])
        with interrupts.raised():
            yield Pool(in_process.submit, max_running=1, cores_per_run=None)
        return

    needs_gpu = fixed.get("device") == "gpu"
    with interrupts.raised(), contextlib.ExitStack() as stack:
        if ray_address:
            from fedsim.sweeps import on_ray

            cores_per_run = fixed.get("workers", 1)
            submitter = on_ray.submitter(ray_address, cores_per_run, needs_gpu)
            submit, capacity = stack.enter_context(submitter)
            max_running = min(config.jobs or capacity, num_runs)
        else:
            jobs = config.jobs
            if jobs is None and needs_gpu:
                jobs = 1
            cores = len(os.sched_getaffinity(0))
            max_running, cores_per_run = divide_cores(cores, num_runs, jobs, fixed.get("workers"))
            submit = stack.enter_context(_local_submitter(max_running))
        unit = "cores" if cores_per_run > 1 else "core"
        progress.say(f"Running {max_running} at a time, each on {cores_per_run} {unit}.")
        yield Pool(submit, max_running, cores_per_run)


@contextlib.contextmanager
def open_kubernetes_pool(
    config: PoolConfig, template: Template, example: Cell, num_runs: int
) -> Iterator[Pool]:
    """Yields a pool that runs each cell as a Kubernetes Job. `example` is any of them."""
    max_running = min(config.jobs or on_kubernetes.DEFAULT_JOBS, num_runs)
    with (
        interrupts.raised(),
        on_kubernetes.submitter(template, example.options, max_running) as submit,
    ):
        yield Pool(submit, max_running, cores_per_run=None)


def divide_cores(
    cores: int, num_runs: int, jobs: int | None, workers: int | None
) -> tuple[int, int]:
    """Returns how many runs go at once, and the cores for each, given any --jobs and --workers."""
    if jobs is None:
        jobs = max(1, cores // (workers or 1))
    max_running = min(num_runs, jobs)
    if workers is None:
        workers = max(1, cores // max_running)
    return max_running, workers


@contextlib.contextmanager
def _local_submitter(num_workers: int) -> Iterator[Submit]:
    """Yields a function that starts a run in a worker process. A thread waits for each."""
    workers = [Worker() for _ in range(num_workers)]
    idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def run(request: RunRequest) -> Status:
        worker = idle.get()
        try:
            return worker.run(request)
        finally:
            idle.put(worker)

    with futures.ThreadPoolExecutor(num_workers) as threads, contextlib.ExitStack() as stack:
        for worker in workers:
            stack.callback(worker.kill)
        try:
            yield lambda request: threads.submit(run, request)
        finally:  # Runs get time to save, unless a second interrupt cuts this short.
            for worker in workers:
                worker.interrupt()
            for worker in workers:
                worker.wait()
