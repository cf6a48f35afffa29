"""Gets a data set's files into the cache, each one whole and with its published checksum."""

import contextlib
import gzip
import hashlib
import os
import re
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import filelock
import tqdm

from fedsim.base import files
from fedsim.base.errors import InputError, TransientError, caused_by
from fedsim.data.datasets.catalog import DATASETS, PublishedFile
from fedsim.data.store import cache

# An address that serves the files as NAME/FILE. If it is set, no publisher is asked.
MIRROR_VARIABLE = "FEDSIM_MIRROR"

_TIMEOUT_S = 30  # For the connection, and for each piece of the file.
_CHUNK_BYTES = 64 << 10
_TOO_MANY_REQUESTS = 429
_FIRST_SERVER_ERROR = 500


def folder_of(name: str) -> Path:
    """The folder in the cache that holds the data set's files."""
    return files.cache_folder() / "datasets" / name


def fetch(name: str) -> Path:
    """Returns the data set's folder, after downloading the files that it lacks.

    A file that is already there, perhaps put by hand, is checked once and never replaced.
    """
    folder = folder_of(name)
    published = DATASETS[name].files
    if all(_was_checked(folder, file) for file in published):
        return folder
    with locked(name):
        # Another process may have done the work while this one waited.
        unchecked = [file for file in published if not _was_checked(folder, file)]
        missing = [file for file in unchecked if not (folder / file.name).exists()]
        for file in unchecked:
            if file not in missing:
                _check_copy(name, file)
        for index, file in enumerate(missing):
            try:
                _download(name, file)
            except InputError as error:
                advice = _what_to_put_where(name, missing[index:])
                raise caused_by(error, f"--data={name}: {error}\n{advice}") from error
    return folder


@contextlib.contextmanager
def locked(name: str) -> Iterator[None]:
    """Keeps other processes from writing the data set's files, so that they download it once."""
    folder = folder_of(name)
    lock = filelock.FileLock(folder / ".lock")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        cache.acquire(lock, f"fetching {name}")
    except OSError as error:
        raise caused_by(
            error,
            f"--data={name}: Cannot write to {folder}: {error.strerror}. "
            "Set FEDSIM_CACHE to a folder that can be written.",
        ) from error
    try:
        yield
    finally:
        lock.release()


def _check_copy(name: str, file: PublishedFile) -> None:
    """Refuses a file in the data set's folder that is not the published one."""
    path = folder_of(name) / file.name
    try:
        with path.open("rb") as opened:
            is_published = _is_published(opened, file)
    except OSError as error:
        raise caused_by(error, f"--data={name}: Cannot read {path}: {error.strerror}.") from error
    if not is_published:
        raise InputError(
            f"--data={name}: {path} does not have the published checksum, {file.checksum}. "
            f"Delete it to download it again, or put {DATASETS[name].address}{file.name} in its "
            "place. To read a file of your own, give its path as --data."
        )
    _record_check(path.parent, file)


def _download(name: str, file: PublishedFile) -> None:
    """Downloads a file, which appears under its name only if it is whole and correct."""
    path = folder_of(name) / file.name
    address = _address_of(name, file)
    print(f"Downloading {_without_password(address)} to {path.parent}.", file=sys.stderr)
    with files.atomic(path, durable=True) as draft:
        _transfer(address, draft)
        draft.flush()
        with Path(draft.name).open("rb") as written:
            if not _is_published(written, file):
                raise InputError(
                    f"The download from {_without_password(address)} does not have the published "
                    f"checksum, {file.checksum}, so it was deleted."
                )
    _record_check(path.parent, file)


def _address_of(name: str, file: PublishedFile) -> str:
    mirror = os.environ.get(MIRROR_VARIABLE)
    if not mirror:
        return DATASETS[name].address + file.name
    if not mirror.lower().startswith(("http://", "https://")):
        raise InputError(f"{MIRROR_VARIABLE} must be an address that starts with http or https.")
    return f"{mirror.rstrip('/')}/{name}/{file.name}"


def _transfer(address: str, output: BinaryIO) -> None:
    """Copies what is at the address to `output`, with a progress bar on a terminal."""
    import pooch
    import requests

    # pooch sets the total. It takes a bar with none for no bar at all.
    progress = tqdm.tqdm(total=1, unit="B", unit_scale=True, leave=False, disable=None)
    downloader = pooch.HTTPDownloader(
        progressbar=progress,
        chunk_size=_CHUNK_BYTES,
        timeout=_TIMEOUT_S,
        headers={"Accept-Encoding": "identity"},  # So that the length counts the file's own bytes.
    )
    failure = f"Cannot download {_without_password(address)}"
    try:
        with progress:
            downloader(address, output, None)
    except requests.HTTPError as error:
        assert error.response is not None
        status = error.response.status_code
        may_pass = status == _TOO_MANY_REQUESTS or status >= _FIRST_SERVER_ERROR
        kind = TransientError if may_pass else InputError
        raise kind(f"{failure}: the server answered with status {status}.") from None
    except requests.exceptions.SSLError:
        raise InputError(f"{failure}: no secure connection could be made.") from None
    except (requests.ConnectionError, requests.Timeout):
        raise TransientError(f"{failure}: the server does not answer. Is this offline?") from None
    except requests.exceptions.ChunkedEncodingError:
        raise TransientError(f"{failure}: the transfer was interrupted.") from None
    except (requests.RequestException, ValueError) as error:  # Such as a malformed address.
        raise InputError(f"{failure}: {_without_password(str(error))}.") from None


def _without_password(text: str) -> str:
    """Removes the user and password that a mirror's address may hold."""
    return re.sub(r"(?<=://)[^/]*@", "", text)


def _what_to_put_where(name: str, missing: list[PublishedFile]) -> str:
    which = "this file" if len(missing) == 1 else "these files"
    lines = [f"Try again, or put {which} into {folder_of(name)} yourself:"]
    lines += [f"  {DATASETS[name].address}{file.name}" for file in missing]
    return "\n".join(lines)


def _is_published(opened: BinaryIO, file: PublishedFile) -> bool:
    """Whether the bytes are the published ones, or hold the same content compressed anew."""
    if _has_checksum(opened, file.checksum):
        return True
    if file.content_checksum is None:
        return False
    opened.seek(0)
    try:
        with gzip.open(opened) as content:
            return _has_checksum(content, file.content_checksum)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        return False


def _has_checksum(opened: BinaryIO | gzip.GzipFile, checksum: str) -> bool:
    algorithm, _, expected = checksum.partition(":")
    digest = hashlib.new(algorithm, usedforsecurity=False)  # Or a FIPS system would refuse MD5.
    while chunk := opened.read(_CHUNK_BYTES):
        digest.update(chunk)
    return digest.hexdigest() == expected


def _was_checked(folder: Path, file: PublishedFile) -> bool:
    """Whether the file passed its check and has not changed since. This reads none of it."""
    try:
        return _record_path(folder, file).read_bytes() == _stamp(folder, file)
    except OSError:
        return False


def _record_check(folder: Path, file: PublishedFile) -> None:
    with files.atomic(_record_path(folder, file)) as record:
        record.write(_stamp(folder, file))


def _record_path(folder: Path, file: PublishedFile) -> Path:
    return folder / f".{file.name}.checked"


def _stamp(folder: Path, file: PublishedFile) -> bytes:
    parts = (file.checksum, *files.stamp_of(folder / file.name))
    return " ".join(map(str, parts)).encode()
