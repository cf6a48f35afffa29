"""From --data to a stored corpus: by id, by recognising unchanged files, or by building it."""

import dataclasses
import os
import sys
from pathlib import Path
from typing import Any, TypeVar

from fedsim.base.errors import InputError, did_you_mean
from fedsim.base.files import atomic, digest_of, stamp_of
from fedsim.data import tff_datasets
from fedsim.data.building import builder, detection, from_memory
from fedsim.data.building.writer import hash_json
from fedsim.data.config import ReadConfig
from fedsim.data.datasets import resolving
from fedsim.data.datasets.catalog import DATASETS
from fedsim.data.files import streams
from fedsim.data.store import cache, linked
from fedsim.data.store.stored import READERS_VERSION, Stored

_READERS_FOLDER = Path(__file__).parents[1] / "readers"

_ConfigT = TypeVar("_ConfigT", bound=ReadConfig)


def find_or_build(config: ReadConfig) -> Stored:
    """Returns the corpus that --data names, reading its files only if they are new or changed."""
    if from_memory.holds_objects(config):
        return from_memory.build_corpus(config)
    if config.data and resolving.dataset_named(config.data):
        return _by_name(config.data, config)
    if config.data and config.data.startswith(tff_datasets.PREFIX):
        config = dataclasses.replace(config, data=tff_datasets.locate(config.data))
    if config.data and not os.path.lexists(config.data):
        corpus_id = cache.resolve(config.data)
        if corpus_id:
            return _by_id(corpus_id, config)
    return _by_path(config)


def with_stored_data(config: _ConfigT) -> _ConfigT:
    """Stores any Python objects in `data` and `test_data`, and names their corpus in their place.

    Another process with the same cache folder can then load the config's data.
    """
    if not from_memory.holds_objects(config):
        return config
    corpus_id = from_memory.build_corpus(config).id
    return dataclasses.replace(config, data=corpus_id, test_data=None, client_ids=())


def _by_path(config: ReadConfig) -> Stored:
    """Returns the last build from these paths and options, or a new one if a file has changed."""
    paths = _paths(config)
    resolved = {flag: str(path.resolve()) for flag, path in paths.items()}
    key = hash_json([READERS_VERSION, resolved, builder.options(config)])
    record = cache.record_of(key)
    stamp = _stamp(paths, config)
    previous, is_current = _last_build(record, stamp)
    if previous and is_current:
        return previous
    with cache.draft(key) as draft:
        previous, is_current = _last_build(record, stamp)  # It may have been built meanwhile.
        if previous and is_current:
            return previous
        if config.data in DATASETS:
            print(f"{config.data} is a path here, so nothing is downloaded.", file=sys.stderr)
        stored = builder.from_files(config, paths, draft, previous)
        with atomic(record) as file:
            file.write(
                f"{stored.id} {_with_names(stamp, stored)}\n{linked.listing(draft)}".encode()
            )
    return stored


def _by_name(name: str, config: ReadConfig) -> Stored:
    """Returns the corpus of a published data set, which is downloaded on first use."""
    columns = resolving.column_options(name, config)
    options: dict[str, Any] = {**resolving.fetch_paths(name), **columns}
    if config.test_data is not None:
        options["test_data"] = config.test_data
    stored = find_or_build(dataclasses.replace(config, **options))
    return dataclasses.replace(stored, notes=resolving.notes(name, columns) + stored.notes)


def _by_id(corpus_id: str, config: ReadConfig) -> Stored:
    """Opens a corpus, and refuses any reading option that it was not built with."""
    stored = Stored.open(corpus_id)
    given = builder.options(config) | {
        "test_data": config.test_data,
        "client_ids": config.client_ids or None,
    }
    for name, value in given.items():
        if value != stored.options.get(name):
            raise InputError(
                f"--{name} would be ignored: the corpus {corpus_id} is already built. "
                "Remove it, or give the corpus's files as --data."
            )
    return stored


def _paths(config: ReadConfig) -> dict[str, Path]:
    """Returns the paths that were given, by their flags' names, having checked that they exist."""
    named = {"data": config.data, "test_data": config.test_data}
    named |= dict(zip(("client_ids", "client_ids (test)"), config.client_ids, strict=False))
    paths = {flag: Path(name).expanduser() for flag, name in named.items() if name is not None}
    for flag, path in paths.items():
        if not named[flag] or not os.path.exists(path):  # noqa: PTH110 (it never raises)
            raise _not_found(flag, str(named[flag]))
        if not (path.is_file() or path.is_dir()):
            raise InputError(f"--{flag}: {path} is a pipe or a device. Save it to a file.")
    return paths


def _not_found(flag: str, value: str) -> InputError:
    if flag != "data":
        return InputError(f'--{flag}: "{value}" is no file or folder.')
    return InputError(
        f'--data: "{value}" is no file or folder, nor the id of a stored corpus. The published '
        f"data sets are: {', '.join(DATASETS)}." + did_you_mean(value, DATASETS)
    )


def _stamp(paths: dict[str, Path], config: ReadConfig) -> str:
    """Returns a hash that changes whenever a file does.

    It also changes with the readers' code, so that whoever mends a reader sees the effect.
    """
    stamps: list[object] = [digest_of(_READERS_FOLDER.rglob("*.py"))]
    for path in paths.values():
        with streams.reading(path, "data"):
            files = builder.files_of(path, config, hidden=bool(config.language))
            for file in files + detection.companions(path):
                stamps.append((file.name, *stamp_of(file.path)))
    return hash_json(stamps)


def _with_names(stamp: str, stored: Stored) -> str:
    """Equal examples under other names have the same id, and so may have replaced these."""
    return hash_json([stamp, list(stored.traits.get("columns", {})), stored.details])


def _last_build(record: Path, stamp: str) -> tuple[Stored | None, bool]:
    """Returns the last build, and whether its files are still as they were."""
    try:
        first_line, _, linked_files = record.read_text().partition("\n")
        corpus_id, previous_stamp = first_line.split()
        stored = Stored.open(corpus_id)
        is_same = previous_stamp == _with_names(stamp, stored)
        return stored, is_same and linked.are_unchanged(linked_files)
    except (OSError, ValueError):  # Never built, since removed, or damaged: build it again.
        return None, False
