"""Finds the image files that a table names."""

import os
import re
import urllib.parse
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from fedsim.data.files import image_files
from fedsim.data.reader_interface import Build, Input

IMAGE_SUFFIX = f"(?i)({'|'.join(map(re.escape, image_files.SUFFIXES))})$"
# Kaggle's tables name an image without its suffix.
_SUFFIXES_TRIED = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".PNG", ".JPG", ".JPEG")
_MAX_SUBFOLDERS = 100  # No more are searched within one folder.


class _Match(NamedTuple):
    folder: Path
    relative_path: str


class ImageFinder:
    """Resolves the paths in one table, from its own folder or from one around or within it."""

    def __init__(self, table: Input, build: Build):
        roots_around = (root for root in build.roots if table.path.is_relative_to(root.path))
        root = next(roots_around, build.roots[0])
        # An archive is someone else's, and must not reach the files of this machine.
        is_archive = root.path != root.given
        self._confined_to = root.path if is_archive else None

        own_folder = table.path.absolute().parent
        root_path = root.path.absolute()
        parents = [parent for parent in own_folder.parents if parent.is_relative_to(root_path)]
        # If an image is in none of the likely folders, the subfolders of these are searched.
        self._search_within = [own_folder, *parents]

        folders = [own_folder, *parents]
        if not parents and not is_archive:
            # FedScale's tables lie in a folder beside the images, and may be given by themselves.
            folders.append(own_folder.parent)
        # train.csv may name the files of train/, and test.csv those of test/.
        stem, _, _ = table.path.name.partition(".")
        self._likely_folders = folders + [folder / stem for folder in folders]

    def find(self, name: str) -> Path:
        """Returns the file that a cell names. Raises LookupError if there is none, or several."""
        candidates = _candidate_paths(name)
        if match := next(self._matches(self._likely_folders, candidates), None):
            return match.folder / match.relative_path
        matches = list(self._matches(self._subfolders(), candidates))
        if not matches:
            own_folder = self._likely_folders[0]
            raise LookupError(f"there is no file {name[:200]} in or beside {own_folder}")
        match, *others = matches
        if others:
            raise LookupError(f"{name} is in both {match.folder} and {others[0].folder}")
        self._likely_folders.append(match.folder)  # The next images are probably there too.
        return match.folder / match.relative_path

    def _matches(self, folders: Iterable[Path], candidates: list[str]) -> Iterator[_Match]:
        """Yields each folder that has one of the candidate paths, with the first that it has."""
        for folder in folders:
            for candidate in candidates:
                if self._is_allowed_file(folder / candidate):
                    yield _Match(folder, candidate)
                    break

    def _is_allowed_file(self, path: Path) -> bool:
        if self._confined_to and not Path(os.path.normpath(path)).is_relative_to(self._confined_to):
            return False
        return os.path.isfile(path)  # noqa: PTH113 (unlike Path.is_file, it never raises)

    def _subfolders(self) -> Iterator[Path]:
        for folder in self._search_within:
            subfolders = sorted(path for path in folder.iterdir() if path.is_dir())
            yield from subfolders[:_MAX_SUBFOLDERS]


def _candidate_paths(name: str) -> list[str]:
    """Returns the paths that a cell may stand for, the likeliest first."""
    path = name.replace("\\", "/")
    if path.startswith("file:"):  # Spark writes a path as a URL.
        path = urllib.parse.unquote(urllib.parse.urlsplit(path).path)
    if re.search(IMAGE_SUFFIX, path):
        return [path]
    with_suffixes = [path + suffix for suffix in _SUFFIXES_TRIED]
    return [path, *with_suffixes]
