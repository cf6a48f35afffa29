"""Gives a stream several blocks in one call, since each call costs Python up to a millisecond.

The call merges its blocks as a `MergeTree` would. So jobs, unlike blocks, may depend on the number
of streams without changing a result.
"""

from typing import NamedTuple

import numpy as np

from fedsim.runtime.streams.merging import Span

_MAX_BYTES = 16 << 20  # A job's examples are in memory at once.


class Job(NamedTuple):
    """Consecutive blocks, each as its members, and the number of the first."""

    start: int
    blocks: list[np.ndarray]

    @property
    def span(self) -> Span:
        return Span(self.start, len(self.blocks))

    def singly(self) -> list["Job"]:
        """Returns a job for each of the blocks."""
        return [Job(number, [block]) for number, block in enumerate(self.blocks, self.start)]


def plan_jobs(
    blocks: list[np.ndarray], sizes: np.ndarray, num_streams: int, most_blocks: int
) -> list[Job]:
    """Returns long jobs first, and short ones at the end, so that the streams finish together."""
    costs = [int(sizes[block].sum()) for block in blocks]
    cost_left = sum(costs)
    jobs = []
    start = 0
    length = most_blocks  # It only ever halves, so it always divides `start`, as a span's must.
    while start < len(blocks):
        cost = sum(costs[start : start + length])
        leaves_work_for_others = cost * num_streams <= cost_left
        fits = cost <= _MAX_BYTES and start + length <= len(blocks)
        if length > 1 and not (fits and leaves_work_for_others):
            length //= 2
            continue
        jobs.append(Job(start, blocks[start : start + length]))
        start += length
        cost_left -= cost
    return jobs
