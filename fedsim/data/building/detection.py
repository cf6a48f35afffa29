"""What a folder's names say: the format, which files are for test, and whose they are."""

import dataclasses
import re
from pathlib import Path

from fedsim.base.errors import InputError
from fedsim.data.arrays import file_sets, pickles
from fedsim.data.config import ReadConfig
from fedsim.data.files import archives, number_text, streams
from fedsim.data.files.folders import File
from fedsim.data.files.streams import plain_name
from fedsim.data.layout import partition_folders, placing, shards
from fedsim.data.names import listed
from fedsim.data.reader_interface import Input, Root
from fedsim.data.readers import READERS, cifar, cmapss, idx, leaf, leaf_images, reader

_SHEETS = (".xlsx", ".xls", ".ods")
_PAPERWORK = re.compile(r"(readme|licen[cs]e)\b.*|~\$.*|dataset_infos?\.json", re.IGNORECASE)
# These have clients within their files, or classes for folders, so no file is a shard.
_NEVER_SHARDED = ("hdf5", "tff_sqlite", "leaf", "images")


def choose(roots: list[Root], config: ReadConfig) -> tuple[str, list[Input], list[str]]:
    """Returns the reader's name, its files, and notes on what was left out."""
    if config.language or config.data_format == "source":
        return config.data_format or "source", [], []
    roots = [dataclasses.replace(root, files=_candidates(root, config)) for root in roots]
    name = config.data_format or _format(roots[0], config)
    inputs, notes = list[Input](), list[str]()
    for root in roots:
        found = _fitting(root, name, config) or _unnamed(root, name, config)
        if not found:
            raise _nothing_to_read(root, name, config)
        notes += _left_out(root, found, name)
        if name == "parquet":
            shards.refuse_logged_table(root.given, root.files)
            found = partition_folders.take(found, config, notes)
        if name not in _NEVER_SHARDED:
            found = shards.merge(found, root.files, notes)
        found = placing.place(root, found, notes)
        if root.split == "test":
            # One folder with both parts may be given for the sake of its test part.
            found = [one for one in found if one.split == "test"] or found
            found = [one._replace(split="test") for one in found]
            if any(one.split == "test" for one in inputs):
                raise InputError(f"--test_data: {roots[0].given} has a test part. Remove one.")
        inputs += found
    inputs.sort(key=lambda one: one.split != "train")
    is_guess = name == "csv" and not (config.data_format or _has_column_flags(config))
    if is_guess and _is_plain_text(inputs[0].path):
        notes.append(f"{inputs[0].path.name} is read as a table. For text, set --data_format=text.")
    return name, inputs, list(dict.fromkeys(notes))


def companions(path: Path) -> list[File]:
    """Files that may be read along with `path` although it does not hold them."""
    name = plain_name(path.name).lower()
    others = [file_sets.class_names_file(path if path.is_file() else path / "X.txt")]
    beside = leaf_images.beside(path)
    if path.is_file():
        others += [idx.labels_of(path)] if idx.matches(name) else []
        others += cifar.names_files(path) if cifar.matches(name) else []
        others += [cmapss.lives_file(path)] if cmapss.matches(name) else []
        beside += file_sets.beside(path)
    return beside + [File(other.name, other) for other in others if other and other.exists()]


def _candidates(root: Root, config: ReadConfig) -> list[File]:
    """The root's files, less its paperwork and the tables of --client_ids."""
    side = [Path(name).expanduser() for name in config.client_ids]
    return [
        file
        for file in root.files
        if not _PAPERWORK.fullmatch(file.path.name)
        and not any(path.name == file.path.name and path.samefile(file.path) for path in side)
    ]


def _format(root: Root, config: ReadConfig) -> str:
    names = [name for name in READERS if name != "text"]
    if config.client_column and not config.client_ids:
        names.sort(key=lambda name: "client_column" not in reader(name).OPTIONS)
    if _has_column_flags(config) and _tables_in_text(root, config):
        names.remove("images")  # The table names them.
    for name in names:
        if _fitting(root, name, config):
            return name
    texts = _named(root, "text")
    pickled = list(filter(pickles.is_pickle, root.files))
    unfit = {name: _named(root, name) for name in ("arrays", "leaf")}
    # Text beside far more data of another kind only describes it.
    if pickled and _size(pickled) >= _size(texts):
        raise pickles.refusal(root, pickled)
    if _tables_in_text(root, config):
        return "csv"
    for name, files in unfit.items():  # Their readers say what is wrong with them.
        if files and _size(files) >= _size(texts):
            return name
    if texts:
        return "text"
    inner = [file.name for file in root.files if archives.is_archive(file.path)]
    if inner:
        raise InputError(f"{root.given} holds the archive {inner[0]}. Give that archive itself.")
    raise InputError(
        f"--data: {root.given} holds no data in a format that its names tell. Set "
        f"--data_format ({', '.join(READERS[:-1])}), or --language for source code. "
        "Save a spreadsheet as CSV."
    )


