"""McMahan et al. (2017): sort by label, cut into equal shards, deal a few to each client."""

from typing import Any

import numpy as np

from fedsim.base.errors import InputError


def deal(
    labels: np.ndarray, sizes: np.ndarray, config: Any, rng: np.random.Generator
) -> np.ndarray:
    clients = len(sizes)
    shards = clients * config.shards_per_client
    if shards > len(labels):
        raise InputError(
            f"{len(labels)} examples cannot fill {shards} shards. "
            "Lower --num_clients or --shards_per_client."
        )
    ranks = labels.argsort(kind="stable").argsort()
    return (rng.permutation(shards) % clients)[ranks * shards // len(labels)]
