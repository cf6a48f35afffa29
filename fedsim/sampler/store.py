"""One sampler's samples of one model: JSON Lines, a header and then a sample a line."""

import contextlib
import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from fedsim.base import files
from fedsim.base.errors import InputError, later_format
from fedsim.sampler.judging import Sample
from fedsim.training.outputs.generations import Generation

FORMAT_VERSION = 1


class Store:
    def __init__(self, root: Path, generation: Generation, identity: dict[str, Any]):
        self._header = {"model_id": generation.id, "sampler": identity}
        digest = hashlib.sha256(json.dumps(self._header, sort_keys=True).encode()).hexdigest()[:12]
        self.path = root / "samples" / generation.run / f"{generation.number:06}-{digest}.jsonl"
        self._lock = root / ".locks" / f".samples.{digest}"

    @contextlib.contextmanager
    def opened(self) -> Iterator[list[Sample]]:
        """Yields what is stored. A second process waits, and then goes on from the first's."""
        with files.writing(self.path):
            self._lock.parent.mkdir(exist_ok=True)
            lock = filelock.FileLock(self._lock).acquire()
        with lock:
            yield read(self.path) if self.path.exists() else []

    def add(self, sample: Sample) -> None:
        with files.writing(self.path):
            if not self.path.exists():
                self.path.parent.mkdir(parents=True, exist_ok=True)
                with files.atomic(self.path) as file:
                    file.write(_line({"format_version": FORMAT_VERSION} | self._header))
            with self.path.open("ab") as file:
                file.write(_line(sample._asdict()))


def read(path: Path) -> list[Sample]:
    """Removes the part of a line that a kill or a full disk may have left."""
    try:
        content = path.read_bytes()
        header, *lines = map(json.loads, content.split(b"\n")[:-1])
        is_later = header["format_version"] > FORMAT_VERSION
        samples = [] if is_later else [Sample(**line) for line in lines]
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(f"Cannot read {path} ({error}). Restore it, or remove it.") from error
    if is_later:
        raise later_format(path)
    if not content.endswith(b"\n"):
        with files.writing(path), path.open("rb+") as file:
            file.truncate(content.rfind(b"\n") + 1)
    return samples


def _line(content: dict[str, Any]) -> bytes:
    return json.dumps(content).encode() + b"\n"
