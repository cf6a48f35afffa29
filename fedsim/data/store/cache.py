"""The cache folder: where corpora lie, and the locked drafts that become them."""

import contextlib
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import filelock

from fedsim.base import folders
from fedsim.base.errors import InputError
from fedsim.base.files import writing


def path_of(corpus_id: str) -> Path:
    return folders.cache() / "corpora" / f"{corpus_id}.sqlite"


def plot_of(corpus_id: str) -> Path:
    return folders.cache() / "plots" / f"{corpus_id}.png"


def ids() -> list[str]:
    return sorted(path.stem for path in (folders.cache() / "corpora").glob("*.sqlite"))


def resolve(name: str) -> str | None:
    """The stored id that `name` is, or begins with six or more characters of."""
    if not re.fullmatch("[0-9a-fA-F]{6,}", name):
        return None
    found = [corpus_id for corpus_id in ids() if corpus_id.startswith(name.lower())]
    if len(found) > 1:
        raise InputError(f"{name} begins several ids: {', '.join(found)}. Give more of it.")
    return found[0] if found else None


def remove(name: str) -> str:
    corpus_id = resolve(name)
    if corpus_id is None:
        raise InputError(f'No stored corpus has the id "{name}". See: fedsim corpus list')
    with writing(path_of(corpus_id)):
        path_of(corpus_id).unlink(missing_ok=True)
        plot_of(corpus_id).unlink(missing_ok=True)
    return corpus_id


@contextlib.contextmanager
def draft(key: str) -> Iterator[Path]:
    """Yields an empty folder that no other process is using, and deletes it afterwards."""
    folder = folders.cache() / "drafts" / key
    try:
        for name in ("corpora", "drafts", "inputs", "locks"):
            (folders.cache() / name).mkdir(parents=True, exist_ok=True)
        sweep()
        lock = _lock(key)
        try:
            lock.acquire(timeout=0)
        except filelock.Timeout:
            print("Waiting for another process that is building this corpus.", file=sys.stderr)
            lock.acquire()
    except OSError as error:
        raise InputError(
            f"Cannot write to the cache folder {folders.cache()}: {error.strerror}. "
            "Set FEDSIM_CACHE to a folder that can be written."
        ) from error
    try:
        shutil.rmtree(folder, ignore_errors=True)
        with writing(folder):
            folder.mkdir()
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        lock.release()


def sweep() -> None:
    """Deletes the drafts of killed builds, which are those whose lock nobody holds."""
    for folder in (folders.cache() / "drafts").glob("*"):
        with contextlib.suppress(OSError), _lock(folder.name).acquire(timeout=0):
            shutil.rmtree(folder)


def _lock(key: str) -> filelock.BaseFileLock:
    return filelock.FileLock(folders.cache() / "locks" / key)
