"""Random draws as pure functions of the run's seed, so that no generator carries state."""

import hashlib

import numpy as np


def derive(seed: int, purpose: str, *place: int) -> int:
    """Returns a 62-bit key for one purpose at one place, such as a round."""
    text = "/".join([str(seed), purpose, *map(str, place)])
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], "big") >> 2


def generator(seed: int, purpose: str, *place: int) -> np.random.Generator:
    """Returns a new generator for one purpose at one place."""
    return np.random.default_rng(derive(seed, purpose, *place))
