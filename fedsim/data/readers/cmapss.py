"""NASA's C-MAPSS engines (Saxena et al. 2008), whose label is in none of the tables' columns.

A row is an engine's number, its cycle and 24 measurements. The label is the remaining useful life
(RUL), in cycles. A training engine fails at its last row. A test engine's rows stop earlier, and
line N of the RUL file gives the cycles that engine N then had left.
"""

import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from fedsim.base.errors import InputError
from fedsim.data import names
from fedsim.data.files import streams
from fedsim.data.parse_config import ParseConfig
from fedsim.data.reader_interface import Batch, Build, Input
from fedsim.data.readers import csv
from fedsim.data.tables import cells, rows
from fedsim.data.tables.chunks import Chunk, Cursor

OPTIONS = ("client_column", "label_column", "ignore_columns", "categorical_columns")

_NAME = re.compile(r"(train|test)_(FD\d{3})\.txt", re.IGNORECASE)
_ENGINE = "1"
_CYCLE = "2"
_LABEL = "RUL"


def matches(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


def lives_file(path: Path) -> Path:
    return path.with_name(f"RUL_{path.name.partition('_')[2]}")


def is_meant(path: Path, config: ParseConfig) -> bool:
    """With another label, or with names for its columns, the file is a table like any other."""
    if config.column_names or config.text_column or config.image_column:
        return False
    if config.label_column:
        return names.fold(config.label_column) == names.fold(_LABEL)
    return lives_file(path).is_file()


def read(build: Build) -> Iterator[Batch]:
    config = build.config
    build.config = dataclasses.replace(
        config,
        client_column=config.client_column or (None if config.client_ids else _ENGINE),
        label_column=config.label_column or _LABEL,
        label_type="number",  # Lives count up from 0, as classes do.
    )
    build.note(
        "The label RUL is the cycles left until the engine fails, with no cap. Every row of a "
        "test engine is scored, not only its last."
    )
    subsets = sorted({_subset(one.path) for one in build.inputs})
    if len(subsets) > 1:
        build.note(
            f"The subsets {names.listed(subsets)} are pooled. For one alone, give its two files "
            "as --data and --test_data."
        )
    yield from rows.batches(build, lambda one: _with_lives(one, build))
    if build.config.label_column == _LABEL:
        build.found_in["label"] = "the engines' last cycles and the RUL files"


def _subset(path: Path) -> str:
    return path.name.partition("_")[2].partition(".")[0]


def _with_lives(one: Input, build: Build) -> Iterator[Chunk]:
    chunks = [chunk for chunk in csv.read_chunks(one, build, (), header=False) if chunk.rows]
    if not chunks:
        return
    engines = _whole_numbers(chunks, _ENGINE)
    cycles = _whole_numbers(chunks, _CYCLE)
    numbers, places = np.unique(engines, return_inverse=True)
    failures = np.zeros(len(numbers))
    np.maximum.at(failures, places, cycles)
    is_cut_short = one.path.name.lower().startswith("test")
    if is_cut_short:
        failures += _lives_left(lives_file(one.path), numbers)
    lives = failures[places] - cycles
    # Each file numbers its own engines from 1, so equal numbers are different engines.
    prefix = _subset(one.path) + ("-test-" if is_cut_short else "-")
    start = 0
    for chunk in chunks:
        own = slice(start, start + chunk.rows)
        columns = chunk.columns | {_LABEL: pa.array(lives[own]).cast(pa.string())}
        if build.config.client_column == _ENGINE:
            columns[_ENGINE] = pa.array([f"{prefix}{engine:g}" for engine in engines[own]])
        yield chunk._replace(columns=columns)
        start = own.stop


def _whole_numbers(chunks: list[Chunk], name: str) -> np.ndarray:
    parts: list[np.ndarray] = []
    for chunk in chunks:
        with Cursor(chunk, sum(map(len, parts))).reading(name, " Correct it.") as column:
            values = cells.numbers(column, "point", None)
            if (wrong := np.flatnonzero(~(values >= 1) | (values != np.round(values)))).size:
                raise cells.BadCell(int(wrong[0]), "C-MAPSS counts engines and cycles from 1")
        parts.append(values)
    return np.concatenate(parts)


def _lives_left(path: Path, engines: np.ndarray) -> np.ndarray:
    with streams.reading(path, "the test engines' remaining lives"):
        lives = np.array([int(word) for word in streams.read_text(path).split()])
    if len(lives) < engines.max():
        raise InputError(
            f"{path} has {len(lives):,} lines, so none for the test engine {engines.max():g}. "
            "Download it again."
        )
    return lives[engines.astype(int) - 1]
