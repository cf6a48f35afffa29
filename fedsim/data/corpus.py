"""A corpus: the examples of each client, in splits, ready for a model."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from fedsim.base.arrays import take_rows
from fedsim.base.task import Task
from fedsim.data.atomizers.vocabulary import Vocabulary
from fedsim.data.division import Division
from fedsim.data.groups import Groups, spans
from fedsim.data.store.stored import Stored

SPLITS = ("train", "test", "validation", "unseen_test", "unseen_validation")


class Split(Protocol):
    """Clients, numbered from 0. A client may have no examples."""

    @property
    def ids(self) -> Sequence[str]: ...

    @property
    def sizes(self) -> np.ndarray: ...

    def load(self, clients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns x and y of these clients, one after another. Threads call it at once."""


class ArraySplit:
    """A split in memory, whose rows are grouped by client."""

    def __init__(self, ids: Sequence[str], sizes: np.ndarray, x: np.ndarray, y: np.ndarray):
        self.ids, self.sizes, self.x, self.y = ids, np.asarray(sizes, np.int64), x, y
        self._starts = np.cumsum(self.sizes) - self.sizes

    def load(self, clients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = spans(self._starts[clients], self.sizes[clients])
        return take_rows(self.x, rows), take_rows(self.y, rows)


class SharedSplit:
    """Some rows of arrays that all splits share, with the inputs encoded as they are loaded."""

    def __init__(
        self,
        ids: Sequence[str],
        groups: Groups,
        x: np.ndarray,
        y: np.ndarray,
        encode: Callable[[np.ndarray], np.ndarray] | None,
    ):
        self.ids, self.sizes, self._rows = ids, groups.sizes, groups.rows
        self._x, self._y, self._encode = x, y, encode
        self._starts = np.cumsum(self.sizes) - self.sizes

    def load(self, clients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = self._rows.take(spans(self._starts[clients], self.sizes[clients]))
        x = take_rows(self._x, rows)
        return self._encode(x) if self._encode else x, self._y.take(rows)


# Makes a split, whose clients have the given ids, of some rows of any stored corpus of one kind.
Encode = Callable[[Stored, Sequence[str], Groups], Split]


class Origin(NamedTuple):
    """How a corpus was made, with which another's examples can be put to its model."""

    stored: Stored
    division: Division
    encode: Encode
    inputs: dict[str, Any] | None = None  # JSON: the scaling and categories, if there are any.


@dataclasses.dataclass(frozen=True)
class Corpus:
    task: Task
    train: Split
    test: Split
    digest: str  # Equal digests mean equal examples, clients and splits.
    validation: Split | None = None  # Held-out examples of the training clients.
    unseen_test: Split | None = None  # Held-out clients.
    unseen_validation: Split | None = None
    partition: str = "natural"
    id: str | None = None  # Of the stored corpus.
    classes: tuple[str, ...] = ()  # The name of each class.
    vocabulary: Vocabulary | None = None
    language: str | None = None
    origin: Origin | None = None
    unscaled: tuple[str, ...] = ()  # "inputs" and "targets", if they are numbers left as they were.
    # The values that options took from the data, where none was given.
    inferred: dict[str, Any] = dataclasses.field(default_factory=dict)

    def splits(self) -> dict[str, Split]:
        return {name: split for name in SPLITS if (split := getattr(self, name)) is not None}
