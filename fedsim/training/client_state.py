"""What clients keep between rounds, on disk, so that it need not fit in memory."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from fedsim.base import files


class ClientStates:
    """A float32 vector for each client, which an algorithm knows as `client.memory`.

    It is zeros until it is set. Checkpoints hold copies.
    """

    def __init__(self, size: int, folder: Path | None):
        self.size = size
        self.bytes_a_client = 4 * size
        self._folder = folder or Path(tempfile.gettempdir())
        self._offsets: dict[int, int] = {}  # Of each client's vector in the file.
        self._proposed: Mapping[int, ArrayLike] = {}
        with files.writing(self._folder):
            # It has no name, so the system removes it however the run ends.
            self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115

    def load(self, clients: np.ndarray) -> np.ndarray:
        """Returns a row for each client. Several threads may call it at once."""
        vectors = np.zeros((len(clients), self.size), np.float32)
        for vector, client in zip(vectors, clients.tolist(), strict=True):
            if client in self._proposed:
                vector[:] = self._proposed[client]
            elif client in self._offsets:
                os.preadv(self._file.fileno(), [vector.data], self._offsets[client])
        return vectors

    def propose(self, vectors: Mapping[int, ArrayLike]) -> None:
        """Sets a round's vectors. `items` leaves them out until the whole round is committed."""
        self.commit()
        self._proposed = vectors

    def commit(self) -> None:
        """Makes the proposed vectors final."""
        self.update(self._proposed.items())
        self._proposed = {}

    def update(self, vectors: Iterable[tuple[int, ArrayLike]]) -> None:
        """Writes each client's vector to the file."""
        with files.writing(self._folder):
            for client, vector in vectors:
                end_of_file = self.bytes_a_client * len(self._offsets)
                self._file.seek(self._offsets.setdefault(client, end_of_file))
                self._file.write(np.asarray(vector, np.float32).data)
            self._file.flush()

    def items(self) -> Iterator[tuple[int, np.ndarray]]:
        """Yields each client that has a committed vector, and that vector."""
        for client, offset in sorted(self._offsets.items()):
            content = os.pread(self._file.fileno(), self.bytes_a_client, offset)
            yield client, np.frombuffer(content, np.float32)
