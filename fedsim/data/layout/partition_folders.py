"""The key=value folders in which Spark, Hive and PyArrow keep a column that their files lack."""

import re
import urllib.parse

from fedsim.data import names
from fedsim.data.layout import shards
from fedsim.data.layout.split_names import take_split
from fedsim.data.parse_config import ParseConfig
from fedsim.data.reader_interface import Input

_PAIR = re.compile(r"([^=]+)=(.*)")
# Only these keys mark splits: the folder vehicle=train is none.
_SPLIT_KEY = re.compile("split|set|part|fold|stage|phase|usage", re.IGNORECASE)


def take(inputs: list[Input], config: ParseConfig, notes: list[str]) -> list[Input]:
    """Makes a column of each key that a flag names, or that is named like a label.

    Any other such folder is a folder like the rest, and so may be a split or a client.
    """
    flagged = _flagged(config)
    unused: dict[str, None] = {}
    result = []
    for one in inputs:
        *folders, stem = one.name.split("/")
        kept = []
        columns = []
        for folder in folders:
            pair = _PAIR.fullmatch(folder)
            if not pair:
                kept.append(folder)
                continue
            key, value = map(urllib.parse.unquote, pair.groups())
            if names.fold(key) in flagged or names.default_label([key]):
                columns.append((key, value))
            elif _is_split(key, value):
                kept.append(value)
            else:
                kept.append(folder)
                unused[key] = None
        if kept != folders:
            one = one._replace(name="/".join([*kept, stem]), partition=tuple(columns))
            one = shards.in_folder(one)
        result.append(one)
    if unused:
        notes.append(
            f"The keys of the key=value folders are not inputs: {names.listed(list(unused))}. "
            "Name one in --client_column, --categorical_columns or --ignore_columns to make it "
            "the clients, an input or neither."
        )
    return result


def _flagged(config: ParseConfig) -> set[str]:
    single = (config.client_column, config.label_column, config.split_column)
    every = (*single, *config.categorical_columns, *config.ignore_columns)
    return {names.fold(name) for name in every if name}


def _is_split(key: str, value: str) -> bool:
    split, rest = take_split(value)
    return bool(split and not rest and _SPLIT_KEY.search(key))
