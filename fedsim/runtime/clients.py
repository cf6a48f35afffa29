"""The clients of one call, and the blocks in which they are worked through.

A client's *member* number is its position in the cohort.
"""

import abc
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from fedsim.windows.cohort import Batches
from fedsim.windows.concurrency import ConcurrencyLimits

# Enough blocks to keep a large machine busy, and few enough that Python's share stays small.
_TARGET_NUM_BLOCKS = 32
_MAX_CLIENTS_PER_BLOCK = 256
_MAX_BYTES_PER_BLOCK = 8 << 20


class Column(NamedTuple):
    """One tensor of several clients: stacked, or joined along its first axis at `bounds`."""

    values: np.ndarray
    bounds: np.ndarray | None = None

    def of(self, index: int) -> np.ndarray:
        """Returns the tensor of the client at this position."""
        if self.bounds is None:
            return self.values[index]
        return self.values[self.bounds[index] : self.bounds[index + 1]]


# Takes some members, and a row for each.
Receiver: TypeAlias = Callable[[np.ndarray, np.ndarray], None]


class Cohort(Sequence[Any]):
    """A value at clients that loads a block at a time, so that it is never in memory whole.

    Each of its items is one client's nest of arrays.

    Attributes:
      receiver: If a computation's only result at clients is a float32 vector, the runtime may
        hand it over here a block at a time, and return None for those clients. Threads call it at
        once. A member that is retried comes again, and may yet be left out.
    """

    receiver: Receiver | None = None

    @property
    @abc.abstractmethod
    def sizes(self) -> np.ndarray:
        """The bytes of each member's data, which also stand for its cost."""

    @abc.abstractmethod
    def pack(self, members: np.ndarray) -> list[Column]:
        """Returns a column for each tensor of the member type. Threads call it at once."""

    @abc.abstractmethod
    def shrink(self, member: int) -> bool:
        """Makes a member that ran out of memory need less. Returns False if it cannot."""

    @abc.abstractmethod
    def settle(self, member: int, fitted: bool) -> None:
        """Records whether a member fitted in memory on its own. One that did not is left out."""


class ExampleSource(Protocol):
    """What the runtime needs of a corpus's split."""

    @property
    def sizes(self) -> np.ndarray:
        """The number of examples of each client."""

    def load(self, clients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the inputs and the labels of these clients, one client after another."""


class Examples(NamedTuple):
    """The five tensors of `ClientData` for several clients, with x and y not yet loaded."""

    source: ExampleSource
    places: np.ndarray  # Each client's index in the source, or -1 if the source lacks it.
    numbers: np.ndarray  # Each client's number, as the algorithm sees it.
    batches: Batches

    @property
    def counts(self) -> np.ndarray:
        """The number of examples of each client."""
        return np.where(self.places >= 0, self.source.sizes[self.places], 0)

    def columns(self) -> list[Column]:
        """Loads the examples, and returns a column for each field of `ClientData`."""
        bounds = np.zeros(len(self.places) + 1, np.int64)
        np.cumsum(self.counts, out=bounds[1:])
        x, y = self.source.load(self.places[self.places >= 0])
        return [
            Column(x, bounds),
            Column(y, bounds),
            Column(self.numbers.astype(np.int64)),
            Column(self.batches.sizes.astype(np.int32)),
            Column(self.batches.windows.astype(np.int32)),
        ]


class Vectors(NamedTuple):
    """A float32 vector for each of several clients, not yet loaded."""

    load: Callable[[np.ndarray], np.ndarray]
    places: np.ndarray  # What `load` takes: an index for each client.

    def columns(self) -> list[Column]:
        """Loads the vectors, and returns them as one column."""
        return [Column(self.load(self.places))]


class CorpusCohort(Cohort):
    """A cohort that can say where its data are, so that lanes can keep a corpus on their device."""

    usual_size: int  # Few cohorts of the run are larger, so lanes compile for this many.
    lane_limits: ConcurrencyLimits  # What the run has learnt about how many lanes fit.
    min_lanes: int | None = None  # Set by lanes: the fewest that memory allowed, else the most.

    @abc.abstractmethod
    def describe(self, members: np.ndarray) -> list[Examples | Vectors]:
        """Returns the parts of the member type, in order, without loading them."""

    def pack(self, members: np.ndarray) -> list[Column]:
        return [column for part in self.describe(members) for column in part.columns()]


def plan_blocks(sizes: np.ndarray) -> list[np.ndarray]:
    """Cuts clients into blocks, longest first. Returns the members of each block.

    The blocks depend on the sizes alone, and their sums merge in this order. That is why the
    number of workers cannot change a result.
    """
    order = np.argsort(-sizes, kind="stable")
    cumulative_bytes = np.cumsum(sizes[order])
    budget = min(int(sizes.sum()) // _TARGET_NUM_BLOCKS, _MAX_BYTES_PER_BLOCK)
    blocks = []
    start = 0
    while start < len(order):
        bytes_before = cumulative_bytes[start] - sizes[order[start]]
        end = int(cumulative_bytes.searchsorted(bytes_before + budget, "right"))
        end = max(end, start + 1)
        end = min(end, start + _MAX_CLIENTS_PER_BLOCK)
        blocks.append(order[start:end])
        start = end
    return blocks
