"""Streams of clients on threads and devices, and what happens when one runs out of memory."""

import collections
import itertools
import os
import threading
from collections.abc import Iterator, Sequence
from concurrent import futures

import numpy as np

from fedsim.runtime.clients import plan_blocks
from fedsim.runtime.streams.client_pass import Fold, Partial
from fedsim.runtime.streams.merging import MergeTree
from fedsim.windows.crowding import Crowding
from fedsim.windows.out_of_memory import fit_alone, if_it_fits

# Blocks that may be finished and waiting to merge, for each stream. It bounds the memory.
_LOOKAHEAD = 4
_BLOCKS = "blocks"  # All the work of streams is of one kind.


class Streams:
    def __init__(self, workers: int | None, devices: Sequence[str]):
        self.count = workers or max(len(os.sched_getaffinity(0)), len(devices))
        self.devices = list(devices)[: self.count]
        self._thread, turns = threading.local(), itertools.cycle(self.devices)
        self._pool = futures.ThreadPoolExecutor(
            self.count, "fedsim", lambda: setattr(self._thread, "device", next(turns))
        )
        self._crowding = Crowding()

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def run(self, fold: Fold) -> Partial:
        blocks, tree = plan_blocks(fold.sizes), MergeTree(fold.merge)
        order = fold.starting_order(blocks)
        partials = self.partials(fold, [blocks[index] for index in order])
        for partial, index in zip(partials, order, strict=False):  # None comes if no client fits.
            tree.put(index, 1, partial)
        return tree.total(fold.zero)

    def partials(self, fold: Fold, blocks: list[np.ndarray]) -> Iterator[Partial]:
        """Yields each block's sums, in the blocks' order."""
        fold.copy_to(self.devices)
        yield from self._partials(fold, collections.deque(blocks))
        self._crowding.passed(_BLOCKS, self.count)

    def _partials(self, fold: Fold, waiting: collections.deque[np.ndarray]) -> Iterator[Partial]:
        started: collections.deque[tuple[np.ndarray, futures.Future]] = collections.deque()
        some_fit = False
        try:
            while waiting or started:
                room = self._crowding.limit(_BLOCKS, _LOOKAHEAD * self.count)
                while waiting and len(started) < room:
                    block = waiting.popleft()
                    started.append((block, self._pool.submit(self._add, fold, fold.zero, block)))
                block, future = started.popleft()
                partial = if_it_fits(future.result)
                if partial is None:
                    # Streams share an allocator, so a failure says nothing yet about a client.
                    waiting.extendleft(block for block, _ in reversed(started))
                    futures.wait([future for _, future in started if not future.cancel()])
                    started.clear()
                    partial = self._one_by_one(fold, block)
                    if partial is fold.zero and not some_fit and self._none_fits(fold, waiting):
                        return
                some_fit = some_fit or partial is not fold.zero
                yield partial
        finally:
            for _, future in started:
                future.cancel()

    def _add(self, fold: Fold, start: Partial, members: np.ndarray) -> Partial:
        return fold.add(start, members, self._thread.device)

    def _one_by_one(self, fold: Fold, block: np.ndarray) -> Partial:
        partial, blameless = fold.zero, True
        for member in block.tolist():
            partial, failed = self._alone(fold, partial, member)
            blameless = blameless and not failed
        if blameless and self.count > 1:
            self._crowding.shrink(_BLOCKS, self._crowding.limit(_BLOCKS, self.count))
        return partial

    def _alone(self, fold: Fold, start: Partial, member: int) -> tuple[Partial, bool]:
        """Adds a client with nothing else running. Also returns whether it ever failed."""

        def attempt() -> Partial:
            return self._pool.submit(self._add, fold, start, np.array([member])).result()

        if fold.cohort is None:  # Only a cohort's members can be made to need less.
            return attempt(), False
        partial, failed = fit_alone(attempt, fold.cohort, member)
        return partial or start, failed

    def _none_fits(self, fold: Fold, waiting: collections.deque[np.ndarray]) -> bool:
        """Tries the smallest client, since each failure costs TensorFlow ten seconds."""
        members = [m for block in waiting for m in block.tolist() if fold.sizes[m]]
        if not members or self._alone(fold, fold.zero, members[-1])[0] is not fold.zero:
            return False
        assert fold.cohort is not None
        for member in members[:-1]:
            fold.cohort.settle(member, fitted=False)
        return True