def _fitting(root: Root, name: str, config: ReadConfig) -> list[Input]:
    """The files that are surely in this format."""
    if name == "arrays":
        return _array_sets(root, config)
    files = _named(root, name)
    if name == "leaf":
        is_leaf = any(leaf.begins_like_leaf(file.path) for file in files)
        files = leaf.last_stage(files) if is_leaf else []
    elif name == "cmapss":
        files = [file for file in files if cmapss.is_meant(file.path, config)]
    elif name == "cifar":
        files = [file for file in files if cifar.is_likely(file.path)]
        # Their own names do not say that the data batches are for training.
        splits = ("test" if "test" in file.path.name.lower() else "train" for file in files)
        return [
            Input(file.path, "train", None, file.name.removesuffix(file.path.name) + split)
            for file, split in zip(files, splits, strict=True)
        ]
    return list(map(_input, files))


def _unnamed(root: Root, name: str, config: ReadConfig) -> list[Input]:
    """The files for a reader to try, when none is surely its own."""
    if name == "arrays":
        return []
    files = _named(root, name)
    if not files and config.data_format:
        files = [file for file in root.files if file.path.name != "_SUCCESS"]
    elif name == "csv":
        files = _tables_in_text(root, config)
    return list(map(_input, files))


def _named(root: Root, name: str) -> list[File]:
    matches = reader(name).matches
    return [file for file in root.files if matches(plain_name(file.path.name).lower())]


def _input(file: File) -> Input:
    return Input(file.path, "train", None, re.sub(r"\.\w{1,8}$", "", plain_name(file.name)))


def _array_sets(root: Root, config: ReadConfig) -> list[Input]:
    if config.text_column:  # Which only a table has.
        return []
    if not root.path.is_file():
        return file_sets.find(root.files, config)
    sets = file_sets.find(root.files + file_sets.beside(root.path), config)
    return [one for one in sets if one.path == root.path]


def _tables_in_text(root: Root, config: ReadConfig) -> list[File]:
    """Spreadsheets and NumPy save tables as .txt."""
    if engines := _named(root, "cmapss"):  # Their RUL files have other columns.
        return engines
    files = [file for file in root.files if _is_plain_text(file.path)]
    if _has_column_flags(config):
        return _named(root, "text") or files
    numeric = [file for file in files if number_text.holds_numbers(file.path)]
    is_most = 2 * len(numeric) >= len(files) or 2 * _size(numeric) >= _size(files)
    return numeric if is_most else []


def _has_column_flags(config: ReadConfig) -> bool:
    columns = config.label_column or config.text_column or config.image_column
    return bool(columns or (config.client_column and not config.client_ids))


def _is_plain_text(path: Path) -> bool:
    return plain_name(path.name).lower().endswith((".txt", ".dat"))


def _size(files: list[File]) -> int:
    return sum(file.path.stat().st_size for file in files)


def _nothing_to_read(root: Root, name: str, config: ReadConfig) -> InputError:
    flag = "--data" if root.split == "train" else "--test_data"
    if name == "arrays" and (files := _named(root, name)):
        for file in files:
            with streams.reading(file.path, "a NumPy array"), file.path.open("rb") as opened:
                pickles.refuse_objects(opened, file.path, "", [root])
        label = f'"{config.label_column}"' if config.label_column else "its labels"
        return InputError(
            f"{flag}: found no array of inputs beside one of {label} in {root.given}, which has "
            f"{listed([file.name for file in files])}. Name them like X_train.npy and y_train.npy, "
            "or give the words in their names as --image_column and --label_column."
        )
    if root.split == "train":
        return InputError(f"--data: {root.given} holds no {name} data.")
    return InputError(f"--test_data: {root.given} is not {name} data, as --data is.")


def _left_out(root: Root, taken: list[Input], name: str) -> list[str]:
    """A note on the files that look like data, and so may be a client gone missing."""
    used = {one.path for one in taken}
    used |= {path for one in taken for _, path in one.arrays}
    if name == "arrays":
        used |= {file.path for file in root.files if file.path.name == "activity_labels.txt"}
    if name == "cmapss":
        used |= {cmapss.lives_file(one.path) for one in taken}
    formats = [reader(other) for other in READERS if other not in ("text", "images")]
    reads_text = any(_is_plain_text(one.path) for one in taken)

    def is_data(file: File) -> bool:
        plain = plain_name(file.path.name).lower()
        if plain.endswith(_SHEETS) or any(one.matches(plain) for one in formats):
            return True
        return (reads_text and _is_plain_text(file.path)) or pickles.is_pickle(file)

    others = [file.name for file in root.files if file.path not in used and is_data(file)]
    if not others:
        return []
    shown = ", ".join(other.rpartition("/")[2] for other in others[:6])
    more = f" and {len(others) - 6:,} more" if len(others) > 6 else ""
    if name in ("arrays", "leaf"):
        return [f"Files left out: {shown}{more}."]
    return [f"Files left out because they are not {name} data: {shown}{more}."]
