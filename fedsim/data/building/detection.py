"""Choosing the reader and its files. It knows no format: each reader's `FileFinder` is asked."""

import dataclasses
import re
from pathlib import Path
from typing import NamedTuple

from fedsim.base.errors import InputError
from fedsim.data.arrays import pickles
from fedsim.data.config import ReadConfig
from fedsim.data.file_finder import Input, Root, matching_name
from fedsim.data.files import archives, streams
from fedsim.data.files.folders import File
from fedsim.data.layout import placing, shards, text_files
from fedsim.data.reader_interface import Reader
from fedsim.data.readers import READERS, get_reader

_SPREADSHEETS = (".xlsx", ".xls", ".ods")
_PAPERWORK = re.compile(r"(readme|licen[cs]e)\b.*|~\$.*|dataset_infos?\.json", re.IGNORECASE)
_MOST_LEFT_OUT = 6  # The files that a note names.


class Detected(NamedTuple):
    """The reader's name, the files that it is to read, and notes on what was left out."""

    format: str
    inputs: list[Input]
    notes: list[str]


def detect(roots: list[Root], config: ReadConfig) -> Detected:
    """Chooses a reader for --data, and gives each of its files a split and a client."""
    for name, reader in _readers().items():
        if reader.chosen_by and (getattr(config, reader.chosen_by) or config.data_format == name):
            return Detected(config.data_format or name, [], [])
    roots = [dataclasses.replace(root, files=_candidates(root, config)) for root in roots]
    data_format = config.data_format or _detect_format(roots[0], config)
    inputs: list[Input] = []
    notes: list[str] = []
    for root in roots:
        found = _inputs_of(root, data_format, config, notes)
        if root.split == "test":
            if any(file.split == "test" for file in inputs):
                raise InputError(f"--test_data: {roots[0].given} has a test part. Remove one.")
            found = _as_test_part(found)
        inputs += found
    inputs.sort(key=lambda file: file.split != "train")
    return Detected(data_format, inputs, list(dict.fromkeys(notes)))


def companions(path: Path) -> list[File]:
    """Returns the files that some reader may read along with `path`, which does not hold them."""
    return [file for reader in _readers().values() for file in reader.companions(path)]


def _readers() -> dict[str, Reader]:
    return {name: get_reader(name) for name in READERS}


def _candidates(root: Root, config: ReadConfig) -> list[File]:
    """Returns the root's files, less its paperwork and the tables of --client_ids."""
    id_tables = [Path(name).expanduser() for name in config.client_ids]

    def is_id_table(path: Path) -> bool:
        return any(table.name == path.name and table.samefile(path) for table in id_tables)

    return [
        file
        for file in root.files
        if not _PAPERWORK.fullmatch(file.path.name) and not is_id_table(file.path)
    ]


def _detect_format(root: Root, config: ReadConfig) -> str:
    readers = _readers()
    order = list(readers)
    if config.own_client_column:
        order.sort(key=lambda name: "client_column" not in readers[name].options)
    for name in order:
        if readers[name].find(root, config):
            return name
    pickled = list(filter(pickles.is_pickle, root.files))
    if text_files.outweigh_prose(pickled, root):
        raise pickles.refusal(root, pickled)
    for name, reader in readers.items():
        if reader.is_best_guess(root, config):
            return name
    for file in root.files:
        if archives.is_archive(file.path):
            raise InputError(
                f"{root.given} holds the archive {file.name}. Give that archive itself."
            )
    formats = [name for name, reader in readers.items() if not reader.chosen_by]
    raise InputError(
        f"--data: {root.given} holds no data in a format that its names tell. Set "
        f"--data_format ({', '.join(formats)}), or --language for source code. "
        "Save a spreadsheet as CSV."
    )


def _inputs_of(root: Root, data_format: str, config: ReadConfig, notes: list[str]) -> list[Input]:
    reader = get_reader(data_format)
    root = _without_packed_copies(root, notes)
    inputs = reader.find(root, config) or reader.find_unsure(root, config, bool(config.data_format))
    if not inputs and root.split == "train":
        raise InputError(f"--data: {root.given} holds no {data_format} data.")
    if not inputs:
        raise InputError(f"--test_data: {root.given} is not {data_format} data, as --data is.")
    if left_out := _left_out(root, inputs, reader):
        notes.append(f"{reader.left_out_note.format(format=data_format)}: {_listed(left_out)}.")
    inputs = reader.adjust(root, inputs, config, notes)
    if reader.has_shards:
        inputs = shards.merge(inputs, root.files, notes)
    return placing.place(root, inputs, notes)


def _without_packed_copies(root: Root, notes: list[str]) -> Root:
    """Leaves out `a.gz` where it only repeats the `a` beside it, as torchvision leaves MNIST."""
    paths = {file.path for file in root.files}
    copies = []
    for file in root.files:
        unpacked = file.path.with_name(streams.plain_name(file.path.name) or file.path.name)
        if unpacked != file.path and unpacked in paths and streams.are_equal(file.path, unpacked):
            copies.append(file)
    if not copies:
        return root
    notes.append(f"Compressed copies of other files, left out: {_listed(copies)}.")
    left_out = {file.path for file in copies}
    return dataclasses.replace(root, files=[f for f in root.files if f.path not in left_out])


def _as_test_part(inputs: list[Input]) -> list[Input]:
    # A folder with both parts may be given as --test_data for the sake of its test part.
    test_part = [file for file in inputs if file.split == "test"]
    return test_part or [file._replace(split="test") for file in inputs]


def _left_out(root: Root, inputs: list[Input], reader: Reader) -> list[File]:
    """Returns the unread files that look like data, and so may be a client gone missing."""
    used = {file.path for file in inputs} | reader.also_reads(root, inputs)
    data_readers = [other for other in _readers().values() if not other.is_incidental]
    reads_plain_text = any(text_files.is_plain(file.path) for file in inputs)

    def looks_like_data(file: File) -> bool:
        name = matching_name(file.path)
        if name.endswith(_SPREADSHEETS) or any(other.matches(name) for other in data_readers):
            return True
        return (reads_plain_text and text_files.is_plain(file.path)) or pickles.is_pickle(file)

    return [file for file in root.files if file.path not in used and looks_like_data(file)]


def _listed(files: list[File]) -> str:
    shown = ", ".join(file.path.name for file in files[:_MOST_LEFT_OUT])
    more = len(files) - _MOST_LEFT_OUT
    return f"{shown} and {more:,} more" if more > 0 else shown
