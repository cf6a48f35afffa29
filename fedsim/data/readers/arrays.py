"""A file for each array, as `.npy` or as text: `X_train.npy` beside `y_train.npy`, or UCI HAR."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from fedsim.base.errors import InputError
from fedsim.data import delimited, limits, names
from fedsim.data.arrays import conversion, file_sets, pickles
from fedsim.data.file_finder import Input, Root
from fedsim.data.files import streams
from fedsim.data.files.folders import File, existing
from fedsim.data.layout import text_files
from fedsim.data.parse_config import ParseConfig
from fedsim.data.reader_interface import Batch, Build, Example, Reader
from fedsim.data.tables import cells

_CLASS_NAMES_FILE = "activity_labels.txt"  # UCI HAR's, in the folder above train and test.
_FLOAT32_BYTES = 4


class ArraysReader(Reader):
    """Reads each set of files as named arrays. A file's role is inputs, label, client or split."""

    suffixes = (".npy",)  # `file_sets` also finds the sets that are text.
    options = ("client_column", "header", *(set(conversion.OPTIONS) - {"text_column"}))
    left_out_note = "Files left out"

    def find(self, root: Root, config: ParseConfig) -> list[Input]:
        if config.text_column:  # Only a table has one.
            return []
        if not root.path.is_file():
            return file_sets.find(root.files, config)
        sets = file_sets.find(root.files + file_sets.beside(root.path), config)
        return [file for file in sets if file.path == root.path]

    def is_best_guess(self, root: Root, config: ParseConfig) -> bool:
        return text_files.only_describe(self.matching_files(root), root, config)

    def find_unsure(self, root: Root, config: ParseConfig, format_was_given: bool) -> list[Input]:
        """Arrays that make no set cannot be read, so this only says what is wrong with them."""
        files = self.matching_files(root)
        if not files:
            return []
        for file in files:
            with streams.reading(file.path, "a NumPy array"), file.path.open("rb") as stream:
                pickles.refuse_objects(stream, file.path, "", [root])
        label = f'"{config.label_column}"' if config.label_column else "its labels"
        raise InputError(
            f"{root.flag}: found no array of inputs beside one of {label} in {root.given}, which "
            f"has {names.listed([file.name for file in files])}. Name them like X_train.npy and "
            "y_train.npy, or give the words in their names as --image_column and --label_column."
        )

    def also_reads(self, root: Root, inputs: list[Input]) -> set[Path]:
        arrays = {path for file in inputs for _, path in file.arrays}
        return arrays | {file.path for file in root.files if file.path.name == _CLASS_NAMES_FILE}

    def companions(self, path: Path) -> list[File]:
        if path.is_file():
            return file_sets.beside(path) + existing(_class_names_files(path.absolute().parent))
        return existing(_class_names_files(path))

    def read(self, build: Build) -> Iterator[Batch]:
        config = build.config
        converter = conversion.Converter(build)
        root = build.roots[0]
        flagged = file_sets.flagged_roles(config, root.files + file_sets.beside(root.path))
        array_names = {"inputs": "x", "label": "y"} | flagged
        _check_ignored_files_exist(build)
        _say_where(dict(build.inputs[0].arrays), build)
        for file in build.inputs:
            paths = dict(file.arrays)
            _check_flagged_files_exist(paths, file, flagged)
            arrays = _load(paths, build)
            _check_rows(arrays, paths)
            for names_file in _class_names_files(file.path.absolute().parent):
                arrays["label"] = _as_class_names(arrays["label"], names_file)
            clients: conversion.Clients = file.client
            if "client" in arrays:
                clients = conversion.strings(arrays.pop("client"), str(paths["client"]))
            named = {array_names[role]: array for role, array in arrays.items()}
            named |= dict.fromkeys(config.ignore_columns, np.empty(0))  # They were never loaded.
            where = f"{file.path} with {paths['label'].name}"
            yield from converter.batches(named, clients, file.split, where)
        converter.finish()

    def write_examples(self, folder: Path, examples: Sequence[Example]) -> None:
        np.save(folder / "X.npy", np.array([[example.value] for example in examples], np.float32))
        np.save(folder / "y.npy", [example.label for example in examples])
        np.save(folder / "clients.npy", [example.client for example in examples])


def _class_names_files(folder: Path) -> list[Path]:
    """Returns the nearest file of class names, in this folder or the one above, if there is one."""
    places = (parent / _CLASS_NAMES_FILE for parent in (folder, folder.absolute().parent))
    return [place for place in places if place.is_file()][:1]


def _say_where(paths: dict[str, Path], build: Build) -> None:
    for role, part in (("inputs", "inputs"), ("label", "label"), ("client", "clients")):
        if files := [path.name for key, path in paths.items() if key.startswith(role)]:
            build.found_in[part] = f"the file{'s' * (len(files) > 1)} {names.listed(files)}"


