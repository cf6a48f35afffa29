"""Checkpoints: a zip file of arrays and JSON, with a checksum on every member, and no pickle."""

import dataclasses
import json
import logging
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fedsim.base import files, zips
from fedsim.base.errors import InputError, TransientError, is_transient, later_format
from fedsim.training import interrupts
from fedsim.training.outputs.output import Output
from fedsim.training.run_state import NOT_STARTED, RunState

FORMAT_VERSION = 1
KEPT = 3  # Older checkpoints are removed.

_log = logging.getLogger(__name__)
_NAME = re.compile(r"round_(\d+)\.zip")


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """All that a run needs to go on after a round."""

    round_num: int
    state: Sequence[ArrayLike]  # The process's state, as the arrays of `process_state`.
    results: bytes  # The results file as it was.
    facts: dict[str, Any]  # JSON: what the run is, and what its loop remembers.
    client_states: Iterable[tuple[int, np.ndarray]] = ()  # They can be read only once, in turn.


class Checkpointer(Output):
    """Saves every `interval` rounds, and when the loop stops."""

    def __init__(
        self,
        folder: Path,
        interval: int,
        take: Callable[[RunState], Checkpoint],
        resumed_from: Checkpoint | None,
    ):
        self._folder = folder
        self._interval = interval
        self._take = take
        self._saved_round = resumed_from.round_num if resumed_from else NOT_STARTED

    def keep(self, state: RunState) -> None:
        if state.round_num > 0 and state.round_num % self._interval == 0:
            self.save(state)

    def finish(self, state: RunState) -> None:
        self.save(state)

    def save(self, state: RunState) -> None:
        """Saves this round, unless it has been saved."""
        if state.round_num == self._saved_round:
            return
        checkpoint = self._take(state)
        with interrupts.deferred():
            save(self._folder, checkpoint)
            self._saved_round = state.round_num


def save(folder: Path, checkpoint: Checkpoint) -> None:
    """Writes a checkpoint so that it survives the loss of the machine, and removes old ones."""
    header = {
        "format_version": FORMAT_VERSION,
        "round_num": checkpoint.round_num,
        "tensors": len(checkpoint.state),
        "facts": checkpoint.facts,
    }
    with files.writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        for draft in folder.glob(".*.partial"):  # Left by a run that was killed while saving.
            draft.unlink()
        path = folder / f"round_{checkpoint.round_num:06}.zip"
        with files.atomic(path, durable=True) as file, zipfile.ZipFile(file, "w") as archive:
            archive.writestr("checkpoint.json", json.dumps(header, indent=1))
            archive.writestr("results.csv.bz2", checkpoint.results)
            for index, array in enumerate(checkpoint.state):
                zips.write_array(archive, f"state/{index}.npy", array)
            for client, vector in checkpoint.client_states:
                zips.write_array(archive, f"clients/{client}.npy", vector)
        older = [path for number, path in _listing(folder) if number <= checkpoint.round_num]
        for path in older[KEPT:]:
            path.unlink()


def newest_round(folder: Path) -> int:
    """Returns the round of the newest checkpoint, by the files' names, or 0 if there is none."""
    return max((number for number, _ in _listing(folder)), default=0)


def load_newest(folder: Path) -> Checkpoint | None:
    """Returns the newest sound checkpoint, or None if none was ever saved."""
    listing = _listing(folder)
    unreadable = None
    for _, path in listing:
        try:
            return load(path)
        except InputError:
            raise
        except zips.DAMAGE as error:
            _log.warning("The checkpoint %s is damaged (%s), and is passed over.", path, error)
            if is_transient(error):
                unreadable = error
    if unreadable:
        raise TransientError(
            f"Cannot read the checkpoints in {folder}: {unreadable}. Nothing was changed. Check "
            "the disk and try again."
        ) from unreadable
    if listing:
        raise InputError(
            f"Every checkpoint in {folder} is damaged; nothing was changed. Restore one from a "
            "backup, or remove that folder to train again from the start."
        )
    return None


def load(path: Path) -> Checkpoint:
    """Reads one file. Clients' states are checked now, and read when they are asked for."""
    with zipfile.ZipFile(path) as archive:  # Reading a member verifies its CRC-32.
        header = json.loads(archive.read("checkpoint.json"))
        if header["format_version"] > FORMAT_VERSION:
            raise later_format(path)
        if damaged := archive.testzip():
            raise zipfile.BadZipFile(f"{damaged} fails its checksum")
        state = [zips.read_array(archive, f"state/{i}.npy") for i in range(header["tensors"])]
        results = archive.read("results.csv.bz2")
    return Checkpoint(header["round_num"], state, results, header["facts"], _client_states(path))


def _client_states(path: Path) -> Iterator[tuple[int, np.ndarray]]:
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            if name.startswith("clients/"):
                yield int(Path(name).stem), zips.read_array(archive, name)


def _listing(folder: Path) -> list[tuple[int, Path]]:
    """Returns each checkpoint's round and path, newest first."""
    matches = ((_NAME.fullmatch(path.name), path) for path in folder.glob("round_*.zip"))
    return sorted(((int(match[1]), path) for match, path in matches if match), reverse=True)
