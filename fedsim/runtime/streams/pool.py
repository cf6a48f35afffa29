"""Streams of clients on threads and devices, and what happens when one runs out of memory."""

import collections
import itertools
import os
import threading
from collections.abc import Iterator, Sequence
from concurrent import futures
from typing import NamedTuple

import numpy as np

from fedsim.runtime.clients import plan_blocks
from fedsim.runtime.streams.client_pass import BoundPass, PartialResult
from fedsim.runtime.streams.jobs import Job, plan_jobs
from fedsim.runtime.streams.merging import MergeTree, Span
from fedsim.runtime.streams.program import MAX_BLOCKS_A_CALL
from fedsim.windows.concurrency import ConcurrencyLimits
from fedsim.windows.out_of_memory import fit_alone, if_it_fits

# Jobs that may be finished and waiting to merge, for each stream. It bounds the memory.
_LOOKAHEAD = 4
_KIND_OF_WORK = "blocks"  # Streams have one limit on concurrency, for all their work.


class _StartedJob(NamedTuple):
    job: Job
    future: futures.Future[PartialResult]


class StreamPool:
    """Threads that add up blocks of clients. Each thread is a stream, and keeps to one device."""

    def __init__(self, workers: int | None, devices: Sequence[str]):
        self.num_streams = workers or max(len(os.sched_getaffinity(0)), len(devices))
        self.devices = list(devices)[: self.num_streams]
        self._concurrency = ConcurrencyLimits()
        self._most_blocks_a_job = MAX_BLOCKS_A_CALL
        self._thread = threading.local()
        devices_in_turn = itertools.cycle(self.devices)

        def assign_device() -> None:
            self._thread.device = next(devices_in_turn)

        self._executor = futures.ThreadPoolExecutor(
            self.num_streams, thread_name_prefix="fedsim", initializer=assign_device
        )

    def close(self) -> None:
        """Drops the blocks that have not started, without waiting for the others."""
        self._executor.shutdown(wait=False, cancel_futures=True)

    def run(self, bound: BoundPass) -> PartialResult:
        """Returns the total of all the clients of a pass."""
        blocks = plan_blocks(bound.sizes)
        if bound.adds_whole_blocks:
            jobs = plan_jobs(blocks, bound.sizes, self.num_streams, self._most_blocks_a_job)
        else:
            jobs = [Job(number, [blocks[number]]) for number in bound.starting_order(blocks)]
        tree = MergeTree(bound.merge)
        for span, result in self.run_jobs(bound, jobs):
            tree.put(span, result)
        return tree.total(bound.zero)

    def run_jobs(self, bound: BoundPass, jobs: list[Job]) -> Iterator[tuple[Span, PartialResult]]:
        """Yields the results of the jobs' blocks, in order. It stops early if no client fits."""
        bound.copy_to(self.devices)
        yield from self._results(bound, collections.deque(jobs))
        self._concurrency.passed(_KIND_OF_WORK, self.num_streams)

    def _results(
        self, bound: BoundPass, waiting: collections.deque[Job]
    ) -> Iterator[tuple[Span, PartialResult]]:
        started: collections.deque[_StartedJob] = collections.deque()
        some_client_fitted = False
        try:
            while waiting or started:
                limit = self._concurrency.limit(_KIND_OF_WORK, _LOOKAHEAD * self.num_streams)
                while waiting and len(started) < limit:
                    job = waiting.popleft()
                    started.append(_StartedJob(job, self._submit(bound, bound.zero, job.blocks)))
                job, future = started.popleft()
                result = if_it_fits(future.result)
                if result is None:
                    # Streams share an allocator, so a failure says nothing yet about a client.
                    _take_back(job, started, waiting)
                    self._most_blocks_a_job = 1  # Each further block holds sums of its own.
                    job = waiting.popleft()  # Its first block alone.
                    result = self._add_one_by_one(bound, job.blocks[0])
                    none_fitted = result is bound.zero and not some_client_fitted
                    if none_fitted and self._skip_all_unless_smallest_fits(bound, waiting):
                        return
                if result is not bound.zero:
                    some_client_fitted = True
                yield job.span, result
        finally:
            for _, future in started:
                future.cancel()

    def _submit(
        self, bound: BoundPass, start: PartialResult, blocks: list[np.ndarray]
    ) -> futures.Future[PartialResult]:
        members = np.concatenate(blocks)
        ends = list(itertools.accumulate(map(len, blocks)))
        return self._executor.submit(lambda: bound.add(start, members, self._thread.device, ends))

    def _add_one_by_one(self, bound: BoundPass, members: np.ndarray) -> PartialResult:
        """Retries a block that ran out of memory. If each client fits alone, runs fewer at once."""
        result = bound.zero
        some_client_failed = False
        for member in members.tolist():
            result, failed = self._add_alone(bound, result, member)
            if failed:
                some_client_failed = True
        if not some_client_failed and self.num_streams > 1:
            at_once = self._concurrency.limit(_KIND_OF_WORK, self.num_streams)
            self._concurrency.shrink(_KIND_OF_WORK, at_once)
        return result

    def _add_alone(
        self, bound: BoundPass, start: PartialResult, member: int
    ) -> tuple[PartialResult, bool]:
        """Adds a client with nothing else running. Also returns whether it ever failed."""

        def attempt() -> PartialResult:
            return self._submit(bound, start, [np.array([member])]).result()

        if bound.cohort is None:  # Only a cohort's members can be made to need less.
            return attempt(), False
        result, failed = fit_alone(attempt, bound.cohort, member)
        return result or start, failed

    def _skip_all_unless_smallest_fits(
        self, bound: BoundPass, waiting: collections.deque[Job]
    ) -> bool:
        """Tries the smallest waiting client. Returns whether it failed, and all were skipped.

        Trying each in turn would be slow, since every failure costs TensorFlow ten seconds.
        """
        blocks = [block for job in waiting for block in job.blocks]
        members = [member for block in blocks for member in block.tolist() if bound.sizes[member]]
        if not members:
            return False
        *larger, smallest = members
        result, _ = self._add_alone(bound, bound.zero, smallest)
        if result is not bound.zero:
            return False
        assert bound.cohort is not None
        for member in larger:
            bound.cohort.settle(member, fitted=False)
        return True


def _take_back(
    failed: Job, started: collections.deque[_StartedJob], waiting: collections.deque[Job]
) -> None:
    """Waits until nothing runs, and queues each unfinished block as a job of its own."""
    futures.wait([future for _, future in started if not future.cancel()])
    jobs = [failed, *(job for job, _ in started), *waiting]
    started.clear()
    waiting.clear()
    waiting.extend(single for job in jobs for single in job.singly())
