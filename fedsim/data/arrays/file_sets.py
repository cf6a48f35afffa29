"""Finding the files that each hold one array of a set, as `X_train.npy` and `y_train.npy` do."""

import functools
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from fedsim.data import names
from fedsim.data.arrays import roles
from fedsim.data.file_finder import Input, matching_name
from fedsim.data.files import number_text
from fedsim.data.files.folders import File
from fedsim.data.files.streams import plain_name
from fedsim.data.layout.split_names import take_split_of_array
from fedsim.data.parse_config import ParseConfig

_SUFFIXES = (".npy", ".txt", ".dat", ".csv", ".tsv")

_LABELS = ("y", "labels", "label", "targets", "target")
_CLIENTS = (
    *("client_ids", "client_id", "clients", "client"),
    *("subject_ids", "subject_id", "subjects", "subject"),
)


class _SetKey(NamedTuple):
    """What the files of one set have in common."""

    folder: str
    split: str
    rest: str  # Their name, less the words for the role and the split.

    def as_name(self) -> str:
        stem = "_".join(filter(None, [self.rest, self.split]))
        return "/".join(filter(None, [self.folder, stem]))


class _Candidate(NamedTuple):
    """A file that may fill a role in a set. The least of them does."""

    word_rank: int
    is_text: bool
    path: Path


def is_npy(path: Path) -> bool:
    """Returns whether an array's file is NumPy's own, and not text."""
    return path.suffix.lower() == ".npy"


def find(files: Sequence[File], config: ParseConfig) -> list[Input]:
    """Returns the file of inputs of each set, with the set's files as its `arrays`."""
    sets = {}
    for key, by_role in _candidates(files, config).items():
        paths = {role: min(candidates).path for role, candidates in by_role.items()}
        if _is_complete(paths):
            sets[key] = paths
    inputs = []
    for key, paths in sets.items():
        # Beside a plain X and y, the likes of X_scaled and y_scaled are copies and no clients.
        is_copy = key.rest and key._replace(rest="") in sets
        if not is_copy:
            file = Input.named(paths["inputs"], key.as_name())
            inputs.append(file._replace(arrays=tuple(paths.items())))
    return inputs


def beside(path: Path) -> list[File]:
    """Returns the files that may go with this one, if it holds a set's inputs."""
    stem, _, suffix = matching_name(path).rpartition(".")
    split, stem = take_split_of_array(stem)
    # A table called data.csv is complete, whatever lies beside it.
    words = roles.INPUTS if suffix == "npy" else ("x",)
    if f".{suffix}" not in _SUFFIXES or not any(_pattern(word).search(stem) for word in words):
        return []
    return [
        File(other.name, other)
        for other in sorted(path.parent.iterdir())
        if other != path
        and matching_name(other).endswith(f".{suffix}")
        and take_split_of_array(other.name.partition(".")[0]).split == split
        and other.is_file()
    ]


def flagged_roles(config: ParseConfig, files: Sequence[File]) -> dict[str, str]:
    """Returns the name that the flags give for each role. A second label's role is `label 2`."""
    labels = []
    if wanted := config.label_column:
        is_one_name = "," not in wanted or any(wanted in file.name for file in files)
        labels = [wanted] if is_one_name else names.split(wanted)
    flags = {
        "split": config.split_column,
        "weight": config.weight_column,
        "client": config.own_client_column,
        **_numbered("label", labels),
        **_numbered("inputs", config.input_columns or [config.image_column or ""]),
    }
    return {role: name for role, name in flags.items() if name}


def _numbered(role: str, wanted: Sequence[str]) -> dict[str, str]:
    return {f"{role} {index + 1}" if index else role: name for index, name in enumerate(wanted)}


def _candidates(
    files: Sequence[File], config: ParseConfig
) -> dict[_SetKey, dict[str, list[_Candidate]]]:
    """Sorts files into sets and roles, each by the first word for a role that its name has."""
    words = _role_words(config, files)
    ignored = set(map(names.fold, config.ignore_columns))
    sets: dict[_SetKey, dict[str, list[_Candidate]]] = defaultdict(lambda: defaultdict(list))
    for file in files:
        folder, _, name = plain_name(file.name).rpartition("/")
        if not name.lower().endswith(_SUFFIXES):
            continue
        split, stem = take_split_of_array(name.rpartition(".")[0])
        for rank, (role, word) in enumerate(words):
            rest, has_word = _pattern(word).subn("", stem, count=1)
            if not has_word:
                continue
            if ignored.isdisjoint([word, names.fold(stem)]):
                key = _SetKey(folder, split or "", rest.strip("-_. "))
                sets[key][role].append(_Candidate(rank, not is_npy(file.path), file.path))
            break
    return sets


def _role_words(config: ParseConfig, files: Sequence[File]) -> list[tuple[str, str]]:
    """Returns pairs of a role and a word for it, in the order in which they are looked for."""
    flags = flagged_roles(config, files)
    words = [(role, _as_word(flag)) for role, flag in flags.items()]
    usual = {"inputs": roles.INPUTS, "label": _LABELS, "client": _CLIENTS}
    defaults = [(role, word) for role in usual if role not in flags for word in usual[role]]
    # In client_1_x and image_labels, the later word tells the role.
    telling = ("x", *_LABELS)
    words += [(role, word) for role, word in defaults if word in telling]
    words += [(role, word) for role, word in defaults if word not in telling]
    return words


def _as_word(flag: str) -> str:
    """A flag may give the whole name of a file, such as y_train.npy for y."""
    stem = flag.rpartition(".")[0] if flag.lower().endswith(_SUFFIXES) else flag
    return names.fold(take_split_of_array(stem).rest)


@functools.cache
def _pattern(word: str) -> re.Pattern[str]:
    """Matches a word that no other letter touches, with the separators before it."""
    spelt = "[-_ ]".join(map(re.escape, word.split("_")))
    return re.compile(rf"[-_. ]*(?<![^\W_]){spelt}(?![^\W\d_])", re.IGNORECASE)


def _is_complete(paths: dict[str, Path]) -> bool:
    """Whether a set has inputs and labels, and its files are not something else by those names."""
    if "inputs" not in paths or "label" not in paths:
        return False
    inputs = paths["inputs"]
    label = paths["label"]
    # data.csv may be a whole table, and labels.txt the names of its classes.
    is_sure = is_npy(inputs) or _pattern("x").search(take_split_of_array(inputs.stem).rest)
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
    if not rows:
        return False
    return all(len(row) == 1 for row in rows) or all(map(_is_one_hot, rows))


def _is_one_hot(cells: list[str]) -> bool:
    try:
        return [value for value in map(float, cells) if value] == [1]
    except ValueError:
        return False
