"""Keeps a machine or a cluster busy with whole runs, and says how they ended."""

import collections
import contextlib
import os
import queue
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent import futures
from pathlib import Path
from typing import Any, NamedTuple

from fedsim.base.errors import FedsimError, InputError
from fedsim.jobs.template import Template
from fedsim.runtime.config import has_local_streams
from fedsim.sweeps import on_kubernetes
from fedsim.sweeps.cells import Cell
from fedsim.sweeps.config import PoolConfig
from fedsim.sweeps.worker import Worker
from fedsim.training import interrupts
from fedsim.training.outputs import status
from fedsim.training.outputs.status import Status

Submit = Callable[[dict[str, Any]], futures.Future[Status]]


class CrashedError(FedsimError):
    exit_status = 1


class Job(NamedTuple):
    cell: Cell
    trial: dict[str, Any] | None = None  # The arguments of `study.judge`.


class Pool:
    def __init__(self, submit: Submit, slots: int, cores_each: int | None):
        self._submit, self._slots, self._cores_each = submit, slots, cores_each

    def run(self, next_job: Callable[[], Job | None]) -> Iterator[tuple[Job, Status]]:
        """Asks for a job whenever there is room, until there is none and none is running."""
        running: dict[futures.Future[Status], Job] = {}
        while True:
            while len(running) < self._slots and (job := next_job()):
                options = job.cell.options | {"resume": True}
                if self._cores_each and has_local_streams(options):
                    options["workers"] = self._cores_each
                order = {"options": options, "trial": job.trial, "folder": str(Path.cwd())}
                running[self._submit(order)] = job
            if not running:
                return
            for future in futures.wait(running, return_when=futures.FIRST_COMPLETED).done:
                job = running.pop(future)
                yield job, _ending(job, future)


def _ending(job: Job, future: futures.Future[Status]) -> Status:
    """Records the crashes that a run could not: before its first round, or by a signal."""
    error, layout = future.exception(), job.cell.layout
    ending = Status.of(error) if error else future.result()
    if ending.status == "crashed" and status.read(layout) != ending:
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(layout.locked())
            except InputError:
                return Status("running", "Another process has it.")
            found = status.read(layout)
            if not (found and found.is_final):  # Else it is still true of the run's files.
                status.record(layout, ending)
    return ending


@contextlib.contextmanager
def opened(
    config: PoolConfig, fixed: Mapping[str, Any], runs: int, ray_address: str | None
) -> Iterator[Pool]:
    with contextlib.ExitStack() as stack:
        stack.enter_context(interrupts.raised())
        if ray_address:
            from fedsim.sweeps import on_ray

            each = fixed.get("workers", 1)
            submit, room = stack.enter_context(on_ray.tasks(ray_address, each, fixed))
            slots = min(config.jobs or room, runs)
        else:
            jobs = config.jobs or (1 if fixed.get("device") == "gpu" else None)
            slots, each = share(len(os.sched_getaffinity(0)), runs, jobs, fixed.get("workers"))
            submit = stack.enter_context(_processes(slots))
        print(f"Running {slots} at a time, each on {each} core{'s' * (each > 1)}.", flush=True)
        yield Pool(submit, slots, each)


@contextlib.contextmanager
def of_jobs(config: PoolConfig, template: Template, cells: Sequence[Cell]) -> Iterator[Pool]:
    slots = min(config.jobs or on_kubernetes.DEFAULT_JOBS, len(cells))
    with interrupts.raised(), on_kubernetes.jobs(template, cells[0].options, slots) as submit:
        yield Pool(submit, slots, None)


def share(cores: int, runs: int, jobs: int | None, workers: int | None) -> tuple[int, int]:
    """Returns the runs at once, and the cores for each."""
    slots = min(runs, jobs or max(1, cores // (workers or 1)))
    return slots, workers or max(1, cores // slots)


@contextlib.contextmanager
def _processes(count: int) -> Iterator[Submit]:
    workers, idle = [Worker() for _ in range(count)], queue.SimpleQueue[Worker]()
    for worker in workers:
        idle.put(worker)

    def run(order: dict[str, Any]) -> Status:
        worker = idle.get()
        try:
            return worker.run(order)
        finally:
            idle.put(worker)

    with futures.ThreadPoolExecutor(count) as threads, contextlib.ExitStack() as stack:
        for worker in workers:
            stack.callback(worker.kill)
        try:
            yield lambda order: threads.submit(run, order)
        finally:  # Runs get time to save, unless a second interrupt cuts this short.
            for worker in workers:
                worker.interrupt()
            for worker in workers:
                worker.wait()


def show(place: str, label: str, ending: Status) -> None:
    brief = ending.message.partition(":" if ending.status == "diverged" else "\n")[0]
    print(f"{place} {ending.status:<8} {label}  {brief}".rstrip(), flush=True)


def conclude(endings: Sequence[Status], root: Path, remedy: str) -> None:
    counts = collections.Counter(ending.status for ending in endings)
    print(
        f"\n{', '.join(f'{count} {name}' for name, count in counts.most_common())}.\n"
        f"Report:       fedsim report --root_output_dir={shlex.quote(str(root))}\n"
        f"TensorBoard:  tensorboard --logdir {shlex.quote(str(root / 'logdir'))}",
        flush=True,
    )
    if counts["crashed"]:
        logs = f"; see {root / 'logs'}" * (root / "logs").is_dir()
        raise CrashedError(f"{counts['crashed']} of {len(endings)} runs crashed{logs}. {remedy}")
