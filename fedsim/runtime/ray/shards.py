"""Which worker takes which blocks."""

from collections.abc import Sequence

import numpy as np


def shards(sizes: Sequence[int], streams: Sequence[int]) -> list[range]:
    """Returns consecutive blocks for each rank, in proportion to its streams. Some may get none.

    A shard exceeds its share by at most one block. Neighbouring blocks can merge where they
    were made, so a worker returns few sums.
    """
    costs = np.maximum(np.asarray(sizes, np.float64), 1)
    middles = np.cumsum(costs) - costs / 2
    ends = middles.searchsorted(np.cumsum(streams) / sum(streams) * costs.sum()).tolist()
    return list(map(range, [0, *ends], ends))
