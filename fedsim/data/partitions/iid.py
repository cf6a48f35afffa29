"""Independent and identically distributed clients: the examples are shuffled and dealt."""

import numpy as np


def deal(labels: np.ndarray, sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Returns the client of each example, whatever its label."""
    owners = np.repeat(np.arange(len(sizes)), sizes)
    return rng.permutation(owners)
