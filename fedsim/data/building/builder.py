"""Building a corpus: locked, in a draft that appears whole or not at all."""

import contextlib
import sqlite3
import sys
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import tqdm

from fedsim.base.errors import InputError
from fedsim.base.files import writing
from fedsim.base.folders import cache as cache_folder
from fedsim.base.options import options_of
from fedsim.data.building import detection, digits
from fedsim.data.building.writer import Writer
from fedsim.data.config import ReadConfig
from fedsim.data.files import archives, folders, streams
from fedsim.data.reader_interface import Batch, Build, Root
from fedsim.data.readers import reader
from fedsim.data.store.stored import Stored


def from_files(
    config: ReadConfig, paths: dict[str, Path], draft: Path, previous: Stored | None
) -> Stored:
    if "data" not in paths:
        refuse_unused(config, (), "without --data")
        return store(config, draft, "digits", "scikit-learn's digits", digits.read)
    print(f"Reading {paths['data']} into the cache.", file=sys.stderr)
    roots = []
    for flag, split in (("data", "train"), ("test_data", "test")):
        if given := paths.get(flag):
            path = draft / flag if archives.is_archive(given) else given
            if path != given:
                archives.unpack(given, path)
            roots.append(Root(given, path, split, files_of(path, config)))
    name, inputs, notes = detection.choose(roots, config)
    used = {"test_data", "data_format", "client_ids", *reader(name).OPTIONS}
    used |= {"client_column"} if config.client_ids else set()
    refuse_unused(config, used, f"for data in the {name} format")

    def read(build: Build) -> Iterator[Batch]:
        build.roots, build.inputs, build.notes = roots, inputs, notes
        with previous.connect() if previous else contextlib.nullcontext() as build.previous:
            yield from reader(name).read(build)

    try:
        return store(config, draft, name, str(paths["data"].resolve()), read)
    except InputError as error:  # The user knows the archive, not where it was unpacked.
        message = str(error)
        for root in roots:
            message = message.replace(str(root.path), str(root.given))
        raise InputError(message) from error


def store(
    config: ReadConfig,
    draft: Path,
    data_format: str,
    source: str,
    read: Callable[[Build], Iterator[Batch]],
) -> Stored:
    file = draft / "corpus.sqlite"
    progress = tqdm.tqdm(unit=" examples", unit_scale=True, delay=0.5, leave=False, disable=None)
    try:
        with contextlib.closing(sqlite3.connect(file)) as database, progress:
            # A draft needs no journal: nobody sees it until it is complete.
            database.executescript("PRAGMA page_size = 32768; PRAGMA journal_mode = OFF")
            build = Build(config, database, draft, format_was_given=bool(config.data_format))
            writer = Writer(build)
            with streams.reading(Path(source), "data"):
                for batch in read(build):
                    writer.add(batch)
                    progress.update(len(batch.x))
                stored = writer.finish(source, data_format, options(config))
            database.commit()
    except sqlite3.OperationalError as error:
        raise InputError(
            f"Cannot write to {cache_folder()}: {error}. Free some space, or set FEDSIM_CACHE."
        ) from error
    with writing(stored.path):
        file.replace(stored.path)
    for note in stored.notes:
        print(note, file=sys.stderr)
    return stored


def refuse_unused(config: ReadConfig, used: Collection[str], why: str) -> None:
    for name, declared in options_of(ReadConfig).items():
        if name not in ("data", *used) and getattr(config, name) != declared.default:
            raise InputError(f"--{name} would be ignored {why}. Remove it.")


def options(config: ReadConfig) -> dict[str, Any]:
    """The reading options that were set, paths aside, as JSON gives them back."""
    return {
        name: list(value) if isinstance(value, tuple) else value
        for name, declared in options_of(ReadConfig).items()
        if declared.defines_run and (value := getattr(config, name)) != declared.default
    }


def files_of(path: Path, config: ReadConfig, *, hidden: bool = False) -> list[folders.File]:
    # Data sets are often links to a shared disk; a repository's links are not to be trusted.
    files = folders.walk(path, follow_links=not config.language, hidden=hidden)
    if path.is_dir() and path.resolve() in (own := cache_folder()).parents:
        inside = f"{own.relative_to(path.resolve()).as_posix()}/"
        files = [file for file in files if not file.name.startswith(inside)]
    return files
