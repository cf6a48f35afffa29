"""Finding the files that each hold one array of a set, as `X_train.npy` and `y_train.npy` do."""

import functools
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from fedsim.data import names
from fedsim.data.arrays import roles
from fedsim.data.files import number_text
from fedsim.data.files.folders import File
from fedsim.data.files.streams import plain_name
from fedsim.data.layout.split_names import take_split_of_array
from fedsim.data.parse_config import ParseConfig
from fedsim.data.reader_interface import Input

SUFFIXES = (".npy", ".txt", ".dat", ".csv", ".tsv")

_LABELS = ("y", "labels", "label", "targets", "target")
_CLIENTS = (
    *("client_ids", "client_id", "clients", "client"),
    *("subject_ids", "subject_id", "subjects", "subject"),
)


def is_npy(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def find(files: Sequence[File], config: ParseConfig) -> list[Input]:
    """Returns the file of inputs of each set, with the set's files as its `arrays`."""
    words = _words(config)
    ignored = set(map(names.fold, config.ignore_columns))
    # For each folder, split and remainder of the name: each role's files, with their ranks.
    sets: dict[tuple[str, str, str], dict[str, list[tuple[int, bool, Path]]]]
    sets = defaultdict(lambda: defaultdict(list))
    for file in files:
        folder, _, name = plain_name(file.name).rpartition("/")
        if not name.lower().endswith(SUFFIXES):
            continue
        stem = name.rpartition(".")[0]
        split, stem = take_split_of_array(stem)
        for rank, (role, word) in enumerate(words):
            rest, found = _pattern(word).subn("", stem, count=1)
            if found:
                if ignored.isdisjoint([word, names.fold(stem)]):
                    key = (folder, split or "", rest.strip("-_. "))
                    sets[key][role].append((rank, not is_npy(file.path), file.path))
                break
    chosen = {key: {role: min(sets[key][role])[-1] for role in sets[key]} for key in sets}
    whole = {key: arrays for key, arrays in chosen.items() if _is_whole(arrays)}
    # Beside a plain X and y, the likes of X_scaled and y_scaled are copies and no clients.
    plain = {(folder, split) for folder, split, rest in whole if not rest}
    return [
        Input(arrays["inputs"], "train", None, _name(*key), arrays=tuple(arrays.items()))
        for key, arrays in whole.items()
        if not key[2] or key[:2] not in plain
    ]


def beside(path: Path) -> list[File]:
    """The files that may go with this one, if it holds a set's inputs and is given alone."""
    stem, _, suffix = plain_name(path.name).lower().rpartition(".")
    split, stem = take_split_of_array(stem)
    # A table called data.csv is complete, whatever lies beside it.
    words = roles.INPUTS if suffix == "npy" else ("x",)
    if f".{suffix}" not in SUFFIXES or not any(_pattern(word).search(stem) for word in words):
        return []
    return [
        File(other.name, other)
        for other in sorted(path.parent.iterdir())
        if other != path
        and plain_name(other.name).lower().endswith(f".{suffix}")
        and take_split_of_array(other.name.partition(".")[0])[0] == split
        and other.is_file()
    ]


def class_names_file(inputs: Path) -> Path | None:
    """UCI HAR names its classes in the folder above train and test."""
    places = (folder / "activity_labels.txt" for folder in inputs.absolute().parents[:2])
    return next((place for place in places if place.is_file()), None)


def _words(config: ParseConfig) -> list[tuple[str, str]]:
    """Each role with a word for it, in the order in which they are looked for."""
    client = None if config.client_ids else config.client_column
    flagged = {
        "split": config.split_column,
        "client": client,
        "label": config.label_column,
        "inputs": config.image_column,
    }
    usual = {"inputs": roles.INPUTS, "label": _LABELS, "client": _CLIENTS}
    words = [(role, word) for role in usual if not flagged[role] for word in usual[role]]
    # In client_1_x and image_labels, the later word tells the role.
    order = ("x", *_LABELS)
    words.sort(key=lambda pair: pair[1] not in order)
    return [(role, _as_word(name)) for role, name in flagged.items() if name] + words


def _as_word(flag: str) -> str:
    """A flag may give the whole name of a file, such as y_train.npy for y."""
    stem = flag.rpartition(".")[0] if flag.lower().endswith(SUFFIXES) else flag
    return names.fold(take_split_of_array(stem)[1])


@functools.cache
def _pattern(word: str) -> re.Pattern[str]:
    spelt = "[-_ ]".join(map(re.escape, word.split("_")))
    return re.compile(rf"[-_. ]*(?<![^\W_]){spelt}(?![^\W\d_])", re.IGNORECASE)


def _is_whole(arrays: dict[str, Path]) -> bool:
    if not {"inputs", "label"} <= arrays.keys():
        return False
    inputs, label = arrays["inputs"], arrays["label"]
    if is_npy(inputs) and is_npy(label):
        return True
    # data.csv may be a whole table, and labels.txt the names of its classes.
    is_sure = is_npy(inputs) or _pattern("x").search(take_split_of_array(inputs.stem)[1])
    if not is_sure and (inputs.suffix != label.suffix or not number_text.holds_numbers(inputs)):
        return False
    # x.csv and y.csv may be two clients' tables, and acc_x.txt and acc_y.txt two signals.
    return is_npy(label) or _holds_labels(label)


def _holds_labels(path: Path) -> bool:
    """Whether a text file has one value a line, or a one-hot row."""
    lines = number_text.first_lines(path)
    if lines and lines[0].startswith((",", '"",')):  # The row numbers of pandas and R.
        lines = [line.partition(",")[2] for line in lines]
    rows = [number_text.split(line) for line in lines]
    return bool(rows) and (all(len(row) == 1 for row in rows) or all(map(_is_one_hot, rows)))


def _is_one_hot(cells: list[str]) -> bool:
    try:
        return [value for value in map(float, cells) if value] == [1]
    except ValueError:
        return False


def _name(folder: str, split: str, rest: str) -> str:
    return "/".join(filter(None, [folder, "_".join(filter(None, [rest, split]))]))
