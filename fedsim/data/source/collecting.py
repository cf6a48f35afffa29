"""Turns repositories into examples. Each file is prepared once, and no text is kept twice."""

import collections
import io
import os
from collections.abc import Iterator
from concurrent.futures import Executor, Future
from pathlib import PurePosixPath
from typing import NamedTuple

from fedsim.data.source import checkers, preparing
from fedsim.data.source.config import SourceConfig
from fedsim.data.source.includes import Includes
from fedsim.data.source.languages import Language
from fedsim.data.source.outcomes import Outcome, Rejected
from fedsim.data.source.records import Records, digest
from fedsim.data.source.repositories import Repository

_MAX_PENDING_FILES = 64  # This bounds the memory.


def workers(language: Language) -> int:
    """Returns how many threads should prepare files. Several help only to wait for a program."""
    if language.name in ("opencl", "glsl"):
        return len(os.sched_getaffinity(0))
    return 1


class _PendingFile(NamedTuple):
    """A file whose preparation has been started."""

    path: str
    sha256: str | None  # None if the file could not be read.
    cache_key: str | None  # None if the file was rejected before it could be prepared.
    outcome: Outcome | Future[Outcome]


class Collector:
    """Prepares the files of one corpus on the threads of `pool`, and writes them to `records`."""

    def __init__(self, config: SourceConfig, language: Language, records: Records, pool: Executor):
        self._config = config
        self._language = language
        self._records = records
        self._pool = pool
        checker_version = checkers.version(language.name) if config.check_source else ""
        self._versions = f"{preparing.VERSION} {checker_version}"
        # For the hash of each file and example that was kept, the first file that had it.
        self._first_file_with: dict[str, str] = {}

    def collect(self, repository: Repository, split: str) -> Iterator[list[str]]:
        """Records each of the repository's source files, and yields each one's new examples."""
        suffixes = self._language.suffixes
        paths = [path for path in repository.files if path.lower().endswith(suffixes)]
        if paths:
            self._records.add_repository(split, repository)

        def read_text(path: str) -> str:
            raw = io.BytesIO(self._records.read(repository.files[path]))
            return io.TextIOWrapper(raw, encoding="utf-8-sig", errors="replace").read()

        includes = Includes(self._language.name, repository.files, read_text)
        pending: collections.deque[_PendingFile] = collections.deque()
        for path in paths:
            pending.append(self._start(repository, path, includes))
            if len(pending) > _MAX_PENDING_FILES:
                yield self._finish(pending.popleft(), repository, split)
        for file in pending:
            yield self._finish(file, repository, split)

    def _start(self, repository: Repository, path: str, includes: Includes) -> _PendingFile:
        """Reads a file, and hands it to a thread unless its outcome is known already."""
        sha256 = None
        try:
            sha256 = digest(self._records.read(repository.files[path]))
            text = includes.inline(path)
        except Rejected as rejected:
            return _PendingFile(path, sha256, None, rejected.outcome)
        suffix = PurePosixPath(path).suffix.lower()
        cache_key = digest(f"{self._versions} {suffix} {text}".encode())
        if cached := self._records.cached_outcome(cache_key):
            return _PendingFile(path, sha256, cache_key, cached)
        future = self._pool.submit(preparing.prepare, text, suffix, self._config)
        return _PendingFile(path, sha256, cache_key, future)

    def _finish(self, file: _PendingFile, repository: Repository, split: str) -> list[str]:
        """Waits for a file's outcome, records it, and returns the file's new examples."""
        outcome = file.outcome.result() if isinstance(file.outcome, Future) else file.outcome
        if file.cache_key:
            self._records.cache_outcome(file.cache_key, outcome)
        if file.sha256 and outcome.texts:
            outcome = self._deduplicate(outcome, file.sha256, f"{repository.name}/{file.path}")
        self._records.add_file(split, repository, file.path, file.sha256, outcome)
        return outcome.texts

    def _deduplicate(self, outcome: Outcome, sha256: str, file_name: str) -> Outcome:
        """Drops the examples that were seen before, and rejects a file that adds nothing."""
        first_file_with = self._first_file_with
        if sha256 in first_file_with:
            return Outcome([], "duplicate", f"of {first_file_with[sha256]}")
        texts = {digest(text.encode()): text for text in outcome.texts}
        new_texts = {key: text for key, text in texts.items() if key not in first_file_with}
        if not new_texts:
            first_key = next(iter(texts))
            return Outcome([], "duplicate", f"of {first_file_with[first_key]}")
        for key in (sha256, *new_texts):
            first_file_with[key] = file_name
        return Outcome(list(new_texts.values()))