def _check_ignored_files_exist(build: Build) -> None:
    root = build.roots[0]
    file_names = [names.fold(file.name) for file in root.files + file_sets.beside(root.path)]
    for name in build.config.ignore_columns:
        if not any(names.fold(name) in file_name for file_name in file_names):
            raise InputError(f'--ignore_columns: no file in {root.given} is named "{name}".')


def _check_flagged_files_exist(
    paths: dict[str, Path], file: Input, flagged: dict[str, str]
) -> None:
    for role, wanted in flagged.items():
        is_needed = file.split == "train" or role.startswith(("label", "inputs"))
        if role not in paths and is_needed:
            flag = "input_columns" if role.startswith("inputs") else f"{role.split()[0]}_column"
            raise InputError(f'--{flag}: no file beside {file.path} is named "{wanted}".')


def _check_rows(arrays: dict[str, np.ndarray], paths: dict[str, Path]) -> None:
    count = len(arrays["inputs"])
    for role, array in arrays.items():
        if len(array) != count:
            raise InputError(
                f"{paths['inputs']} has {count:,} rows but {paths[role].name} has {len(array):,}. "
                "Give each a row for each example."
            )


def _load(paths: dict[str, Path], build: Build) -> dict[str, np.ndarray]:
    """Returns the array of each role."""
    arrays = {}
    has_header = build.config.has_header
    # The inputs come first, since a list of words cannot show whether it has a header.
    for role in sorted(paths, key=lambda role: role != "inputs"):
        if file_sets.is_npy(paths[role]):
            arrays[role] = from_npy(paths[role], build)
        else:
            arrays[role], has_header = from_text(paths[role], role, has_header, build)
    if build.config.header is not None:
        if all(map(file_sets.is_npy, paths.values())):
            raise InputError("--header would be ignored for .npy files. Remove it.")
    elif has_header:
        build.note("The first row of each file is read as a header. If not, set --header=no.")
    elif has_header is False and _first_row_counts_up(arrays["inputs"]):
        build.note("The first row of each file is read as an example. If not, set --header=yes.")
    return arrays


def _first_row_counts_up(array: np.ndarray) -> bool:
    """Whether the first row is 0, 1, 2 and so on, as pandas names columns."""
    first_row = array[:1]
    return np.array_equal(first_row, [np.arange(first_row.size)])


def from_npy(path: Path, build: Build) -> np.ndarray:
    """Returns the array in a file of NumPy's own."""
    with streams.reading(path, "a NumPy array", MemoryError), path.open("rb") as stream:
        pickles.refuse_objects(stream, path, "", build.roots)
        return np.atleast_1d(np.lib.format.read_array(stream, allow_pickle=False))


def from_text(
    path: Path, role: str, has_header: bool | None, build: Build
) -> tuple[np.ndarray, bool | None]:
    """Returns the array, and whether the file has a header."""
    parts = []
    rows = 0
    for chunk in delimited.read_chunks(Input.named(path, path.name), build, header=has_header):
        columns = []
        for name, column in chunk.columns.items():
            try:
                columns.append(_parse_column(column, role, chunk.mark))
            except cells.BadCell as error:
                raise InputError(
                    f'{path}, data row {rows + error.row + 1}, "{name}": {error}. Correct it, or '
                    "join the files in one table, which may also hold categories."
                ) from error
        parts.append(np.stack(columns, axis=1))
        rows += chunk.rows
        has_header = not chunk.headerless
        limits.check_shape((rows, len(columns)), _FLOAT32_BYTES, path)
    array = np.concatenate(parts) if parts else np.empty((0, 1))
    return array, has_header


def _parse_column(column: pa.Array, role: str, decimal_mark: str | None) -> np.ndarray:
    if role.startswith("inputs"):
        return cells.numbers(column, decimal_mark, None).astype(np.float32)
    if role.startswith(("label", "weight")) and cells.numeric_share([column]) >= 0.5:
        return cells.numbers(column, decimal_mark, None)
    return np.array(cells.ids(column).to_pylist(), str)


def _as_class_names(labels: np.ndarray, path: Path) -> np.ndarray:
    """Replaces class numbers by their names. Each line of the file is a number and its name."""
    if labels.dtype.kind not in "iuf" or labels.size != len(labels):
        return labels
    with streams.reading(path, "numbers with class names"):
        lines = (line.split(maxsplit=1) for line in streams.read_text(path).splitlines())
        classes = {float(number): name.strip() for number, name in filter(None, lines)}
    if unknown := set(np.unique(labels).tolist()).difference(classes):
        raise InputError(f"{path} has no name for the label {min(unknown):g}. Add one.")
    return np.array([classes[label] for label in labels.reshape(-1).tolist()], str)
