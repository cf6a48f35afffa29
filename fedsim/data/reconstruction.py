"""The task of an autoencoder, whose targets are its inputs."""

import dataclasses
import hashlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fedsim.base.task import Task
from fedsim.data.corpus import Corpus, Split
from fedsim.data.groups import Groups
from fedsim.data.store.stored import Stored


def of(corpus: Corpus, inverted: bool) -> Corpus:
    """Returns the corpus with each example as its own target, after `1 - x` if `inverted`."""
    origin = corpus.origin
    assert origin

    def encode(source: Stored, ids: Sequence[str], groups: Groups) -> Split:
        return _ReconstructedSplit(origin.encode(source, ids, groups), inverted)

    splits: dict[str, Any] = {
        name: _ReconstructedSplit(split, inverted) for name, split in corpus.splits().items()
    }
    return dataclasses.replace(
        corpus,
        **splits,
        origin=origin._replace(encode=encode, reconstruct="inverted" if inverted else "inputs"),
        task=_task(corpus.task.input_shape),
        digest=hashlib.sha256(f"{corpus.digest} reconstructed {inverted}".encode()).hexdigest(),
        classes=(),
    )


def inputs(x: np.ndarray, inverted: bool) -> np.ndarray:
    """Returns encoded examples as the autoencoder gets them."""
    if x.dtype == np.uint8:
        x = x / np.float32(255)
    return 1 - x if inverted else x


class _ReconstructedSplit:
    def __init__(self, split: Split, inverted: bool):
        self.ids = split.ids
        self.sizes = split.sizes
        self._split = split
        self._inverted = inverted

    def load(self, clients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, _ = self._split.load(clients)
        x = inputs(x, self._inverted)
        return x, x.reshape(len(x), *_task(x.shape[1:]).label_shape)


def _task(input_shape: tuple[int, ...]) -> Task:
    return Task("regression", input_shape, "float32", num_outputs=math.prod(input_shape))
