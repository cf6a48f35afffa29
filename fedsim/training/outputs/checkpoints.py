"""Checkpoints: a zip file of arrays and JSON, with a checksum on every member, and no pickle."""

import dataclasses
import json
import logging
import re
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fedsim.base import files, zips
from fedsim.base.errors import InputError, TransientError, is_transient, later_format

FORMAT_VERSION = 1
KEPT = 3

_log = logging.getLogger(__name__)
_NAME = re.compile(r"round_(\d+)\.zip")


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    round_num: int
    state: list[Any]  # The process's state, as the arrays of `process_state`.
    results: bytes  # The results file as it was.
    facts: dict[str, Any]  # JSON: what the run is, and what its loop remembers.
    memories: Iterable[tuple[int, np.ndarray]] = ()  # Of clients with state; read once, in turn.


def save(folder: Path, checkpoint: Checkpoint) -> None:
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
            for group, arrays in (
                ("state", enumerate(checkpoint.state)),
                ("clients", checkpoint.memories),
            ):
                for i, array in arrays:
                    zips.write_array(archive, f"{group}/{i}.npy", array)
        older = [path for number, path in _listing(folder) if number <= checkpoint.round_num]
        for path in older[KEPT:]:
            path.unlink()


def newest_round(folder: Path) -> int:
    """By the files' names; 0 if there are none."""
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
    with zipfile.ZipFile(path) as archive:  # Reading a member verifies its CRC-32.
        header = json.loads(archive.read("checkpoint.json"))
        if header["format_version"] > FORMAT_VERSION:
            raise later_format(path)
        if damaged := archive.testzip():
            raise zipfile.BadZipFile(f"{damaged} fails its checksum")
        state = [zips.read_array(archive, f"state/{i}.npy") for i in range(header["tensors"])]
        results = archive.read("results.csv.bz2")
    return Checkpoint(header["round_num"], state, results, header["facts"], _memories(path))


def _memories(path: Path) -> Iterator[tuple[int, np.ndarray]]:
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            if name.startswith("clients/"):
                yield int(Path(name).stem), zips.read_array(archive, name)


def _listing(folder: Path) -> list[tuple[int, Path]]:
    """Newest first."""
    matches = ((_NAME.fullmatch(path.name), path) for path in folder.glob("round_*.zip"))
    return sorted(((int(match[1]), path) for match, path in matches if match), reverse=True)
