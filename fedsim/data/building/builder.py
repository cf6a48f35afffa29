"""Building a corpus in a draft folder, from which it appears in the cache whole or not at all."""

import contextlib
import sqlite3
import sys
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

import numpy as np
import tqdm

from fedsim.base.errors import InputError
from fedsim.base.files import cache_folder, writing
from fedsim.base.options import options_of
from fedsim.data.building import detection
from fedsim.data.building.writer import Writer
from fedsim.data.config import ReadConfig
from fedsim.data.files import archives, folders, streams
from fedsim.data.reader_interface import Batch, Build, Input, Root
from fedsim.data.readers import get_reader
from fedsim.data.store.stored import Stored

_DIGITS_WHITE = 16  # The largest value of a pixel in scikit-learn's digits.


def from_files(
    config: ReadConfig, paths: dict[str, Path], draft: Path, previous: Stored | None
) -> Stored:
    """Reads the `paths`, by their flags' names. `previous` is the last build from the same ones."""
    if "data" not in paths:
        refuse_unused(config, (), "without --data")
        return store(config, draft, "digits", "scikit-learn's digits", _read_digits)
    print(f"Reading {paths['data']} into the cache.", file=sys.stderr)
    roots = roots_of(config, paths, draft)
    detected = detection.detect(roots, config)
    reader = get_reader(detected.format)
    used = {"test_data", "data_format", "client_ids", *reader.options}
    if config.client_ids:
        used.add("client_column")
    refuse_unused(config, used, f"for data in the {detected.format} format")

    def read(build: Build) -> Iterator[Batch]:
        build.roots = roots
        build.inputs = detected.inputs
        build.notes = detected.notes
        build.found_in = _where_clients_are(detected.inputs)
        with previous.connect() if previous else contextlib.nullcontext() as database:
            build.previous = database
            yield from reader.read(build)

    try:
        return store(config, draft, detected.format, str(paths["data"].resolve()), read)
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
    repeat_notes: bool = True,
) -> Stored:
    """Writes the batches that `read` yields as a corpus, and moves that into the cache.

    Without `repeat_notes`, the notes are printed only if the cache did not have the corpus.
    """
    file = draft / "corpus.sqlite"
    progress = tqdm.tqdm(unit=" examples", unit_scale=True, delay=0.5, leave=False, disable=None)
    try:
        with contextlib.closing(sqlite3.connect(file)) as database, progress:
            # A draft needs no journal: nobody sees it until it is complete.
            database.executescript("PRAGMA page_size = 32768; PRAGMA journal_mode = OFF")
            build = Build(
                config,
                inputs=[],
                found_in={},
                notes=[],
                roots=[],
                format_was_given=bool(config.data_format),
                scratch=draft,
                database=database,
            )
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
    is_new = not stored.path.exists()
    with writing(stored.path):
        file.replace(stored.path)
    if stored.notes and (is_new or repeat_notes):
        print("\n".join(stored.notes), file=sys.stderr)
    return stored


def refuse_unused(config: ReadConfig, used: Collection[str], why: str) -> None:
    """Refuses any reading option that is set, other than --data and those that are `used`."""
    for name, declared in options_of(ReadConfig).items():
        if name not in ("data", *used) and getattr(config, name) != declared.default:
            raise InputError(f"--{name} would be ignored {why}. Remove it.")


def options(config: ReadConfig) -> dict[str, object]:
    """Returns the reading options that were set, paths aside, as JSON would give them back."""
    given = {}
    for name, declared in options_of(ReadConfig).items():
        value = getattr(config, name)
        if declared.defines_run and value != declared.default:
            given[name] = list(value) if isinstance(value, tuple) else value
    return given


def files_of(path: Path, config: ReadConfig, *, hidden: bool = False) -> list[folders.File]:
    """Lists the files of --data or --test_data, without fedsim's cache if that lies within."""
    # Data sets are often links to a shared disk; a repository's links are not to be trusted.
    files = folders.walk(path, follow_links=not config.language, hidden=hidden)
    cache = cache_folder()
    if path.is_dir() and path.resolve() in cache.parents:
        cache_prefix = f"{cache.relative_to(path.resolve()).as_posix()}/"
        files = [file for file in files if not file.name.startswith(cache_prefix)]
    return files


def roots_of(config: ReadConfig, paths: dict[str, Path], draft: Path) -> list[Root]:
    """Lists --data and --test_data, after unpacking either into the draft if it is an archive."""
    roots = []
    for flag, split in (("data", "train"), ("test_data", "test")):
        if flag not in paths:
            continue
        path = paths[flag]
        if archives.is_archive(path):
            path = draft / flag
            archives.unpack(paths[flag], path)
        roots.append(Root(paths[flag], path, split, files_of(path, config)))
    return roots


def _where_clients_are(inputs: list[Input]) -> dict[str, str]:
    """Begins `Build.found_in`. A reader that finds other clients says so instead."""
    kinds = sorted({file.client_from for file in inputs if file.client})
    return {"clients": f"the {' and '.join(kinds)} names"} if kinds else {}


def _read_digits(build: Build) -> Iterator[Batch]:
    """The data without --data: 1,797 handwritten digits (Alpaydin and Kaynak, UCI, 1998)."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    build.found_in["inputs"] = "scikit-learn's handwritten digits"
    yield Batch((digits.images / _DIGITS_WHITE).astype(np.float32), digits.target)
