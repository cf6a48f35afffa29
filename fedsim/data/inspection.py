"""One pass over a corpus's examples as a model gets them, for what a run should tell its user."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fedsim.base import seeds
from fedsim.data.corpus import Corpus, Split

_CHUNK_VALUES = 1 << 20


class Inspection(NamedTuple):
    """The range of the training inputs, and how much held-out data is also trained on."""

    lowest: float
    highest: float
    repeated: dict[str, int]  # For each held-out split, its examples that training has too.


def inspect(corpus: Corpus) -> Inspection:
    """Reads every example once, a few clients at a time."""
    values = math.prod(corpus.task.input_shape)
    labels = math.prod(corpus.task.label_shape)
    # Random sums of an example's bytes tell it from another but for a chance of 2^-32 at most.
    rng = seeds.generator(0, "fingerprints")
    factors = rng.integers(2**64, size=2 * values + 2 + labels, dtype=np.uint64)
    lowest = math.inf
    highest = -math.inf
    parts = [np.zeros(1, np.uint64)]
    for x, y in chunks(corpus.plain_train, values):
        lowest = min(lowest, float(x.min()))
        highest = max(highest, float(x.max()))
        parts.append(_fingerprints(x, y, factors))
    trained = np.sort(np.concatenate(parts))
    repeated = {}
    for name, split in corpus.splits().items():
        if name != "train":
            held_out = (_fingerprints(x, y, factors) for x, y in chunks(split, values))
            repeated[name] = sum(_count_among(part, trained) for part in held_out)
    return Inspection(lowest, highest, repeated)


def sample(corpus: Corpus) -> tuple[np.ndarray, np.ndarray]:
    """Returns x and the plain labels of the first few training clients."""
    return next(chunks(corpus.plain_train, math.prod(corpus.task.input_shape)))


def chunks(split: Split, values: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields x and y of a few clients at a time. `values` is the size of one example."""
    clients = np.flatnonzero(split.sizes)
    chunk_numbers = np.cumsum(split.sizes[clients]) * values // _CHUNK_VALUES
    boundaries = np.flatnonzero(np.diff(chunk_numbers)) + 1
    for chunk in np.split(clients, boundaries):
        if len(chunk):
            yield split.load(chunk)


def _fingerprints(x: np.ndarray, y: np.ndarray, factors: np.ndarray) -> np.ndarray:
    x = _as_integers(x)
    y = _as_integers(y)
    of_inputs = np.einsum("ij,j->i", x, factors[: x.shape[1]])
    of_labels = np.einsum("ij,j->i", y, factors[-y.shape[1] :])
    return of_inputs + of_labels


def _as_integers(array: np.ndarray) -> np.ndarray:
    """Views each example's bytes as a row of integers, four bytes to one where that fits."""
    rows = np.ascontiguousarray(array).reshape(len(array), -1).view(np.uint8)
    return rows if rows.shape[1] % 4 else rows.view(np.uint32)


def _count_among(values: np.ndarray, known: np.ndarray) -> int:
    """Counts the values that are in the sorted array `known`."""
    places = known.searchsorted(values).clip(max=len(known) - 1)
    return int(np.count_nonzero(known[places] == values))
