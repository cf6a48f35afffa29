"""What clients keep between rounds, on disk, so that it need not fit in memory."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fedsim.base import files


class Memories:
    """A float32 vector for each client, zeros until it is set. Checkpoints hold copies."""

    def __init__(self, size: int, folder: Path | None):
        self.size, self._folder = size, folder or Path(tempfile.gettempdir())
        self._slots: dict[int, int] = {}
        self._proposed: dict[int, Any] = {}
        with files.writing(self._folder):
            # It has no name, so the system removes it however the run ends.
            self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115

    def close(self) -> None:
        self._file.close()

    def load(self, clients: np.ndarray) -> np.ndarray:
        """Threads call it at once."""
        vectors = np.zeros((len(clients), self.size), np.float32)
        for vector, client in zip(vectors, clients.tolist(), strict=True):
            if client in self._proposed:
                vector[:] = self._proposed[client]
            elif client in self._slots:
                os.preadv(self._file.fileno(), [vector.data], self._slots[client])
        return vectors

    def propose(self, vectors: dict[int, Any]) -> None:
        """Sets a round's vectors. `items` leaves them out until the whole round is committed."""
        self.commit()
        self._proposed = vectors

    def commit(self) -> None:
        self.update(self._proposed.items())
        self._proposed = {}

    def update(self, vectors: Iterable[tuple[int, np.ndarray]]) -> None:
        with files.writing(self._folder):
            for client, vector in vectors:
                self._file.seek(self._slots.setdefault(client, 4 * self.size * len(self._slots)))
                self._file.write(np.asarray(vector, np.float32).data)
            self._file.flush()

    def items(self) -> Iterator[tuple[int, np.ndarray]]:
        for client, slot in sorted(self._slots.items()):
            yield client, np.frombuffer(os.pread(self._file.fileno(), 4 * self.size, slot), "f4")
