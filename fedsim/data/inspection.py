"""One pass over a corpus's examples as a model gets them, for what a run should tell its user."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fedsim.base import seeds
from fedsim.data.corpus import Corpus, Split

_CHUNK_VALUES = 1 << 20


class Inspection(NamedTuple):
    lowest: float  # Of the training inputs.
    highest: float
    repeated: dict[str, int]  # For each held-out split, its examples that training has too.


def inspect(corpus: Corpus) -> Inspection:
    values = math.prod(corpus.task.input_shape)
    # Random sums of an example's bytes tell it from another but for a chance of 2^-32 at most.
    factors = seeds.generator(0, "fingerprints").integers(2**64, size=2 * values + 2, dtype="u8")
    lowest, highest = math.inf, -math.inf
    trained = []
    for x, y in chunks(corpus.train, values):
        lowest = min(lowest, float(x.min()))
        highest = max(highest, float(x.max()))
        trained.append(_fingerprints(x, y, factors))
    known = np.sort(np.concatenate([*trained, np.zeros(1, "u8")]))
    repeated = {}
    for name, split in corpus.splits().items():
        if name != "train":
            found = (_fingerprints(x, y, factors) for x, y in chunks(split, values))
            repeated[name] = sum(_count_among(prints, known) for prints in found)
    return Inspection(lowest, highest, repeated)


def sample(corpus: Corpus) -> tuple[np.ndarray, np.ndarray]:
    """Returns x and y of the first few training clients."""
    return next(chunks(corpus.train, math.prod(corpus.task.input_shape)))


def chunks(split: Split, values: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields x and y of a few clients at a time. An example has so many `values`."""
    clients = np.flatnonzero(split.sizes)
    numbers = np.cumsum(split.sizes[clients]) * values // _CHUNK_VALUES
    for some in np.split(clients, np.flatnonzero(np.diff(numbers)) + 1):
        if len(some):
            yield split.load(some)


def _fingerprints(x: np.ndarray, y: np.ndarray, factors: np.ndarray) -> np.ndarray:
    x, y = _words(x), _words(y)
    of_inputs = np.einsum("ij,j->i", x, factors[: x.shape[1]])
    return of_inputs + np.einsum("ij,j->i", y, factors[-y.shape[1] :])


def _words(array: np.ndarray) -> np.ndarray:
    rows = np.ascontiguousarray(array).reshape(len(array), -1).view(np.uint8)
    return rows if rows.shape[1] % 4 else rows.view(np.uint32)


def _count_among(values: np.ndarray, known: np.ndarray) -> int:
    places = known.searchsorted(values).clip(max=len(known) - 1)
    return int(np.count_nonzero(known[places] == values))
