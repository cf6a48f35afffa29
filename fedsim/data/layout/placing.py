"""What the names of some files say about their splits and their clients."""

import collections

from fedsim.base.errors import InputError
from fedsim.data.layout.split_names import take_split, take_split_of_file
from fedsim.data.names import listed
from fedsim.data.reader_interface import Input, Root


def place(root: Root, inputs: list[Input], notes: list[str]) -> list[Input]:
    """Fills in the split and client of each. Inputs of one name are pieces of one file."""
    while len(inputs) > 1 and _wrapped(inputs):
        inputs = [one._replace(name=one.name.partition("/")[2]) for one in inputs]
    inputs = _without_further_splits(inputs, notes)
    names = list(dict.fromkeys(one.name for one in inputs))
    splits = {name: take_split_of_file(name)[0] for name in names}
    said = set(splits.values())
    if None in said:  # Deep in a tree, a few names may say "train" or "test" by chance.
        said = {take_split_of_file(name.partition("/")[0])[0] for name in names}
    if not ("train" in said and {"test", "validation"}.intersection(said)):
        if len(names) == 1:
            return inputs
        if "test" in said and root.split == "train":
            notes.append('No file is named "train", so those named "test" are training data too.')
        return [_with_client(one) for one in inputs]
    for one in inputs:
        if splits[one.name] is None:
            raise InputError(
                f"{root.given} has files named for training and for test, and "
                f"{one.path.relative_to(root.path)}, which is neither. Move or rename it, or give "
                "the parts as --data and --test_data."
            )
    loose = [name for name in names if splits[name] == "validation" and not take_split(name)[0]]
    if loose:
        notes.append(f"The validation part is {listed(loose[:3])}{', ...' * (len(loose) > 3)}.")
    rest = _without_splits(names)
    placed = [one._replace(split=splits[one.name] or "", name=rest[one.name]) for one in inputs]
    if len(said) == len(names):  # A file a split, so none is a client's.
        return placed
    return [_with_client(one) for one in placed]


def _wrapped(inputs: list[Input]) -> bool:
    """Whether one folder holds everything, as in most archives."""
    first = inputs[0].name.partition("/")[0] + "/"
    return all(one.name.startswith(first) for one in inputs)


def _without_splits(names: list[str]) -> dict[str, str]:
    rest = {name: take_split_of_file(name)[1] for name in names}
    # The split may be said twice, as in train/a_train.csv.
    if all(take_split(rest[name])[0] == take_split_of_file(name)[0] for name in names):
        return {name: take_split(rest[name])[1] for name in names}
    return rest


def _without_further_splits(inputs: list[Input], notes: list[str]) -> list[Input]:
    """Hugging Face names shards by their split, which may also be `unsupervised` or `test_hard`."""
    names = {one.name for one in inputs}
    if "train" not in names or not all(one.is_shard and "/" not in one.name for one in inputs):
        return inputs
    taken = {name: take_split_of_file(name) for name in names}
    claims = collections.Counter(split for split, _ in taken.values())
    further = {
        name for name, (split, rest) in taken.items() if not split or (rest and claims[split] > 1)
    }
    if further:
        notes.append(f"Splits left out: {listed(sorted(further))}.")
    return [one for one in inputs if one.name not in further]


def _with_client(one: Input) -> Input:
    client = one.name.partition("/")[0]
    is_file = client in one.path.name and not any(client == part for part in one.path.parent.parts)
    return one._replace(client=client, client_from="files'" if is_file else "folders'")
