"""Arrays that follow from a stored corpus, such as its tokens. Each is made once, and then mapped.

A mapped array takes no memory of a run's own: the system reads the parts that are used, shares
them between processes, and drops them when it needs the room.

A file holds the array's bytes, and then their CRC-32. One that fails the check is made again.
"""

import hashlib
import json
import logging
import mmap
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import filelock
import numpy as np
from numpy.typing import DTypeLike

from fedsim.data.store import cache

_log = logging.getLogger(__name__)

_VERSION = 1  # It is a part of each file's name, so another version's files are not found.
_CHECKSUM_BYTES = 4
_CHUNK_BYTES = 1 << 22

Chunks = Callable[[], Iterable[bytes]]


def array(corpus_id: str, key: object, dtype: DTypeLike, chunks: Chunks) -> np.ndarray:
    """Returns a flat, read-only array. `key` is JSON that says all that the chunks depend on."""
    name = hashlib.sha256(json.dumps([_VERSION, key]).encode()).hexdigest()[:32]
    path = cache.derived_folder(corpus_id) / name
    try:
        if not _is_whole(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with filelock.FileLock(path.with_suffix(".lock")):
                if not _is_whole(path):  # Another process may have made it meanwhile.
                    _write(path, chunks())
        with path.open("rb") as file:
            content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    except OSError as error:
        _log.warning("Cannot use %s (%s), so its data is held in memory.", path, error.strerror)
        return np.frombuffer(b"".join(chunks()), dtype)
    return np.frombuffer(content[:-_CHECKSUM_BYTES], dtype)


def document(corpus_id: str, key: object, make: Callable[[], object]) -> Any:
    """Returns what `make` gave, after a trip through JSON."""
    content = array(corpus_id, key, np.uint8, lambda: [json.dumps(make()).encode()])
    return json.loads(content.tobytes())


def _write(path: Path, chunks: Iterable[bytes]) -> None:
    draft = path.with_suffix(".partial")
    checksum = 0
    try:
        with draft.open("wb") as file:
            for chunk in chunks:
                file.write(chunk)
                checksum = zlib.crc32(chunk, checksum)
            file.write(checksum.to_bytes(_CHECKSUM_BYTES))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _is_whole(path: Path) -> bool:
    if not path.is_file():
        return False
    size = path.stat().st_size - _CHECKSUM_BYTES
    checksum = 0
    with path.open("rb") as file:
        for start in range(0, size, _CHUNK_BYTES):
            checksum = zlib.crc32(file.read(min(_CHUNK_BYTES, size - start)), checksum)
        return file.read() == checksum.to_bytes(_CHECKSUM_BYTES)
