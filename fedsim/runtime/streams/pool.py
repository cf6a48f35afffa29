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
from fedsim.runtime.streams.merging import MergeTree, Span
from fedsim.windows.concurrency import ConcurrencyLimits
from fedsim.windows.out_of_memory import fit_alone, if_it_fits

# Blocks that may be finished and waiting to merge, for each stream. It bounds the memory.
_LOOKAHEAD = 4
_KIND_OF_WORK = "blocks"  # Streams have one limit on concurrency, for all their work.


class _StartedBlock(NamedTuple):
    members: np.ndarray
    future: futures.Future[PartialResult]


class StreamPool:
    """Threads that add up blocks of clients. Each thread is a stream, and keeps to one device."""

    def __init__(self, workers: int | None, devices: Sequence[str]):
        self.num_streams = workers or max(len(os.sched_getaffinity(0)), len(devices))
        self.devices = list(devices)[: self.num_streams]
        self._concurrency = ConcurrencyLimits()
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
        order = bound.starting_order(blocks)
        results = self.run_blocks(bound, [blocks[index] for index in order])
        tree = MergeTree(bound.merge)
        for result, index in zip(results, order, strict=False):
            tree.put(Span(index), result)
        return tree.total(bound.zero)

    def run_blocks(self, bound: BoundPass, blocks: list[np.ndarray]) -> Iterator[PartialResult]:
        """Yields each block's result, in the blocks' order. It stops early if no client fits."""
        bound.copy_to(self.devices)
        yield from self._results(bound, collections.deque(blocks))
        self._concurrency.passed(_KIND_OF_WORK, self.num_streams)

    def _results(
        self, bound: BoundPass, waiting: collections.deque[np.ndarray]
    ) -> Iterator[PartialResult]:
        started: collections.deque[_StartedBlock] = collections.deque()
        some_client_fitted = False
        try:
            while waiting or started:
                limit = self._concurrency.limit(_KIND_OF_WORK, _LOOKAHEAD * self.num_streams)
                while waiting and len(started) < limit:
                    members = waiting.popleft()
                    started.append(_StartedBlock(members, self._submit(bound, bound.zero, members)))
                block = started.popleft()
                result = if_it_fits(block.future.result)
                if result is None:
                    # Streams share an allocator, so a failure says nothing yet about a client.
                    _take_back(started, waiting)
                    result = self._add_one_by_one(bound, block.members)
                    none_fitted = result is bound.zero and not some_client_fitted
                    if none_fitted and self._skip_all_unless_smallest_fits(bound, waiting):
                        return
                if result is not bound.zero:
                    some_client_fitted = True
                yield result
        finally:
            for block in started:
                block.future.cancel()

    def _submit(
        self, bound: BoundPass, start: PartialResult, members: np.ndarray
    ) -> futures.Future[PartialResult]:
        return self._executor.submit(lambda: bound.add(start, members, self._thread.device))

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
            return self._submit(bound, start, np.array([member])).result()

        if bound.cohort is None:  # Only a cohort's members can be made to need less.
            return attempt(), False
        result, failed = fit_alone(attempt, bound.cohort, member)
        return result or start, failed

    def _skip_all_unless_smallest_fits(
        self, bound: BoundPass, waiting: collections.deque[np.ndarray]
    ) -> bool:
        """Tries the smallest waiting client. Returns whether it failed, and all were skipped.

        Trying each in turn would be slow, since every failure costs TensorFlow ten seconds.
        """
        members = [member for block in waiting for member in block.tolist() if bound.sizes[member]]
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
    started: collections.deque[_StartedBlock], waiting: collections.deque[np.ndarray]
) -> None:
    """Puts the started blocks back at the front of the queue, and waits until none is running."""
    waiting.extendleft(block.members for block in reversed(started))
    running = [block.future for block in started if not block.future.cancel()]
    futures.wait(running)
    started.clear()
