"""A file for each array, as `.npy` or as text: `X_train.npy` beside `y_train.npy`, or UCI HAR."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fedsim.base.errors import InputError
from fedsim.data import names
from fedsim.data.arrays import conversion, file_sets, pickles
from fedsim.data.files import streams
from fedsim.data.reader_interface import Batch, Build, Input
from fedsim.data.readers import csv
from fedsim.data.tables import cells

OPTIONS = (
    "client_column",
    "header",
    *(name for name in conversion.OPTIONS if name != "text_column"),
)


def matches(name: str) -> bool:
    return name.endswith(".npy")  # `array_files` also finds those in text.


def read(build: Build) -> Iterator[Batch]:
    config = build.config
    converter = conversion.Converter(build)
    called = {
        "inputs": config.image_column or "x",
        "label": config.label_column or "y",
        "split": config.split_column or "",
    }
    _check_ignored(build)
    for one in build.inputs:
        paths = dict(one.arrays)
        _require_flagged(paths, one, build)
        for role, part in (("inputs", "inputs"), ("label", "label"), ("client", "clients")):
            if role in paths and one is build.inputs[0]:
                build.found_in[part] = f"the file {paths[role].name}"
        arrays = _load(paths, build)
        _check_rows(arrays, paths)
        if names_file := file_sets.class_names_file(one.path):
            arrays["label"] = _named(arrays["label"], names_file)
        clients: Any = one.client
        if "client" in arrays:
            clients = conversion.strings(arrays.pop("client"), str(paths["client"]))
        named = {called[role]: array for role, array in arrays.items()}
        named |= dict.fromkeys(config.ignore_columns, np.empty(0))  # They were never loaded.
        where = f"{one.path} with {paths['label'].name}"
        yield from converter.batches(named, clients, one.split, where)
    converter.finish()


def _check_ignored(build: Build) -> None:
    root = build.roots[0]
    files = [names.fold(file.name) for file in root.files + file_sets.beside(root.path)]
    for name in build.config.ignore_columns:
        if not any(names.fold(name) in file for file in files):
            raise InputError(f'--ignore_columns: no file in {root.given} is named "{name}".')


def _require_flagged(paths: dict[str, Path], one: Input, build: Build) -> None:
    config = build.config
    client = None if config.client_ids else config.client_column
    for role, wanted in (("client", client), ("split", config.split_column)):
        if wanted and role not in paths and one.split == "train":
            raise InputError(f'--{role}_column: no file beside {one.path} is named "{wanted}".')


def _check_rows(arrays: dict[str, np.ndarray], paths: dict[str, Path]) -> None:
    count = len(arrays["inputs"])
    for role, array in arrays.items():
        if len(array) != count:
            raise InputError(
                f"{paths['inputs']} has {count:,} rows but {paths[role].name} has {len(array):,}. "
                "Give each a row for each example."
            )


def _load(paths: dict[str, Path], build: Build) -> dict[str, np.ndarray]:
    arrays = {}
    has_header = None if build.config.header is None else build.config.header == "yes"
    # The inputs come first, since a list of words cannot show whether it has a header.
    for role in sorted(paths, key=lambda role: role != "inputs"):
        if file_sets.is_npy(paths[role]):
            arrays[role] = _from_npy(paths[role], build)
        else:
            arrays[role], has_header = _from_text(paths[role], role, has_header, build)
    if build.config.header is None:
        if has_header:
            build.note("The first row of each file is read as a header. If not, set --header=no.")
        elif has_header is False and _counts_up(arrays["inputs"][:1]):
            build.note(
                "The first row of each file is read as an example. If not, set --header=yes."
            )
    elif all(map(file_sets.is_npy, paths.values())):
        raise InputError("--header would be ignored for .npy files. Remove it.")
    return arrays


def _counts_up(rows: np.ndarray) -> bool:
    """Whether there is one row, and it is 0, 1, 2 and so on, as pandas names columns."""
    return np.array_equal(rows, [np.arange(rows.size)])


def _from_npy(path: Path, build: Build) -> np.ndarray:
    with streams.reading(path, "a NumPy array", MemoryError), path.open("rb") as file:
        pickles.refuse_objects(file, path, "", build.roots)
        return np.atleast_1d(np.lib.format.read_array(file, allow_pickle=False))


def _from_text(
    path: Path, role: str, has_header: bool | None, build: Build
) -> tuple[np.ndarray, bool | None]:
    """Also returns whether the file has a header."""
    parts = []
    rows = 0
    source = Input(path, "train", None, path.name)
    for chunk in csv.read_chunks(source, build, (), header=has_header):
        columns = []
        for name, column in chunk.columns.items():
            try:
                columns.append(_column(column, role, chunk.mark))
            except cells.BadCell as error:
                raise InputError(
                    f'{path}, data row {rows + error.row + 1}, "{name}": {error}. Correct it, or '
                    "join the files in one table, which may also hold categories."
                ) from error
        parts.append(np.stack(columns, axis=1))
        rows += chunk.rows
        has_header = not chunk.headerless
        conversion.check_shape((rows, len(columns)), 4, path)
    return np.concatenate(parts) if parts else np.empty((0, 1)), has_header


def _column(column: Any, role: str, mark: str | None) -> np.ndarray:
    if role == "inputs":
        return cells.numbers(column, mark, None).astype(np.float32)
    if role == "label" and cells.numeric_share([column]) >= 0.5:
        return cells.numbers(column, mark, None)
    return np.array(cells.ids(column).to_pylist(), str)


def _named(labels: np.ndarray, path: Path) -> np.ndarray:
    """Each line of the file is a class's number and its name."""
    if labels.dtype.kind not in "iuf" or labels.size != len(labels):
        return labels
    with streams.reading(path, "numbers with class names"):
        lines = (line.split(maxsplit=1) for line in streams.read_text(path).splitlines())
        classes = {float(number): name.strip() for number, name in filter(None, lines)}
    if unknown := set(np.unique(labels).tolist()).difference(classes):
        raise InputError(f"{path} has no name for the label {min(unknown):g}. Add one.")
    return np.array([classes[label] for label in labels.reshape(-1).tolist()], str)
