"""The key=value folders in which Spark, Hive and PyArrow keep a column that their files lack."""

import re
import urllib.parse

from fedsim.data import names
from fedsim.data.file_finder import Input
from fedsim.data.layout import shards
from fedsim.data.layout.split_names import take_split
from fedsim.data.parse_config import ParseConfig

_PAIR = re.compile(r"([^=]+)=(.*)")
# Only these keys mark splits: the folder vehicle=train is none.
_SPLIT_KEY = re.compile("split|set|part|fold|stage|phase|usage", re.IGNORECASE)


def take(inputs: list[Input], config: ParseConfig, notes: list[str]) -> list[Input]:
    """Makes a column of each key that a flag names, or that is named like a label.

    Any other such folder is a folder like the rest, and so may be a split or a client.
    """
    flagged = config.flagged_columns
    unused_keys: list[str] = []
    inputs = [_take_keys(file, flagged, unused_keys) for file in inputs]
    if unused_keys:
        notes.append(
            f"The keys of the key=value folders are not inputs: {names.listed(unused_keys)}. "
            "Name one in --client_column, --categorical_columns or --ignore_columns to make it "
            "the clients, an input or neither."
        )
    return inputs


def _take_keys(file: Input, flagged: set[str], unused_keys: list[str]) -> Input:
    *folders, stem = file.name.split("/")
    kept_folders = []
    columns = []
    for folder in folders:
        pair = _PAIR.fullmatch(folder)
        if not pair:
            kept_folders.append(folder)
            continue
        key, value = map(urllib.parse.unquote, pair.groups())
        if names.fold(key) in flagged or names.default_label([key]):
            columns.append((key, value))
        elif _is_split(key, value):
            kept_folders.append(value)
        else:
            kept_folders.append(folder)
            if key not in unused_keys:
                unused_keys.append(key)
    if kept_folders == folders:
        return file
    file = file._replace(name="/".join([*kept_folders, stem]), partition=tuple(columns))
    return shards.named_by_folder(file)


def _is_split(key: str, value: str) -> bool:
    split, rest = take_split(value)
    return bool(split and not rest and _SPLIT_KEY.search(key))
