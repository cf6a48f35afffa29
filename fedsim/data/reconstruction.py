"""The task of an autoencoder, whose targets are its inputs."""

import dataclasses
import hashlib
import math

import numpy as np

from fedsim.base.task import Task
from fedsim.data.corpus import Corpus, Split


class _Reconstructed:
    def __init__(self, split: Split, inverted: bool):
        self.ids, self.sizes, self._split, self._inverted = split.ids, split.sizes, split, inverted

    def load(self, clients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x = self._split.load(clients)[0]
        x = x / np.float32(255) if x.dtype == np.uint8 else x
        x = 1 - x if self._inverted else x
        return x, x.reshape(len(x), *_targets(x.shape[1:]))


def _targets(shape: tuple[int, ...]) -> tuple[int, ...]:
    return Task("regression", shape, "float32", math.prod(shape)).label_shape


def of(corpus: Corpus, inverted: bool) -> Corpus:
    shape = corpus.task.input_shape
    splits: dict = {name: _Reconstructed(s, inverted) for name, s in corpus.splits().items()}
    origin = corpus.origin
    assert origin
    return dataclasses.replace(
        corpus,
        **splits,
        origin=origin._replace(encode=lambda *rows: _Reconstructed(origin.encode(*rows), inverted)),
        task=Task("regression", shape, "float32", math.prod(shape)),
        digest=hashlib.sha256(f"{corpus.digest} reconstructed {inverted}".encode()).hexdigest(),
        classes=(),
    )
