"""Reading one file, compressed or not, and reporting what goes wrong with it."""

import bz2
import contextlib
import gzip
import hashlib
import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from fedsim.base.errors import InputError
from fedsim.data import limits

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_OPENERS: dict[str, Callable[[Path], io.BufferedIOBase]] = {
    ".gz": gzip.GzipFile,
    ".bz2": bz2.BZ2File,
    ".xz": lzma.LZMAFile,
}
_BUFFER_BYTES = 1 << 16
_CAUSE_CHARACTERS = 300  # Of a library's message, within ours.


def is_compressed(path: Path) -> bool:
    """Returns whether a file's suffix is .gz, .bz2 or .xz."""
    return path.suffix.lower() in _OPENERS


def plain_name(name: str) -> str:
    """Returns the name without a suffix of compression: `a.csv` for `a.csv.gz`."""
    stem, dot, suffix = name.rpartition(".")
    return stem if dot + suffix.lower() in _OPENERS else name


@contextlib.contextmanager
def reading(path: Path, what: str, *errors: type[Exception]) -> Iterator[None]:
    """Turns a failure to read `path` as `what` into a message for the user.

    It catches `ValueError`, the errors of files and of compression, and any further `errors`.
    """
    errors += (OSError, EOFError, ValueError, zlib.error, lzma.LZMAError)
    try:
        yield
    except InputError:
        raise
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply to be {what}.") from error
    except errors as error:
        cause = str(getattr(error, "strerror", None) or error).partition("\n")[0]
        cause = cause[:_CAUSE_CHARACTERS].rstrip(".:")
        raise InputError(f"Cannot read {path} as {what}: {cause}.") from error


class _Bounded(io.RawIOBase):
    """Decompresses a file, and stops with an error once it has given more than the limit."""

    def __init__(self, path: Path):
        self._path = path
        self._packed = path.stat().st_size
        self._unpacked = 0
        self._file = _OPENERS[path.suffix.lower()](path)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        count = self._file.readinto(buffer)
        self._unpacked += count
        limits.check_unpacked(self._path, self._packed, self._unpacked)
        return count

    def close(self) -> None:
        if hasattr(self, "_file"):  # Opening may have failed.
            self._file.close()
        super().close()


def open_bytes(path: Path) -> io.BufferedReader:
    """Opens a file for reading, and decompresses it if its suffix is .gz, .bz2 or .xz."""
    if is_compressed(path):
        return io.BufferedReader(_Bounded(path), _BUFFER_BYTES)
    return path.open("rb")


def are_equal(first: Path, second: Path) -> bool:
    """Whether two files have the same content, once they are decompressed."""
    with reading(first, "data"), open_bytes(first) as one, open_bytes(second) as other:
        digests = {hashlib.file_digest(file, "sha256").digest() for file in (one, other)}
    return len(digests) == 1


def check_unpacked(path: Path) -> None:
    """Runs through a compressed file, to refuse it before a slow parser begins."""
    if is_compressed(path):
        with open_bytes(path) as file:
            while file.read(1 << 20):
                pass


def read_text(path: Path) -> str:
    """Returns a whole file, with any kind of line end as a newline."""
    with open_bytes(path) as file:
        _check_document_size(path, path.stat().st_size)
        content = file.read(limits.MAX_DOCUMENT_BYTES + 1)
    _check_document_size(path, len(content))
    return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()


def _check_document_size(path: Path, size: int) -> None:
    limit = limits.MAX_DOCUMENT_BYTES
    if size > limit:
        raise InputError(f"{path} is over {limit >> 20:,} MiB, the limit. Split it.")
