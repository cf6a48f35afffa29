"""Checkpoints: a zip file of arrays and JSON, with a checksum on every member, and no pickle.

What clients keep between rounds is in files beside it, which `state_files.py` writes.
"""

import dataclasses
import json
import logging
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fedsim.base import files, zips
from fedsim.base.errors import InputError, TransientError, is_transient, later_format
from fedsim.training import interrupts
from fedsim.training.outputs import state_files
from fedsim.training.outputs.output import Output
from fedsim.training.outputs.state_files import SavedStates, StateFile
from fedsim.training.run_state import NOT_STARTED, RunState

FORMAT_VERSION = 2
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
    client_states: SavedStates | None = None  # Those to save. `restore_clients` loads them.
    path: Path | None = None  # Of the file that it was loaded from.
    # What a run with a clock or a selection remembers, such as the updates that are on their way.
    clock: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)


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
    with files.writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        for draft in folder.glob(".*.partial"):  # Left by a run that was killed while saving.
            draft.unlink()
        if checkpoint.client_states:
            _remove_unlisted_state_files(folder)  # Such a run may have left one of those too.
            # Their file comes first, so that no checkpoint ever lists one that is not there.
            with checkpoint.client_states.saving(folder, checkpoint.round_num) as listed:
                _write(folder, checkpoint, listed)
        else:
            _write(folder, checkpoint, listed=[])
        older = [path for number, path in _listing(folder) if number <= checkpoint.round_num]
        for path in older[KEPT:]:
            path.unlink()
        if checkpoint.client_states:
            _remove_unlisted_state_files(folder)


def _write(folder: Path, checkpoint: Checkpoint, listed: list[StateFile]) -> None:
    header = {
        "format_version": FORMAT_VERSION,
        "round_num": checkpoint.round_num,
        "tensors": len(checkpoint.state),
        "clock": list(checkpoint.clock),
        "facts": checkpoint.facts,
        "state_files": [file._asdict() for file in listed],
    }
    path = folder / f"round_{checkpoint.round_num:06}.zip"
    with files.atomic(path, durable=True) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr("checkpoint.json", json.dumps(header, indent=1))
        archive.writestr("results.csv.bz2", checkpoint.results)
        for index, array in enumerate(checkpoint.state):
            zips.write_array(archive, f"state/{index}.npy", array)
        for name, array in checkpoint.clock.items():
            zips.write_array(archive, f"clock/{name}.npy", array)


def _remove_unlisted_state_files(folder: Path) -> None:
    needed_rounds: set[int] = set()
    for _, path in _listing(folder):
        try:
            with zipfile.ZipFile(path) as archive:
                needed_rounds.update(file.round_num for file in _listed_files(archive))
        except zips.DAMAGE as error:
            if is_transient(error):  # It may be sound, and need any of them.
                return
    state_files.remove_others(folder, needed_rounds)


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
    """Reads one checkpoint. Its clients' states are checked now, and read by `restore_clients`."""
    with zipfile.ZipFile(path) as archive:  # Reading a member verifies its CRC-32.
        header = json.loads(archive.read("checkpoint.json"))
        if header["format_version"] > FORMAT_VERSION:
            raise later_format(path)
        if damaged := archive.testzip():
            raise zipfile.BadZipFile(f"{damaged} fails its checksum")
        state = [zips.read_array(archive, f"state/{i}.npy") for i in range(header["tensors"])]
        names = header.get("clock", [])
        clock = {name: zips.read_array(archive, f"clock/{name}.npy") for name in names}
        results = archive.read("results.csv.bz2")
        for file in _listed_files(archive):
            state_files.verify(path.parent, file)
    return Checkpoint(header["round_num"], state, results, header["facts"], path=path, clock=clock)


def restore_clients(checkpoint: Checkpoint, saved: SavedStates) -> None:
    """Sets a run's client states to those of a checkpoint that has been loaded."""
    assert checkpoint.path
    with zipfile.ZipFile(checkpoint.path) as archive:
        saved.restore(checkpoint.path.parent, _listed_files(archive))
        saved.states.update(_states_of_version_1(archive))


def _listed_files(archive: zipfile.ZipFile) -> list[StateFile]:
    header = json.loads(archive.read("checkpoint.json"))
    return [StateFile(**fields) for fields in header.get("state_files", [])]


def _states_of_version_1(archive: zipfile.ZipFile) -> Iterator[tuple[int, np.ndarray]]:
    for name in archive.namelist():
        if name.startswith("clients/"):
            yield int(Path(name).stem), zips.read_array(archive, name)


def _listing(folder: Path) -> list[tuple[int, Path]]:
    """Returns each checkpoint's round and path, newest first."""
    matches = ((_NAME.fullmatch(path.name), path) for path in folder.glob("round_*.zip"))
    return sorted(((int(match[1]), path) for match, path in matches if match), reverse=True)
