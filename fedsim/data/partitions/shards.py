"""McMahan et al. (2017): sort by label, cut into equal shards, deal a few to each client."""

import numpy as np

from fedsim.base.errors import InputError


def deal(
    labels: np.ndarray, sizes: np.ndarray, rng: np.random.Generator, *, shards_per_client: int
) -> np.ndarray:
    """Returns the client of each example. Of `sizes`, only the number of clients is used."""
    num_clients = len(sizes)
    num_shards = num_clients * shards_per_client
    if num_shards > len(labels):
        raise InputError(
            f"{len(labels)} examples cannot fill {num_shards} shards. "
            "Lower --num_clients or --shards_per_client."
        )
    rank_by_label = labels.argsort(kind="stable").argsort()
    shard_of_example = rank_by_label * num_shards // len(labels)
    client_of_shard = rng.permutation(num_shards) % num_clients
    return client_of_shard[shard_of_example]
