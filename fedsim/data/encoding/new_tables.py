"""New rows of a table: finding the columns that a model needs, and parsing their cells."""

import collections
import contextlib
import os
from collections.abc import Generator, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from fedsim.base.errors import InputError, did_you_mean
from fedsim.data import delimited, names
from fedsim.data.encoding import new_files
from fedsim.data.encoding.description import Description
from fedsim.data.memory import frames
from fedsim.data.reader_interface import Build, Input
from fedsim.data.readers import arrays, jsonl, npz, parquet
from fedsim.data.tables import categories, cells
from fedsim.data.tables.chunks import Chunk, Cursor
from fedsim.data.tables.decimal_marks import DecimalMarks


def cursors(data: object, description: Description, build: Build) -> Iterator[Cursor]:
    """Yields the rows in their order, a chunk at a time, with the inputs under their own names."""
    for chunks in _tables(data, description, build):
        num_rows = 0
        seen: dict[str, None] = {}
        for chunk in (_named(chunk, description, build) for chunk in chunks if chunk.rows):
            seen |= dict.fromkeys(chunk.columns)
            if not chunk.sparse:
                _require_inputs(list(seen), description, chunk.source)
            yield Cursor(chunk, num_rows)
            num_rows += chunk.rows
        if num_rows:  # In JSON Lines, only the whole file shows that a column is absent.
            _require_inputs(list(seen), description, chunk.source)


def values(rows: Iterable[Cursor], description: Description, build: Build) -> Iterator[np.ndarray]:
    """Yields each chunk as the store would hold it: a category is its index, and a gap is NaN."""
    assert description["scaling"]
    assert description["table"]
    inputs = description["inputs"]
    known = description["scaling"]["categories"]
    marks = DecimalMarks(build, description["table"]["decimal_marks"])
    unseen: dict[str, dict[str, None]] = collections.defaultdict(dict)
    num_gaps = np.zeros(len(inputs), np.int64)
    for cursor in rows:
        numeric = [cursor.column(name) for name in inputs if name not in known]
        parse_numbers = marks.parser(cursor.chunk, numeric)
        x = np.empty((cursor.chunk.rows, len(inputs)))
        for index, name in enumerate(inputs):
            with cursor.reading(name, " Correct it.") as column:
                if name not in known:
                    x[:, index] = parse_numbers(name, column)
                    continue
                x[:, index], spellings = categories.look_up(
                    column, known[name], description["matching"][name], build.config.missing_values
                )
                unseen[name] |= dict.fromkeys(spellings)
        num_gaps += np.isnan(x).sum(axis=0)
        yield x.astype(description["dtype"])
    marks.settle()
    for name, new in unseen.items():
        if new:
            build.note(
                f'In "{name}", categories that training did not have are encoded as all zeros: '
                f"{names.quoted(list(new))}."
            )
    gaps = zip(inputs, num_gaps, strict=True)
    if counts := [
        f'{count:,} in "{name[:28]}"' for name, count in gaps if count and name not in known
    ]:
        build.note(f"Missing numbers, filled with their training mean: {names.listed(counts)}.")


def texts(rows: Iterable[Cursor], name: str) -> Iterator[list[str]]:
    """Yields each chunk's texts."""
    for cursor in rows:
        with cursor.reading(name) as column:
            yield cells.as_text(column).to_pylist()


def _tables(data: object, description: Description, build: Build) -> Iterator[Iterator[Chunk]]:
    """Yields the chunks of each table that `data` holds."""
    if not isinstance(data, str | os.PathLike):
        yield _of_object(data, new_files.GIVEN, description, build)
    elif file := new_files.lone_file(build):
        yield _of_file(file, new_files.format_of(file), description, build)
    else:
        data_format = new_files.detect(build)
        files = [file.path.name for file in build.inputs]
        build.note(f"The rows are those of these files, in turn: {names.listed(files)}.")
        for file in build.inputs:
            yield _of_file(file, data_format, description, build)


def _of_file(
    file: Input, data_format: str | None, description: Description, build: Build
) -> Iterator[Chunk]:
    if data_format == "parquet":
        return parquet.read_chunks(file, build)
    if data_format in ("jsonl", "leaf"):  # JSON Lines may be named .json, as LEAF's files are.
        return jsonl.read_chunks(file)
    if data_format == "npz":
        return _of_object(npz.load(file.path, build), file, description, build)
    if file.path.suffix.lower() == ".npy":
        return _of_object(arrays.from_npy(file.path, build), file, description, build)
    return _of_text(file, description, build)


