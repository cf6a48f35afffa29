"""LEAF's JSON (Caldas et al. 2018): `{"user_data": {user: {"x": [...], "y": [...]}}}`."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fedsim.base.errors import InputError
from fedsim.data import names
from fedsim.data.arrays import conversion
from fedsim.data.files import streams
from fedsim.data.files.folders import File
from fedsim.data.reader_interface import Batch, Build, Input
from fedsim.data.readers import images, leaf_images, leaf_text

OPTIONS = ("label_type", "text_column")

_LAYOUT = "LEAF's JSON (for an object a line, set --data_format=jsonl)"
_KEYS = re.compile(rb'"(users|user_data|num_samples|hierarchies)"\s*:\s*[\[{]')
_STAGES = ("all_data", "sampled_data", "rem_user_data")


def matches(name: str) -> bool:
    return name.endswith(".json")


def begins_like_leaf(path: Path) -> bool:
    """Tells LEAF's files from the settings and descriptions that lie beside other data."""
    with streams.reading(path, _LAYOUT), streams.open_bytes(path) as file:
        return bool(_KEYS.search(file.read(1 << 16)))


def last_stage(files: list[File]) -> list[File]:
    """LEAF's scripts keep a copy of the data from each step, in folders beside train and test."""
    folders = {file.path.parent.name for file in files}
    reached = [stage for stage in (*_STAGES, "train") if stage in folders]
    return [file for file in files if file.path.parent.name not in reached[:-1]]


def read(build: Build) -> Iterator[Batch]:
    converter = conversion.Converter(build)
    texts = leaf_text.Texts(build)
    pictures = leaf_images.Images(build)
    build.found_in["clients"] = 'the users in "user_data"'
    for one in build.inputs:
        with streams.reading(one.path, _LAYOUT):
            for user, x, y in _users(one, build):
                where = f'user "{user}" of {one.path}'
                if not x:
                    yield Batch([], None, user, one.split)
                    continue
                if build.config.text_column or leaf_text.has_next_characters(x, y):
                    inputs = None
                elif all(isinstance(name, str) and images.matches(name.lower()) for name in x):
                    inputs = pictures.load(x, one.path)
                else:
                    inputs = _numbers(x)
                if inputs is None:
                    yield Batch(texts.convert(x, y, one.path), None, user, one.split)
                else:
                    arrays = {"x": inputs, "y": _labels(y, where)}
                    yield from converter.batches(arrays, user, one.split, where)
        texts.check_next_characters(one.path)


def _users(one: Input, build: Build) -> Iterator[tuple[str, list[Any], list[Any]]]:
    match json.loads(streams.read_text(one.path)):
        case {"user_data": dict(users)}:
            pass
        case _:
            raise ValueError('it has no "user_data"')
    for user, examples in users.items():
        match examples:
            case {"x": list(x), "y": list(y), **others} if len(x) == len(y):
                if others:
                    build.note(f"Lists left out: {names.listed(sorted(map(str, others)))}.")
                yield user, x, y
            case _:
                raise InputError(
                    f'The user "{user}" of {one.path} needs lists "x" and "y" of equal length.'
                )


def _numbers(x: list[Any]) -> np.ndarray | None:
    try:
        return np.array(x, np.float64)
    except (ValueError, TypeError, OverflowError):
        return None


def _labels(y: list[Any], where: str) -> np.ndarray:
    try:
        labels = np.array(y)
    except ValueError:  # Lists of several lengths.
        labels = None
    if labels is None or labels.dtype == object:
        raise InputError(f'In the {where}, "y" must be one class or one number for each example.')
    return labels
