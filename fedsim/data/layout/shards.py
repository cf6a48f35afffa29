"""Files that are pieces of one large file, and so no clients, told by how programs name them."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from fedsim.data.file_finder import SPARK_MARKER, Input
from fedsim.data.files.folders import File
from fedsim.data.layout.split_names import take_split
from fedsim.data.names import listed

_START = r"[-_. ]*(?<![^\W_])"  # Any separators, and then the start of a word.
_COUNTED = re.compile(
    _START + r"(?:(?:part|shard|chunk)[-_]?)?\d+[-_]of[-_](?P<total>\d+)(?![^\W_]).*"
)
_WRITTEN_BY_PROGRAM = (
    _COUNTED,  # Hugging Face, TensorFlow Datasets and Beam: train-00000-of-00002-5f3c.
    re.compile(_START + r"part-([mr]-)?\d{5}(?!\d).*"),  # Spark and Hadoop.
    re.compile(r"^[0-9a-f]{32}-\d+$"),  # PyArrow, and so pandas.
)
_NUMBERED = re.compile(_START + r"(part|shard|chunk|batch)[-_. ]?\d+(?![^\W_])", re.IGNORECASE)
_TABLE_SUFFIX = re.compile(r"\.(parquet|pq|csv|tsv|jsonl?)$", re.IGNORECASE)


def merge(inputs: list[Input], all_files: Sequence[File], notes: list[str]) -> list[Input]:
    """Gives all the shards of one file the name that the whole file would have."""
    spark_folders = {file.path.parent for file in all_files if file.path.name == SPARK_MARKER}
    counted = _counted_from_zero(inputs)
    surely_merged = []
    for file in inputs:
        is_known_shard = file.path.parent in spark_folders or file in counted
        surely_merged.append(_merge_if_written_by_program(file, is_known_shard))
    merged = [file if file.is_shard else _without(_NUMBERED, file) for file in surely_merged]
    if _count_names(merged) == _count_names(surely_merged):  # The number is in a client's name.
        merged = surely_merged
    if _count_names(merged) < _count_names(inputs):
        example = next(file.path.name for file in merged if file.is_shard)
        notes.append(
            f"Files such as {example} are shards, not clients. "
            "If each is a client, give it a folder of its own."
        )
    _note_missing(inputs, notes)
    return merged


def named_by_folder(file: Input) -> Input:
    """Makes a shard of a file whose own name tells nothing, except perhaps its split."""
    folder, _, stem = file.name.rpartition("/")
    return _as_shard(file, folder, take_split(stem).split or "")


def _count_names(inputs: list[Input]) -> int:
    return len({file.name for file in inputs})


def _merge_if_written_by_program(file: Input, is_known_shard: bool) -> Input:
    if file.is_shard:
        return file
    for pattern in _WRITTEN_BY_PROGRAM:
        shard = _without(pattern, file)
        if shard.is_shard:
            return shard
    return named_by_folder(file) if is_known_shard else file


def _without(pattern: re.Pattern[str], file: Input) -> Input:
    """If the file's name has the pattern, returns it as a shard whose name lacks that."""
    folder, _, stem = file.name.rpartition("/")
    rest, count = pattern.subn("", stem)
    return _as_shard(file, folder, rest.strip("-_. ")) if count else file


def _as_shard(file: Input, folder: str, stem: str) -> Input:
    # Spark writes train.parquet as a folder.
    name = f"{folder}/{stem}".lstrip("/") if stem else _TABLE_SUFFIX.sub("", folder)
    return file._replace(name=name, is_shard=True)


def _counted_from_zero(inputs: list[Input]) -> set[Input]:
    """Finds series such as 0000.parquet and train-00000.csv. Other bare numbers are clients."""
    series: dict[tuple[str, str | None], dict[Input, int]] = defaultdict(dict)
    for file in inputs:
        folder, _, stem = file.name.rpartition("/")
        split, rest = take_split(stem)
        if file.path.suffix.lower() in (".parquet", ".pq"):
            is_counter = bool(re.fullmatch(r"\d{4,10}", rest))
        else:
            is_counter = bool(split and re.fullmatch(r"\d{5}", rest))
        if is_counter:
            series[folder, split][file] = int(rest)
    counted: set[Input] = set()
    for numbers in series.values():
        if sorted(numbers.values()) == list(range(len(numbers))):
            counted.update(numbers)
    return counted


def _note_missing(inputs: list[Input], notes: list[str]) -> None:
    present: Counter[tuple[str, int]] = Counter()
    for file in inputs:
        if match := _COUNTED.search(file.name):
            name = file.name[: match.start()]
            present[name, int(match["total"])] += 1
    incomplete = [
        f"{name or 'the data'} has {count} of {total}"
        for (name, total), count in present.items()
        if count < total
    ]
    if incomplete:
        notes.append(f"Some shards are missing: {listed(incomplete)}.")
