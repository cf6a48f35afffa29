"""Clients' states in checkpoints: a file of those that changed, beside the earlier such files.

A checkpoint lists its files, oldest first, and a client's state is in the last that has one. A file
never changes. When under half of its rows are still current, the next file takes those over. So
the files of a checkpoint hold at most twice the states, and a run writes at most twice its changes.
"""

import contextlib
import re
import zipfile
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fedsim.base import files, zips
from fedsim.training.client_state import ClientStates

_NAME = re.compile(r"clients_(\d+)\.npz")
_CLIENTS = "clients.npy"
_VECTORS = "vectors.npy"
_BYTES_AT_ONCE = 1 << 20
_NO_FILE = -1


class StateFile(NamedTuple):
    """How a checkpoint names a file. A run that goes back may write another for the same round."""

    round_num: int
    num_rows: int
    checksums: list[int]  # The CRC-32 of each member.

    def path(self, folder: Path) -> Path:
        return _path(folder, self.round_num)


class SavedStates:
    """Knows which file has each of a run's client states, and which have changed since."""

    def __init__(self, states: ClientStates):
        self.states = states
        self._files: list[StateFile] = []
        self._saved_in = np.full(len(states.versions), _NO_FILE)  # The round of each one's file.
        self._saved_versions = states.versions.copy()

    def restore(self, folder: Path, listed: Sequence[StateFile]) -> None:
        """Sets the states to those of a checkpoint."""
        for file in reversed(listed):
            for clients, rows in _read(file.path(folder), self.states):
                is_current = self._saved_in[clients] == _NO_FILE
                self.states.set(clients[is_current], rows[is_current])
                self._saved_in[clients[is_current]] = file.round_num
        self._files = list(listed)
        self._saved_versions = self.states.versions.copy()

    @contextlib.contextmanager
    def saving(self, folder: Path, round_num: int) -> Iterator[list[StateFile]]:
        """Writes what has changed, and yields the files that the round's checkpoint must list."""
        versions = self.states.versions.copy()
        saved_in = np.where(versions == self._saved_versions, self._saved_in, _NO_FILE)
        num_current = np.bincount(saved_in[saved_in != _NO_FILE], minlength=round_num + 1)
        listed = [
            file
            for file in self._files
            if 2 * num_current[file.round_num] >= file.num_rows and file.path(folder).exists()
        ]
        is_listed = np.isin(saved_in, [file.round_num for file in listed])
        clients = np.flatnonzero((versions > 0) & ~is_listed)
        if len(clients):
            listed.append(_write(folder, round_num, clients, self.states))
            saved_in[clients] = round_num
        yield listed
        self._files = listed
        self._saved_in = saved_in
        self._saved_versions = versions


def verify(folder: Path, file: StateFile) -> None:
    """Raises one of `zips.DAMAGE` unless the file is there, and is the one that was written."""
    path = file.path(folder)
    try:
        with zipfile.ZipFile(path) as archive:
            if _checksums(archive) != file.checksums or archive.testzip():
                raise zipfile.BadZipFile("it fails its checksum")
    except zipfile.BadZipFile as error:
        raise zipfile.BadZipFile(f"{path.name}: {error}") from error


def remove_others(folder: Path, needed_rounds: Collection[int]) -> None:
    """Removes all files but those of these rounds."""
    for path in folder.glob("clients_*.npz"):
        match = _NAME.fullmatch(path.name)
        if match and int(match[1]) not in needed_rounds:
            path.unlink()


def _write(folder: Path, round_num: int, clients: np.ndarray, states: ClientStates) -> StateFile:
    header = {"descr": "<f4", "fortran_order": False, "shape": (len(clients), states.size)}
    path = _path(folder, round_num)
    with files.atomic(path, durable=True) as file, zipfile.ZipFile(file, "w") as archive:
        zips.write_array(archive, _CLIENTS, clients)
        with archive.open(_VECTORS, "w", force_zip64=True) as member:
            np.lib.format.write_array_header_1_0(member, header)
            for some_clients in _in_pieces(clients, states):
                member.write(states.load_committed(some_clients).data.cast("B"))
        return StateFile(round_num, len(clients), _checksums(archive))


def _read(path: Path, states: ClientStates) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields a few clients at a time, and their rows."""
    with zipfile.ZipFile(path) as archive:
        clients = zips.read_array(archive, _CLIENTS)
        with archive.open(_VECTORS) as member:
            np.lib.format.read_magic(member)
            np.lib.format.read_array_header_1_0(member)
            for some_clients in _in_pieces(clients, states):
                content = member.read(len(some_clients) * states.bytes_a_client)
                rows = np.frombuffer(content, np.float32).reshape(len(some_clients), states.size)
                yield some_clients, rows


def _in_pieces(clients: np.ndarray, states: ClientStates) -> Iterator[np.ndarray]:
    length = max(1, _BYTES_AT_ONCE // states.bytes_a_client)
    for start in range(0, len(clients), length):
        yield clients[start : start + length]


def _checksums(archive: zipfile.ZipFile) -> list[int]:
    return [member.CRC for member in archive.infolist()]


def _path(folder: Path, round_num: int) -> Path:
    return folder / f"clients_{round_num:06}.npz"
