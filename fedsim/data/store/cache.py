"""The cache folder: where corpora lie, and the locked drafts that become them."""

import contextlib
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import filelock

from fedsim.base.errors import InputError
from fedsim.base.files import cache_folder, writing


def path_of(corpus_id: str) -> Path:
    """Returns the path of a corpus's SQLite file."""
    return cache_folder() / "corpora" / f"{corpus_id}.sqlite"


def derived_folder(corpus_id: str) -> Path:
    """Returns the folder of the arrays that have been made from a corpus."""
    return cache_folder() / "derived" / corpus_id


def plot_of(corpus_id: str) -> Path:
    """Returns where `fedsim corpus show` saves its picture by default."""
    return cache_folder() / "plots" / f"{corpus_id}.png"


def record_of(key: str) -> Path:
    """Returns the file that remembers the last build from some paths and options."""
    return cache_folder() / "inputs" / key


def ids() -> list[str]:
    """Returns the id of every stored corpus."""
    return sorted(path.stem for path in (cache_folder() / "corpora").glob("*.sqlite"))


def resolve(name: str) -> str | None:
    """Returns the stored id that begins with `name`, which must be six characters or more."""
    if not re.fullmatch("[0-9a-fA-F]{6,}", name):
        return None
    found = [corpus_id for corpus_id in ids() if corpus_id.startswith(name.lower())]
    if len(found) > 1:
        raise InputError(f"{name} begins several ids: {', '.join(found)}. Give more of it.")
    return found[0] if found else None


def remove(name: str) -> str:
    """Deletes a corpus by its id or the start of that, and returns the whole id."""
    corpus_id = resolve(name)
    if corpus_id is None:
        raise InputError(f'No stored corpus has the id "{name}". See: fedsim corpus list')
    with writing(path_of(corpus_id)):
        path_of(corpus_id).unlink(missing_ok=True)
        plot_of(corpus_id).unlink(missing_ok=True)
        shutil.rmtree(derived_folder(corpus_id), ignore_errors=True)
    return corpus_id


@contextlib.contextmanager
def draft(key: str) -> Iterator[Path]:
    """Yields an empty folder that no other process is using, and deletes it afterwards."""
    lock = _wait_for_lock(key)
    folder = cache_folder() / "drafts" / key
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
    for folder in (cache_folder() / "drafts").glob("*"):
        with contextlib.suppress(OSError), _lock(folder.name).acquire(timeout=0):
            shutil.rmtree(folder)


def acquire(lock: filelock.BaseFileLock, work: str) -> None:
    """Takes a lock. If that means waiting, it tells the user what `work` the holder is doing."""
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        print(f"Waiting for another process that is {work}.", file=sys.stderr)
        lock.acquire()


def _wait_for_lock(key: str) -> filelock.BaseFileLock:
    """Makes the cache's folders, and returns the draft's lock once this process holds it."""
    try:
        for name in ("corpora", "drafts", "inputs", "locks"):
            (cache_folder() / name).mkdir(parents=True, exist_ok=True)
        sweep()
        lock = _lock(key)
        acquire(lock, "building this corpus")
    except OSError as error:
        raise InputError(
            f"Cannot write to the cache folder {cache_folder()}: {error.strerror}. "
            "Set FEDSIM_CACHE to a folder that can be written."
        ) from error
    return lock


def _lock(key: str) -> filelock.BaseFileLock:
    return filelock.FileLock(cache_folder() / "locks" / key)
