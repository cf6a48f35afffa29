"""The cache folder, reading small texts, and writing so that no file is ever half written."""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import platformdirs

from fedsim.base.errors import NO_ROOM, InputError, caused_by, is_transient


def cache_folder() -> Path:
    """Returns the folder in which fedsim keeps what it can make again."""
    folder = os.environ.get("FEDSIM_CACHE") or platformdirs.user_cache_dir("fedsim")
    return Path(folder).expanduser().resolve()


def read_text(flag: str, path: Path, limit: int = 1 << 20) -> str:
    """Reads a small UTF-8 file that the option `flag` names, of at most `limit` characters."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(limit + 1)
    except OSError as error:
        raise caused_by(error, f"--{flag}: cannot read {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise InputError(f"--{flag}: {path} is not UTF-8 text. Save it as UTF-8.") from error
    if len(text) > limit:
        size = f"{limit >> 20} MiB" if limit >> 20 else f"{limit >> 10} KiB"
        raise InputError(f"--{flag}: {path} is over {size}. Is it the right file?")
    return text


def digest_of(paths: Iterable[Path]) -> str:
    """Returns the SHA-256 of some small files, such as the code that made a cached array."""
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(paths))).hexdigest()


def stamp_of(path: Path) -> tuple[int, int, int]:
    """Returns numbers that change whenever the file does, even by an edit that was backdated."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Reports a failure to write `path` as a message for the user."""
    try:
        yield
    except OSError as error:
        if error.errno in NO_ROOM:
            fix = "Free some disk space"
        elif is_transient(error):
            fix = "Check the disk"
        else:
            fix = "Choose a place that can be written"
        raise caused_by(
            error,
            f"Cannot write {path}: {error.strerror}. What was saved before is intact. "
            f"{fix} and try again.",
        ) from error


def append(path: Path, content: bytes) -> None:
    """Adds to a file in one write. If that fails, as on a full disk, the file is as it was."""
    with writing(path), path.open("ab", buffering=0) as file:
        size = file.tell()
        try:
            while content:  # A write that was cut short says why on the next try.
                content = content[file.write(content) :]
        except OSError:
            file.truncate(size)
            raise


@contextlib.contextmanager
def atomic(path: Path, *, durable: bool = False) -> Iterator[BinaryIO]:
    """Yields a file that replaces `path` if the block succeeds.

    One writer at a time: the draft has a fixed name, so that a killed writer's is reused
    and not left behind. A `durable` file also survives the loss of the machine.
    """
    draft = path.with_name(f".{path.name}.partial")
    with writing(path):
        try:
            with draft.open("wb") as file:
                yield file
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        if durable:
            folder = os.open(path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)


@contextlib.contextmanager
def creating(path: Path) -> Iterator[Path]:
    """Yields where to make a file or a folder, which appears at `path` if the block succeeds.

    Nothing is overwritten, even if it has appeared meanwhile, except an empty folder by a folder.
    """
    with writing(path):
        target = path.absolute()
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".fedsim-", dir=target.parent) as folder:
            draft = Path(folder, "draft")
            yield draft
            if draft.is_file():
                target.touch(exist_ok=False)
            draft.replace(target)
