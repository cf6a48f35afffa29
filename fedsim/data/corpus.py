"""A corpus: the examples of each client, in splits, ready for a model."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from fedsim.base.arrays import take_rows
from fedsim.base.task import Task
from fedsim.data.atomizers.vocabulary import Vocabulary
from fedsim.data.division import Division
from fedsim.data.groups import Groups, spans, starts_of
from fedsim.data.store.stored import Stored
from fedsim.data.subwords import SubwordEncoder
from fedsim.data.tokens import Tokens
from fedsim.data.words import WordEncoder
from fedsim.hub.tokenizer import Tokenizer

SPLITS = ("train", "test", "validation", "unseen_test", "unseen_validation")


class Split(Protocol):
    """Some clients, numbered from 0, with their examples. A client may have no examples."""

    @property
    def ids(self) -> Sequence[str]:
        """The id of each client."""

    @property
    def sizes(self) -> np.ndarray:
        """The number of examples of each client."""

    def load(self, clients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns x and y of these clients, one after another. Threads may call it at once."""


class ArraySplit:
    """A split with arrays of its own, whose rows are grouped by client."""

    def __init__(self, ids: Sequence[str], sizes: np.ndarray, x: np.ndarray, y: np.ndarray):
        self.ids = ids
        self.sizes = np.asarray(sizes, np.int64)
        self.x = x
        self.y = y
        self._starts = starts_of(self.sizes)

    def load(self, clients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns x and y of these clients, one after another."""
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
        self.ids = ids
        self.sizes = groups.sizes
        self._rows = groups.rows
        self._starts = starts_of(self.sizes)
        self._x = x
        self._y = y
        self._encode = encode

    def load(self, clients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns x and y of these clients, one after another."""
        rows = self._rows.take(spans(self._starts[clients], self.sizes[clients]))
        x = take_rows(self._x, rows)
        if self._encode:
            x = self._encode(x)
        return x, self._y.take(rows, axis=0)


class LabelledTextSplit:
    """A split of texts with labels, whose tokens are padded to rows as they are loaded."""

    def __init__(
        self,
        ids: Sequence[str],
        sizes: np.ndarray,
        texts: Tokens,
        y: np.ndarray,
        to_rows: Callable[[Tokens], np.ndarray],
    ):
        self.ids = ids
        self.sizes = sizes
        self._starts = starts_of(sizes)
        self._texts = texts
        self._y = y
        self._to_rows = to_rows

    def load(self, clients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns x and y of these clients, one after another."""
        rows = spans(self._starts[clients], self.sizes[clients])
        return self._to_rows(self._texts.take(rows)), take_rows(self._y, rows)


class WeightedSplit:
    """A split whose `y` is a float32 vector: the label, and then the example's weight."""

    def __init__(self, plain: Split, weights: np.ndarray):
        self.ids = plain.ids
        self.sizes = plain.sizes
        self._plain = plain
        self._weights = weights  # In the order of the split's examples.
        self._starts = starts_of(self.sizes)

    def load(self, clients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns x and y of these clients, one after another."""
        x, y = self._plain.load(clients)
        weights = self._weights.take(spans(self._starts[clients], self.sizes[clients]))
        return x, np.column_stack([y.astype(np.float32, copy=False), weights])


def without_weights(y: np.ndarray, task: Task) -> np.ndarray:
    """Returns the plain labels in the `y` of a weighted task's training split."""
    return y[:, :-1].reshape(len(y), *task.label_shape).astype(task.label_dtype)


class _UnweightedSplit:
    def __init__(self, weighted: Split, task: Task):
        self.ids = weighted.ids
        self.sizes = weighted.sizes
        self._weighted = weighted
        self._task = task

    def load(self, clients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, y = self._weighted.load(clients)
        return x, without_weights(y, self._task)


# Makes a split from some rows of a stored corpus, given the ids of their clients. The stored corpus
# may be another of the same kind, whose examples are then encoded as this one's are.
Encode = Callable[[Stored, Sequence[str], Groups], Split]


class Origin(NamedTuple):
    """How a corpus was made. With it, another corpus's examples can be put to this one's model."""

    stored: Stored
    division: Division
    encode: Encode
    inputs: dict[str, Any] | None = None  # The scaling and categories as JSON, if there are any.
    words: WordEncoder | SubwordEncoder | None = None  # What makes tokens of texts with labels.
    reconstruct: str | None = None  # The value of --reconstruct.
    has_gaps: bool = False  # Whether it is a table in which some input is missing.


@dataclasses.dataclass(frozen=True)
class Corpus:
    """All the data of a run: its task, and the clients of each split."""

    task: Task
    train: Split
    test: Split
    digest: str  # Equal digests mean equal examples, clients and splits.
    validation: Split | None = None  # Held-out examples of the training clients.
    unseen_test: Split | None = None  # Held-out clients.
    unseen_validation: Split | None = None
    partition: str = "natural"
    id: str | None = None  # The id of the stored corpus.
    classes: tuple[str, ...] = ()  # The name of each class.
    vocabulary: Vocabulary | Tokenizer | None = None  # Of a language model.
    language: str | None = None
    origin: Origin | None = None
    unscaled: tuple[str, ...] = ()  # "inputs" and "targets", if they are numbers left as they were.
    # The values that options took from the data, where none was given.
    inferred: dict[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def plain_train(self) -> Split:
        """The training split with plain labels, as the other splits have them."""
        return _UnweightedSplit(self.train, self.task) if self.task.weighted else self.train

    def splits(self) -> dict[str, Split]:
        """Returns the splits that this corpus has, by name."""
        splits = {name: getattr(self, name) for name in SPLITS}
        return {name: split for name, split in splits.items() if split is not None}
