"""Files that are pieces of one large file, and so no clients, told by how programs name them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from fedsim.base.errors import InputError
from fedsim.data.files.folders import File
from fedsim.data.layout.split_names import take_split
from fedsim.data.names import listed
from fedsim.data.reader_interface import Input

_START = r"[-_. ]*(?<![^\W_])"
_COUNTED = re.compile(_START + r"(?:(?:part|shard|chunk)[-_]?)?(\d+)[-_]of[-_](\d+)(?![^\W_]).*")
_WRITTEN_BY_PROGRAM = (
    _COUNTED,  # Hugging Face, TensorFlow Datasets and Beam: train-00000-of-00002-5f3c.
    re.compile(_START + r"part-([mr]-)?\d{5}(?!\d).*"),  # Spark and Hadoop.
    re.compile(r"^[0-9a-f]{32}-\d+$"),  # PyArrow, and so pandas.
)
_NUMBERED = re.compile(_START + r"(part|shard|chunk|batch)[-_. ]?\d+(?![^\W_])", re.IGNORECASE)
_TABLE_SUFFIX = re.compile(r"\.(parquet|pq|csv|tsv|jsonl?)$", re.IGNORECASE)


def merge(inputs: list[Input], every: Sequence[File], notes: list[str]) -> list[Input]:
    """Gives all the shards of one file the name that the whole file would have."""
    finished = {file.path.parent for file in every if file.path.name == "_SUCCESS"}
    counted = _counted_from_zero(inputs)
    by_program = [_by_program(one, one.path.parent in finished or one in counted) for one in inputs]
    merged = [one if one.is_shard else _without(_NUMBERED, one) for one in by_program]
    if len(_names(merged)) == len(_names(by_program)):  # The number is part of a client's name.
        merged = by_program
    if len(_names(merged)) < len(_names(inputs)):
        example = next(one.path.name for one in merged if one.is_shard)
        notes.append(
            f"Files such as {example} are shards, not clients. "
            "If each is a client, give it a folder of its own."
        )
    _note_missing(inputs, notes)
    return merged


def refuse_logged_table(given: Path, every: Sequence[File]) -> None:
    if any("_delta_log" in file.name.split("/") for file in every):
        raise InputError(
            f"{given} is a Delta table, whose files may hold rows that were since changed or "
            "deleted. Write its current rows as plain Parquet."
        )


def _names(inputs: list[Input]) -> set[str]:
    return {one.name for one in inputs}


def _by_program(one: Input, is_shard: bool) -> Input:
    if one.is_shard:
        return one
    for pattern in _WRITTEN_BY_PROGRAM:
        if (shard := _without(pattern, one)) is not one:
            return shard
    return in_folder(one) if is_shard else one


def _without(pattern: re.Pattern[str], one: Input) -> Input:
    folder, _, stem = one.name.rpartition("/")
    rest, found = pattern.subn("", stem)
    return _renamed(one, folder, rest.strip("-_. ")) if found else one


def in_folder(one: Input) -> Input:
    """For a file whose own name tells nothing, except perhaps its split."""
    folder, _, stem = one.name.rpartition("/")
    return _renamed(one, folder, take_split(stem)[0] or "")


def _renamed(one: Input, folder: str, stem: str) -> Input:
    # Spark writes train.parquet as a folder.
    name = f"{folder}/{stem}".lstrip("/") if stem else _TABLE_SUFFIX.sub("", folder)
    return one._replace(name=name, is_shard=True)


def _counted_from_zero(inputs: list[Input]) -> set[Input]:
    """The likes of 0000.parquet and train-00000.csv. Elsewhere a bare number is a client's id."""
    series = defaultdict(list)
    for one in inputs:
        folder, _, stem = one.name.rpartition("/")
        split, number = take_split(stem)
        is_parquet = one.path.suffix.lower() in (".parquet", ".pq")
        if re.fullmatch(r"\d{4,10}" if is_parquet else r"\d{5}", number) and (is_parquet or split):
            series[folder, split].append((int(number), one))
    return {
        one
        for files in series.values()
        if sorted(number for number, _ in files) == list(range(len(files)))
        for _, one in files
    }


def _note_missing(inputs: list[Input], notes: list[str]) -> None:
    found: dict[tuple[str, int], int] = defaultdict(int)
    for one in inputs:
        if count := _COUNTED.search(one.name):
            found[one.name[: count.start()], int(count[2])] += 1
    short = [
        f"{name or 'the data'} has {present} of {total}"
        for (name, total), present in found.items()
        if present < total
    ]
    if short:
        notes.append(f"Some shards are missing: {listed(short)}.")
