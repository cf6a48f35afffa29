"""Listing a folder, in an order that does not depend on the machine."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from fedsim.base.errors import InputError
from fedsim.data import limits


class File(NamedTuple):
    """A file that was found in a folder."""

    name: str  # Relative to the folder that was walked, with forward slashes.
    path: Path


def existing(paths: Iterable[Path]) -> list[File]:
    """Returns those of the paths that exist, each as a file by its own name."""
    return [File(path.name, path) for path in paths if path.exists()]


def total_size(files: Iterable[File]) -> int:
    """Returns the bytes that these files take together."""
    return sum(file.path.stat().st_size for file in files)


def walk(root: Path, *, follow_links: bool = False, hidden: bool = False) -> list[File]:
    """Returns the regular files under `root`, or `root` itself if it is one.

    Unless `follow_links`, links are left out, so nothing outside `root` is listed. Unless
    `hidden`, so are names that begin with a dot.
    """
    if not root.is_dir():
        return [File(root.name, root)]
    visited = {root.resolve()}

    def files_below(folder: Path, prefix: str) -> Iterator[File]:
        if prefix.count("/") > limits.MAX_DEPTH:
            raise InputError(f"{root} nests folders over {limits.MAX_DEPTH} deep, the limit.")
        with os.scandir(folder) as scan:
            entries = sorted(scan, key=lambda entry: entry.name)
        for entry in entries:
            if not hidden and (entry.name.startswith(".") or entry.name == "__MACOSX"):
                continue
            path = folder / entry.name
            if entry.is_file(follow_symlinks=follow_links):
                yield File(prefix + entry.name, path)
            elif entry.is_dir(follow_symlinks=follow_links):
                if entry.is_symlink():
                    if path.resolve() in visited:
                        continue
                    visited.add(path.resolve())
                yield from files_below(path, f"{prefix}{entry.name}/")

    files = []
    try:
        for file in files_below(root, ""):
            files.append(file)
            limits.check_files(root, len(files))
    except OSError as error:
        raise InputError(f"Cannot list {error.filename}: {error.strerror}.") from error
    return files