def _of_text(file: Input, description: Description, build: Build) -> Iterator[Chunk]:
    inputs = description["inputs"]
    remarks: delimited.Remarks = {}

    def read(
        header: bool | None, remarks: delimited.Remarks | None
    ) -> Generator[Chunk, None, None]:
        return delimited.read_chunks(
            file,
            build,
            flagged=inputs,
            header=header,
            may_be_spaced=description["form"] == "columns",
            holds_texts=description["form"] == "texts",
            remarks=remarks,
            notes_blank_rows=remarks is not None,
        )

    header = build.config.has_header
    table = description["table"]
    if header is None and (table is None or table["has_header"]):
        header = True
    elif header is None:  # The training file had none, so only the right names make one.
        with contextlib.closing(read(None, None)) as chunks:
            first = next(chunks, None)
        header = first is not None and not first.headerless and not _lacking(first.columns, inputs)
    for chunk in read(header, remarks):
        # With --header=yes, a header that training did not have is only a row to skip.
        is_skipped = table and not table["has_header"] and _lacking(chunk.columns, inputs)
        yield chunk._replace(headerless=True) if is_skipped else chunk
    for remark in remarks:
        build.note(f"In {file.path.name}, {remark}")


def _of_object(data: Any, source: Input, description: Description, build: Build) -> Iterator[Chunk]:
    import pandas as pd

    if isinstance(data, pd.Series):
        data = data.to_dict() if _is_one_row(data.index, description) else data.to_numpy()
    if isinstance(data, Mapping):
        if not _is_unnamed(data, description):
            data = _only_inputs(data, description, source)
        is_one_row = not any(map(pd.api.types.is_list_like, data.values()))
        if is_one_row:
            data = [data]
    try:
        frame = pd.DataFrame(data)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"fedsim cannot read {source.path} as rows: {str(error).rstrip('.')}. Give a "
            "DataFrame, a list of rows, or a dict with a list for each column."
        ) from error
    is_unnamed = _is_unnamed(frame.columns, description)
    for chunk in frames.read_chunks(frame, source, build):
        yield chunk._replace(headerless=is_unnamed)


def _is_one_row(labels: Iterable[object], description: Description) -> bool:
    """Tells whether a Series with these labels is a row, like `frame.iloc[0]`, or else a column."""
    inputs = description["inputs"]
    # The numbers of a column's rows could be mistaken for the names of numbered columns.
    named = [label for label in labels if isinstance(label, str)]
    return len(inputs) > 1 or not _lacking(named, inputs)


def _is_unnamed(labels: Iterable[object], description: Description) -> bool:
    """Tells whether pandas numbered these columns. It counts from 0, and a file counts from 1."""
    columns = list(labels)
    is_counted = len(columns) > 0 and columns == list(range(len(columns)))
    return is_counted and "0" not in _training_columns(description)


def _only_inputs(
    columns: Mapping[object, object], description: Description, source: Input
) -> dict[object, object]:
    """Leaves out the columns that are no inputs, which may have any shape."""
    _require_inputs(list(map(str, columns)), description, source)
    wanted = set(map(names.fold, description["inputs"]))
    return {name: column for name, column in columns.items() if names.fold(str(name)) in wanted}


def _named(chunk: Chunk, description: Description, build: Build) -> Chunk:
    """Names the columns of a table without a header, by their number and the training table's."""
    if not chunk.headerless:
        return chunk
    inputs = description["inputs"]
    every = _training_columns(description)
    unlabelled = [name for name in every if name not in description["labels"]]
    for layout in (every, unlabelled, inputs):
        if len(layout) == len(chunk.columns):
            if len(layout) > 1:
                build.note(f"With no header, the columns are taken for: {names.listed(layout)}.")
            return chunk._replace(columns=dict(zip(layout, chunk.columns.values(), strict=True)))
    if not every and chunk.separator:  # They were numbered, and how many there were is not known.
        return chunk
    raise InputError(
        f"With no header, {chunk.source.path} must have the {len(every or inputs)} columns of the "
        f"training data, with or without the label, or only the inputs: {names.listed(inputs)}. "
        f"It has {len(chunk.columns)}."
    )


def _training_columns(description: Description) -> list[str]:
    """Returns all columns of the table that the model trained on, as far as they are known."""
    return description["table"]["columns"] if description["table"] else []


def _lacking(columns: Iterable[str], inputs: list[str]) -> list[str]:
    present = set(map(names.fold, columns))
    return [name for name in inputs if names.fold(name) not in present]


def _require_inputs(columns: list[str], description: Description, source: Input) -> None:
    if lacking := _lacking(columns, description["inputs"]):
        spare = _lacking([*_training_columns(description), *description["inputs"]], columns)
        raise InputError(
            f"The model needs the column{'s' * (len(lacking) > 1)} {names.quoted(lacking)}, which "
            f"{source.path} lacks. Its columns are: {names.listed(columns)}."
            + did_you_mean(lacking[0], spare)
        )
