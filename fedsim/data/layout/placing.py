"""What the names of some files say about their splits and their clients."""

import collections

from fedsim.base.errors import InputError
from fedsim.data.file_finder import Input, Root
from fedsim.data.layout.split_names import take_split, take_split_of_file
from fedsim.data.names import listed


def place(root: Root, inputs: list[Input], notes: list[str]) -> list[Input]:
    """Fills in the split and client of each input. Inputs of one name are pieces of one file."""
    while len(inputs) > 1 and _share_one_folder(inputs):
        inputs = [file._replace(name=file.name.partition("/")[2]) for file in inputs]
    inputs = _without_further_splits(inputs, notes)
    names = list(dict.fromkeys(file.name for file in inputs))
    named_splits = _named_splits(names)
    if "train" in named_splits and named_splits & {"test", "validation"}:
        inputs = _with_splits(root, inputs, names, notes)
        has_clients = len(names) != len(named_splits)  # With a file a split, none is a client's.
    else:
        has_clients = len(names) != 1
        if has_clients and "test" in named_splits and root.split == "train":
            notes.append('No file is named "train", so those named "test" are training data too.')
    return [_with_client(file) for file in inputs] if has_clients else inputs


def _top_folder(name: str) -> str:
    """Returns the first folder of a path, or its name if it has none."""
    return name.partition("/")[0]


def _share_one_folder(inputs: list[Input]) -> bool:
    """Whether one folder holds everything, as in most archives."""
    prefix = _top_folder(inputs[0].name) + "/"
    return all(file.name.startswith(prefix) for file in inputs)


def _named_splits(names: list[str]) -> set[str | None]:
    splits = {take_split_of_file(name).split for name in names}
    if None in splits:  # Deep in a tree, a few names may say "train" or "test" by chance.
        return {take_split_of_file(_top_folder(name)).split for name in names}
    return splits


def _with_splits(
    root: Root, inputs: list[Input], names: list[str], notes: list[str]
) -> list[Input]:
    """Moves the word for the split out of each input's name, and into its `split`."""
    splits = {name: take_split_of_file(name).split for name in names}
    rests = {name: take_split_of_file(name).rest for name in names}
    # The split may be said twice, as in train/a_train.csv.
    if all(take_split(rests[name]).split == splits[name] for name in names):
        rests = {name: take_split(rest).rest for name, rest in rests.items()}
    placed = []
    for file in inputs:
        split = splits[file.name]
        if split is None:
            raise InputError(
                f"{root.given} has files named for training and for test, and "
                f"{file.path.relative_to(root.path)}, which is neither. Move or rename it, or give "
                "the parts as --data and --test_data."
            )
        placed.append(file._replace(split=split, name=rests[file.name]))
    # Words such as dev and eval may have been meant otherwise.
    guesses = [
        name for name in names if splits[name] == "validation" and not take_split(name).split
    ]
    if guesses:
        notes.append(f"The validation part is {listed(guesses, most=3)}.")
    return placed


def _without_further_splits(inputs: list[Input], notes: list[str]) -> list[Input]:
    """Hugging Face names shards by their split, which may also be `unsupervised` or `test_hard`."""
    names = {file.name for file in inputs}
    if "train" not in names or not all(file.is_shard and "/" not in file.name for file in inputs):
        return inputs
    parsed = {name: take_split_of_file(name) for name in names}
    num_names = collections.Counter(split for split, _ in parsed.values())
    further = {
        name
        for name, (split, rest) in parsed.items()
        if not split or (rest and num_names[split] > 1)
    }
    if further:
        notes.append(f"Splits left out: {listed(sorted(further))}.")
    return [file for file in inputs if file.name not in further]


def _with_client(file: Input) -> Input:
    client = _top_folder(file.name)
    is_file_name = client in file.path.name and client not in file.path.parent.parts
    return file._replace(client=client, client_from="files'" if is_file_name else "folders'")
