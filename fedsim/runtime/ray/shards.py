"""Which worker takes which blocks. It needs neither Ray nor TensorFlow."""

import itertools
from collections.abc import Sequence

import numpy as np


def shards(sizes: Sequence[int], streams: Sequence[int]) -> list[range]:
    """Returns consecutive blocks for each worker, in proportion to its streams. Some may get none.

    A shard exceeds its share by at most one block. Neighbouring blocks can merge where they
    were made, so a worker returns few sums.

    Args:
      sizes: The bytes of each block.
      streams: The number of streams of each worker.
    """
    costs = np.maximum(np.asarray(sizes, np.float64), 1)
    block_middles = np.cumsum(costs) - costs / 2
    share_ends = np.cumsum(streams) / sum(streams) * costs.sum()
    ends = block_middles.searchsorted(share_ends).tolist()
    return [range(start, end) for start, end in itertools.pairwise([0, *ends])]
