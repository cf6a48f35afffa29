"""What clients keep between rounds, on disk, so that it need not fit in memory."""

import os
import tempfile
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from fedsim.base import files
from fedsim.base.arrays import empty_aligned

_NO_SLOT = -1


class _SlotFile:
    """A file of float32 vectors, each in a numbered slot. Several threads may use it at once."""

    def __init__(self, size: int, folder: Path):
        self._size = size
        self._slot_bytes = 4 * size
        self._folder = folder
        with files.writing(folder):
            # It has no name, so the system removes it however the run ends.
            self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115

    def read(self, slots: np.ndarray) -> np.ndarray:
        """Returns a row for each slot, with zeros for `_NO_SLOT`."""
        rows = empty_aligned((len(slots), self._size), np.float32)
        descriptor = self._file.fileno()
        for row, slot in zip(rows, slots.tolist(), strict=True):
            if slot == _NO_SLOT:
                row.fill(0)
                continue
            rest = row.data.cast("B")
            end = (slot + 1) * self._slot_bytes
            while rest:  # One call moves at most 2 GB.
                count = os.preadv(descriptor, [rest], end - len(rest))
                assert count, "A slot is read only after it has been written."
                rest = rest[count:]
        return rows

    def write(self, slots: np.ndarray, rows: np.ndarray) -> None:
        """Writes each row to its slot. Neighbouring slots take one call, which is faster."""
        rows = np.ascontiguousarray(rows, np.float32)
        starts = np.flatnonzero(np.diff(slots, prepend=slots[:1]) != 1).tolist()
        descriptor = self._file.fileno()
        with files.writing(self._folder):
            for start, stop in zip(starts, [*starts[1:], len(slots)], strict=False):
                rest = rows[start:stop].data.cast("B")
                end = int(slots[start]) * self._slot_bytes + len(rest)
                while rest:  # A write that was cut short says why on the next try.
                    rest = rest[os.pwrite(descriptor, rest, end - len(rest)) :]


class Draft:
    """The vectors that some clients end a round with. They overwrite none that is in use.

    Attributes:
      slots: Each member's slot, or `_NO_SLOT` until its vector has been written.
    """

    def __init__(self, file: _SlotFile, clients: np.ndarray, free_slots: np.ndarray):
        self.clients = clients
        self.slots = np.full(len(clients), _NO_SLOT)
        self._file = file
        self._free_slots = free_slots
        self._lock = threading.Lock()

    def write(self, members: np.ndarray, rows: np.ndarray) -> None:
        """Writes the vectors of these members of `clients`. Several threads may call it at once."""
        with self._lock:
            new = members[self.slots[members] == _NO_SLOT]
            self.slots[new] = self._free_slots[: len(new)]
            self._free_slots = self._free_slots[len(new) :]
        self._file.write(self.slots[members], rows)


class ClientStates:
    """A float32 vector for each client, which an algorithm knows as `client.memory`.

    It is zeros until it is set. A round writes a `draft`, and `propose` lets `load` see that. Only
    `commit` lets checkpoints see it, so a run that is interrupted still has a whole round to save.

    Attributes:
      versions: For each client, how often its vector has been committed.
    """

    def __init__(self, size: int, num_clients: int, folder: Path | None):
        self.size = size
        self.bytes_a_client = 4 * size
        self.versions = np.zeros(num_clients, np.int64)
        self._file = _SlotFile(size, folder or Path(tempfile.gettempdir()))
        self._committed = np.full(num_clients, _NO_SLOT)  # Each client's slot.
        self._latest = self._committed.copy()  # The same, with the proposed slots.
        self._proposed_clients = np.zeros(0, np.int64)
        self._free_slots = np.zeros(0, np.int64)
        self._num_slots = 0

    def load(self, clients: np.ndarray) -> np.ndarray:
        """Returns a row for each client, or zeros for -1. Several threads may call it at once."""
        return self._file.read(np.where(clients < 0, _NO_SLOT, self._latest[clients]))

    def load_committed(self, clients: np.ndarray) -> np.ndarray:
        """Does what `load` does, without the proposed vectors."""
        return self._file.read(self._committed[clients])

    def draft(self, clients: np.ndarray) -> Draft:
        """Commits the last round, and returns the room for these clients' next vectors."""
        self.commit()
        missing = max(0, len(clients) - len(self._free_slots))
        new_slots = np.arange(self._num_slots, self._num_slots + missing)
        self._num_slots += missing
        self._free_slots = np.concatenate([self._free_slots, new_slots])
        return Draft(self._file, clients, self._free_slots)

    def propose(self, draft: Draft, left_out: Sequence[int] = ()) -> None:
        """Takes the vectors of the latest draft, except for those of the clients `left_out`."""
        is_taken = (draft.slots != _NO_SLOT) & ~np.isin(draft.clients, left_out)
        self._proposed_clients = np.unique(draft.clients[is_taken])
        self._latest[draft.clients[is_taken]] = draft.slots[is_taken]

    def commit(self) -> None:
        """Makes the proposed vectors final, and frees the slots of those that they replace."""
        clients = self._proposed_clients
        if not len(clients):
            return
        replaced = self._committed[clients]
        unused = np.setdiff1d(self._free_slots, self._latest[clients], assume_unique=True)
        self._free_slots = np.sort(np.concatenate([unused, replaced[replaced != _NO_SLOT]]))
        self._committed[clients] = self._latest[clients]
        self.versions[clients] += 1
        self._proposed_clients = clients[:0]

    def set(self, clients: np.ndarray, rows: np.ndarray) -> None:
        """Commits a row for each client."""
        draft = self.draft(clients)
        draft.write(np.arange(len(clients)), rows)
        self.propose(draft)
        self.commit()

    def update(self, vectors: Iterable[tuple[int, ArrayLike]]) -> None:
        """Commits each client's vector, one after another."""
        for client, vector in vectors:
            self.set(np.array([client]), np.asarray(vector)[np.newaxis])
