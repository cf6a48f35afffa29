"""Finding and opening the files of new examples, for which no corpus is built."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from fedsim.base.errors import InputError
from fedsim.data.building import builder, detection
from fedsim.data.config import ReadConfig
from fedsim.data.file_finder import matching_name
from fedsim.data.files import archives
from fedsim.data.reader_interface import Build, Input, Root, without_corpus
from fedsim.data.readers import READERS, get_reader

GIVEN = Input.named(Path("the data"), "")  # Stands for an object from Python, in messages.


@contextlib.contextmanager
def opened(data: object, config: ReadConfig) -> Iterator[Build]:
    """Yields what a reader needs. Its one root is the file, folder or archive that `data` names."""
    with without_corpus(config) as build:
        build.format_was_given = bool(config.data_format)
        build.roots = [Root(GIVEN.path, GIVEN.path, "train", [])]
        if isinstance(data, str | os.PathLike):
            path = Path(data).expanduser()
            if not (os.path.isfile(path) or os.path.isdir(path)):  # noqa: PTH112, PTH113 (no errors)
                raise InputError(
                    f'--data: "{str(data)[:200]}" is no file or folder. From Python, give texts as '
                    "a list."
                )
            build.roots = builder.roots_of(config, {"data": path}, build.scratch)
        yield build


def lone_file(build: Build) -> Input | None:
    """Returns the data's file, unless it is a folder or an archive."""
    path = build.roots[0].given
    return (
        Input.named(path, path.name) if path.is_file() and not archives.is_archive(path) else None
    )


def format_of(file: Input) -> str | None:
    """Returns the format that a file's name tells."""
    name = matching_name(file.path)
    return next((each for each in READERS if get_reader(each).matches(name)), None)


def detect(build: Build) -> str:
    """Finds the files as training did, puts them in `build.inputs`, and returns their format."""
    assert isinstance(build.config, ReadConfig)
    detected = detection.detect(build.roots, build.config)
    build.inputs = detected.inputs
    build.notes += detected.notes
    return detected.format
