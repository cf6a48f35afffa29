"""The images that LEAF's JSON names, as CelebA's does."""

import collections
import functools
from pathlib import Path, PurePosixPath

import numpy as np

from fedsim.base.errors import InputError
from fedsim.data import limits
from fedsim.data.files import folders, image_files
from fedsim.data.files.folders import File
from fedsim.data.reader_interface import Build

_FOLDER = "img_align_celeba"
_CELEBA_SIZE = (178, 218)
_LEAF_SIZE = (84, 84)  # What LEAF's own model shrinks them to. All of CelebA is 24 GB otherwise.


def are_image_names(x: list[object]) -> bool:
    """Returns whether each of a user's inputs is the name of an image file."""
    return all(isinstance(name, str) and name.lower().endswith(image_files.SUFFIXES) for name in x)


def beside(path: Path) -> list[File]:
    """Returns CelebA's images, if they lie where LEAF keeps them, outside this file or folder."""
    if path.is_file() and path.suffix.lower() == ".json":
        near = [path.absolute().parent, path.absolute().parent.parent]
    elif path.is_dir() and path.name in ("train", "test", "all_data"):
        near = [path.absolute().parent]
    else:
        return []
    places = (folder / name for folder in near for name in (_FOLDER, f"raw/{_FOLDER}"))
    found = next((place for place in places if place.is_dir()), None)
    return folders.walk(found, follow_links=True) if found else []


class ImageInputs:
    """Finds images by their names anywhere in the data, and loads them at one size."""

    def __init__(self, build: Build):
        self._build = build
        self._first: tuple[Path, tuple[int, int]] | None = None  # Its path and size.

    def load(self, names: list[str], source: Path) -> np.ndarray:
        """Returns the RGB pixels of the images that the JSON file `source` names."""
        self._build.found_in["inputs"] = 'the images that "x" names'
        return np.stack([self._pixels(self._find(name, source), len(names)) for name in names])

    @functools.cached_property
    def _paths_by_name(self) -> dict[str, set[Path]]:
        paths = collections.defaultdict(set)
        for root in self._build.roots:
            for file in root.files + beside(root.path):
                paths[file.path.name].add(file.path.absolute())
        return paths

    def _find(self, name: str, source: Path) -> Path:
        parts = PurePosixPath(name.replace("\\", "/")).parts
        paths = self._paths_by_name.get(parts[-1], ())
        found = sorted(path for path in paths if path.parts[-len(parts) :] == parts)
        if not found:
            raise InputError(
                f'{source} names the image "{name}", which is not in the data. Give as --data a '
                "folder that holds both the JSON files and the folder of images."
            )
        if len(found) > 1:
            raise InputError(
                f'{source} names the image "{name}", which may be {found[0]} or {found[1]}. '
                "Move one of their folders out of the data."
            )
        return found[0]

    def _pixels(self, path: Path, count: int) -> np.ndarray:
        with image_files.opened(path) as image:
            self._first = self._first or (path, image.size)
            limits.check_shape((count, *image.size, 3), 1, path)
            image_files.check(image, path, *self._first)
            if image.size == _CELEBA_SIZE:
                self._build.note("CelebA's images are resized to 84 by 84, as in LEAF's own model.")
                image = image.resize(_LEAF_SIZE)
            return np.asarray(image.convert("RGB"))
