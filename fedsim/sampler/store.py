"""One sampler's samples of one model: JSON Lines, a header and then a sample a line."""

import contextlib
import hashlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path

import filelock

from fedsim.base import files
from fedsim.base.errors import InputError, later_format
from fedsim.sampler.checking import Sample
from fedsim.training.outputs.generations import Generation

FORMAT_VERSION = 1


class Store:
    """The file of samples for one generation and one `identity` of a sampler's config."""

    def __init__(self, root: Path, generation: Generation, identity: Mapping[str, object]):
        self._header = {"model_id": generation.id, "sampler": identity}
        digest = hashlib.sha256(json.dumps(self._header, sort_keys=True).encode()).hexdigest()[:12]
        self.path = root / "samples" / generation.run / f"{generation.number:06}-{digest}.jsonl"
        self._lock_path = root / ".locks" / f".samples.{digest}"

    @contextlib.contextmanager
    def opened(self) -> Iterator[list[Sample]]:
        """Locks the file, and yields its samples. A second process waits for the first."""
        with files.writing(self.path):
            self._lock_path.parent.mkdir(exist_ok=True)
            lock = filelock.FileLock(self._lock_path).acquire()
        with lock:
            yield read(self.path) if self.path.exists() else []

    def add(self, sample: Sample) -> None:
        """Appends a sample. Call it only while the store is opened."""
        with files.writing(self.path):
            if not self.path.exists():
                self.path.parent.mkdir(parents=True, exist_ok=True)
                with files.atomic(self.path) as file:
                    file.write(_json_line({"format_version": FORMAT_VERSION, **self._header}))
            with self.path.open("ab") as file:
                file.write(_json_line(sample._asdict()))


def read(path: Path) -> list[Sample]:
    """Returns a file's samples, and removes any part of a line that a kill or a full disk left."""
    try:
        content = path.read_bytes()
        *whole_lines, unfinished = content.split(b"\n")
        header, *records = map(json.loads, whole_lines)
        is_later = header["format_version"] > FORMAT_VERSION
        samples = [] if is_later else [Sample(**record) for record in records]
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(f"Cannot read {path} ({error}). Restore it, or remove it.") from error
    if is_later:
        raise later_format(path)
    if unfinished:
        with files.writing(path), path.open("rb+") as file:
            file.truncate(len(content) - len(unfinished))
    return samples


def _json_line(record: Mapping[str, object]) -> bytes:
    return json.dumps(record).encode() + b"\n"
