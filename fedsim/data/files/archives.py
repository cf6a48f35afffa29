"""Unpacking tar and zip archives. Only regular files come out, and only into the given folder."""

import functools
import shutil
import stat
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple, Self

from fedsim.base.errors import InputError
from fedsim.data import limits
from fedsim.data.files.streams import reading

_ZIP_SUFFIXES = (".zip", ".whl")
SUFFIXES = (*_ZIP_SUFFIXES, ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")

_MAX_HEADER_BYTES = 1 << 20


class _Entry(NamedTuple):
    name: str
    size: int
    open: Callable[[], IO[bytes]] | None  # None unless it is a regular file.


def is_archive(path: Path) -> bool:
    """Returns whether the path is a file with the suffix of an archive."""
    return path.name.lower().endswith(SUFFIXES) and path.is_file()


def unpack(archive: Path, folder: Path) -> None:
    """Writes the archive's files under `folder`. Links and archives within are not followed."""
    folder.mkdir(parents=True, exist_ok=True)
    packed = archive.stat().st_size
    unpacked = 0
    entries_of = _zip_entries if archive.suffix.lower() in _ZIP_SUFFIXES else _tar_entries
    with reading(archive, "an archive", tarfile.TarError, zipfile.BadZipFile, RuntimeError):
        for count, entry in enumerate(entries_of(archive), 1):
            limits.check_files(archive, count)
            parts = _safe_parts(entry.name, archive)
            unpacked += entry.size + tarfile.BLOCKSIZE
            limits.check_unpacked(archive, packed, unpacked)
            if entry.open and parts:
                target = folder.joinpath(*parts)
                target.parent.mkdir(parents=True, exist_ok=True)
                with entry.open() as source, target.open("wb") as sink:
                    shutil.copyfileobj(source, sink)


def _safe_parts(name: str, archive: Path) -> tuple[str, ...]:
    """Splits an entry's name at its slashes, and refuses one that is too deep or leads out."""
    parts = PurePosixPath(name.replace("\\", "/")).parts
    if len(parts) > limits.MAX_DEPTH + 1:
        raise InputError(f"{archive} nests folders over {limits.MAX_DEPTH} deep, the limit.")
    if ".." in parts or (parts and parts[0].startswith("/")):
        raise InputError(
            f"{archive} has an entry that leads out of it: {name[:200]!r}. "
            "Pack it again with relative names."
        )
    return parts


class _BoundedInfo(tarfile.TarInfo):
    """tarfile reads a long name or an extended header whole, whatever size it claims."""

    @classmethod
    def frombuf(cls, buf: bytes | bytearray, encoding: str, errors: str) -> Self:
        info = super().frombuf(buf, encoding, errors)
        if not info.isreg() and info.size > _MAX_HEADER_BYTES:
            raise tarfile.ReadError(f"an entry's header is over {_MAX_HEADER_BYTES >> 20} MiB")
        return info


def _tar_entries(path: Path) -> Iterator[_Entry]:
    with tarfile.open(path, tarinfo=_BoundedInfo) as archive:

        def open_regular(entry: tarfile.TarInfo) -> IO[bytes]:
            file = archive.extractfile(entry)
            assert file
            return file

        for entry in archive:
            opener = functools.partial(open_regular, entry) if entry.isreg() else None
            yield _Entry(entry.name, entry.size, opener)


def _zip_entries(path: Path) -> Iterator[_Entry]:
    with zipfile.ZipFile(path) as archive:
        entries = archive.infolist()
        limits.check_files(path, len(entries))
        unpacked = sum(entry.file_size for entry in entries)
        limits.check_unpacked(path, path.stat().st_size, unpacked)
        for entry in entries:
            unix_mode = entry.external_attr >> 16
            is_regular = not entry.is_dir() and not stat.S_ISLNK(unix_mode)
            opener = functools.partial(archive.open, entry) if is_regular else None
            yield _Entry(entry.filename, entry.file_size, opener)
