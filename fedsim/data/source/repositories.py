"""Finds the repositories in a folder, and their source files."""

import collections
import dataclasses
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from fedsim.data.files import archives, folders
from fedsim.data.source import origins
from fedsim.data.source.languages import Language

_DEPENDENCY_FOLDERS = {"node_modules", "site-packages"}


@dataclasses.dataclass(frozen=True)
class Repository:
    """The code of one client."""

    name: str
    origin: origins.Origin
    files: dict[str, Path]  # Its sources and headers, by their path within it.


def find(given: Path, root: Path, language: Language) -> Iterator[Repository]:
    """Yields the repositories in `root`, which is `given` or the folder that it was unpacked to.

    A repository may be an archive at the top of the folder. Its files are then deleted as soon as
    the next repository is asked for.
    """
    root_name = _without_archive_suffix(given.resolve().name)
    if archives.is_archive(given):
        root = _skip_wrapping_folder(root)
    files_by_folder = collections.defaultdict(list)
    for file in folders.walk(root):
        is_at_top = root.is_dir() and "/" not in file.name
        if is_at_top and archives.is_archive(file.path):
            if not origins.is_repository(root):
                yield from _unpacked_repository(file.path, language)
        elif _is_wanted(file.name, language):
            files_by_folder[_repository_folder(root, file.name)].append(file)
    for folder, files in files_by_folder.items():
        paths = {}
        for file in files:
            name_within = file.name.removeprefix(folder).lstrip("/")
            paths[_printable(name_within)] = file.path
        yield Repository(_printable(folder or root_name), origins.read(root / folder), paths)


def sources(folder: Path, language: Language) -> dict[str, Path]:
    """Returns the sources and headers of the one repository that was unpacked to `folder`."""
    files = folders.walk(_skip_wrapping_folder(folder))
    return {_printable(file.name): file.path for file in files if _is_wanted(file.name, language)}


def _unpacked_repository(archive: Path, language: Language) -> Iterator[Repository]:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        archives.unpack(archive, folder)
        name = _printable(_without_archive_suffix(archive.name))
        origin = origins.read(_skip_wrapping_folder(folder))
        yield Repository(name, origin, sources(folder, language))


def _repository_folder(root: Path, file_name: str) -> str:
    """Returns the outermost repository around a file, or else its top folder. `root` is ""."""
    parents = file_name.split("/")[:-1]
    for depth in range(len(parents) + 1):
        folder = "/".join(parents[:depth])
        if origins.is_repository(root / folder):
            return folder
    return parents[0] if parents else ""


def _is_wanted(name: str, language: Language) -> bool:
    is_source = name.lower().endswith(language.suffixes + language.headers)
    return is_source and _DEPENDENCY_FOLDERS.isdisjoint(name.split("/"))


def _skip_wrapping_folder(folder: Path) -> Path:
    """Returns the single folder that many archives put everything in, or else `folder` itself."""
    entries = [entry for entry in folder.iterdir() if entry.name != "__MACOSX"]
    if len(entries) == 1 and entries[0].is_dir():
        return entries[0]
    return folder


def _without_archive_suffix(name: str) -> str:
    for suffix in archives.SUFFIXES:
        if name.lower().endswith(suffix):
            return name[: -len(suffix)]
    return name


def _printable(name: str) -> str:
    """Escapes the bytes of a file's name that are not UTF-8, which SQLite could not store."""
    return os.fsencode(name).decode(errors="backslashreplace")
