"""NASA's C-MAPSS engines (Saxena et al. 2008), whose label is in none of the tables' columns.

A row is an engine's number, its cycle and 24 measurements. The label is the remaining useful life
(RUL), in cycles. A training engine fails at its last row. A test engine's rows stop earlier, and
line N of the RUL file gives the cycles that engine N then had left.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from fedsim.base.errors import InputError
from fedsim.data import delimited, names
from fedsim.data.file_finder import Input, Root, matching_name
from fedsim.data.files import streams
from fedsim.data.files.folders import File, existing
from fedsim.data.layout import text_files
from fedsim.data.parse_config import ParseConfig
from fedsim.data.reader_interface import Batch, Build, Example, Options, Reader, write_client_ids
from fedsim.data.tables import cells, rows
from fedsim.data.tables.chunks import Chunk, Cursor

# The files have no header, so their columns are numbered.
_ENGINE = "1"
_CYCLE = "2"
_LABEL = "RUL"


class CmapssReader(Reader):
    """Reads the files as tables, with a further column for the label. An engine is a client."""

    options = ("client_column", "label_column", "ignore_columns", "categorical_columns")

    def matches(self, name: str) -> bool:
        return bool(text_files.ENGINE_TABLE.fullmatch(name))

    def find(self, root: Root, config: ParseConfig) -> list[Input]:
        files = self.matching_files(root)
        return [Input.of(file) for file in files if _is_meant(file.path, config)]

    def also_reads(self, root: Root, inputs: list[Input]) -> set[Path]:
        return {_lives_file(file.path) for file in inputs}

    def companions(self, path: Path) -> list[File]:
        if path.is_file() and self.matches(matching_name(path)):
            return existing([_lives_file(path)])
        return []

    def read(self, build: Build) -> Iterator[Batch]:
        config = build.config
        default_client = None if config.client_ids else _ENGINE
        build.config = dataclasses.replace(
            config,
            client_column=config.client_column or default_client,
            label_column=config.label_column or _LABEL,
            label_type="number",  # Lives count up from 0, as classes do.
        )
        build.note(
            "The label RUL is the cycles left until the engine fails, with no cap. Every row of a "
            "test engine is scored, not only its last."
        )
        subsets = sorted({_subset(file.path) for file in build.inputs})
        if len(subsets) > 1:
            build.note(
                f"The subsets {names.listed(subsets)} are pooled. For one alone, give its two "
                "files as --data and --test_data."
            )
        yield from rows.batches(build, lambda file: _chunks_with_lives(file, build))
        if build.config.label_column == _LABEL:
            build.found_in["label"] = "the engines' last cycles and the RUL files"

    def write_examples(self, folder: Path, examples: Sequence[Example]) -> Options:
        # Each example ends an engine's life, or is one cycle short of that, as its label says.
        lines = [
            f"{row // 2 + 1} {2 - example.label} {example.value}\n"
            for row, example in enumerate(examples)
        ]
        (folder / "train_FD001.txt").write_text("".join(lines))
        client_ids = write_client_ids(folder, examples)
        return {**client_ids, "label_column": _LABEL, "ignore_columns": [_ENGINE, _CYCLE]}


def _lives_file(path: Path) -> Path:
    _, _, subset_and_suffix = path.name.partition("_")
    return path.with_name(f"RUL_{subset_and_suffix}")


def _subset(path: Path) -> str:
    """Returns FD001 for train_FD001.txt."""
    _, _, subset_and_suffix = path.name.partition("_")
    return subset_and_suffix.partition(".")[0]


def _is_meant(path: Path, config: ParseConfig) -> bool:
    """With another label, or with names for its columns, the file is a table like any other."""
    if config.column_names or config.text_column or config.image_column:
        return False
    if config.label_column:
        return names.fold(config.label_column) == names.fold(_LABEL)
    return _lives_file(path).is_file()


def _chunks_with_lives(file: Input, build: Build) -> Iterator[Chunk]:
    chunks = [chunk for chunk in delimited.read_chunks(file, build, header=False) if chunk.rows]
    if not chunks:
        return
    engines = _whole_numbers(chunks, _ENGINE)
    cycles = _whole_numbers(chunks, _CYCLE)
    engine_numbers, engine_of_row = np.unique(engines, return_inverse=True)
    failure_cycles = np.zeros(len(engine_numbers))
    np.maximum.at(failure_cycles, engine_of_row, cycles)
    is_test = file.path.name.lower().startswith("test")
    if is_test:
        failure_cycles += _lives_left(_lives_file(file.path), engine_numbers)
    lives = failure_cycles[engine_of_row] - cycles
    # Each file numbers its own engines from 1, so equal numbers are different engines.
    prefix = _subset(file.path) + ("-test-" if is_test else "-")
    start = 0
    for chunk in chunks:
        end = start + chunk.rows
        columns = chunk.columns | {_LABEL: pa.array(lives[start:end]).cast(pa.string())}
        if build.config.client_column == _ENGINE:
            columns[_ENGINE] = pa.array([f"{prefix}{engine:g}" for engine in engines[start:end]])
        yield chunk._replace(columns=columns)
        start = end


def _whole_numbers(chunks: list[Chunk], name: str) -> np.ndarray:
    parts = []
    rows_before = 0
    for chunk in chunks:
        with Cursor(chunk, rows_before).reading(name, " Correct it.") as column:
            values = cells.numbers(column, "point", None)
            is_count = (values >= 1) & (values == np.round(values))
            if not is_count.all():
                row = int(np.argmin(is_count))
                raise cells.BadCell(row, "C-MAPSS counts engines and cycles from 1")
        parts.append(values)
        rows_before += len(values)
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
