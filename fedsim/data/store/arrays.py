"""Arrays in SQLite, as chunks with checksums: a million clients open with a few dozen reads."""

import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import overload

import numpy as np

_CHUNK_BYTES = 1 << 22

SCHEMA = "CREATE TABLE arrays (name TEXT NOT NULL, crc32 INTEGER NOT NULL, content BLOB NOT NULL)"


def append(database: sqlite3.Connection, name: str, content: bytes) -> None:
    """Adds bytes to the end of the named array."""
    view = memoryview(content)
    for start in range(0, len(view), _CHUNK_BYTES):
        chunk = view[start : start + _CHUNK_BYTES]
        database.execute("INSERT INTO arrays VALUES (?, ?, ?)", (name, zlib.crc32(chunk), chunk))


def read(database: sqlite3.Connection, name: str, num_bytes: int) -> Iterator[bytes]:
    """Yields the named array's bytes, or raises `sqlite3.DataError` if it is damaged."""
    query = "SELECT crc32, CAST(content AS BLOB) FROM arrays WHERE name = ? ORDER BY rowid"
    for checksum, chunk in database.execute(query, (name,)):
        num_bytes -= len(chunk)
        if zlib.crc32(chunk) != checksum or num_bytes < 0:
            raise sqlite3.DataError(f"{name} has changed")
        yield chunk
    if num_bytes:
        raise sqlite3.DataError(f"{name} is cut short")


class Texts(Sequence[str]):
    """Texts that lie end to end in UTF-8, each decoded only when it is asked for."""

    def __init__(self, content: np.ndarray, starts: np.ndarray, ends: np.ndarray):
        self._content = content
        self._starts = starts
        self._ends = ends

    @classmethod
    def unpack(cls, content: np.ndarray, lengths: np.ndarray) -> "Texts":
        """Returns the texts that `pack` gave these arrays for."""
        ends = np.cumsum(lengths, dtype=np.int64)
        return cls(content, ends - lengths, ends)

    @classmethod
    def of(cls, texts: Iterable[str]) -> "Texts":
        """Packs ordinary strings."""
        return cls.unpack(*pack(texts))

    def __len__(self) -> int:
        return len(self._starts)

    @overload
    def __getitem__(self, index: int) -> str: ...

    @overload
    def __getitem__(self, index: slice | np.ndarray) -> "Texts": ...

    def __getitem__(self, index: int | slice | np.ndarray) -> "str | Texts":
        """Returns a text for a number, and further `Texts` for a slice or an array of numbers."""
        if isinstance(index, slice | np.ndarray):
            return Texts(self._content, self._starts[index], self._ends[index])
        return self._content[self._starts[index] : self._ends[index]].tobytes().decode()


def pack(texts: Iterable[str]) -> tuple[np.ndarray, np.ndarray]:
    """Returns the texts' bytes, end to end, and the length of each."""
    encoded = [text.encode() for text in texts]
    lengths = np.fromiter(map(len, encoded), np.int32, len(encoded))
    return np.frombuffer(b"".join(encoded), np.uint8), lengths
