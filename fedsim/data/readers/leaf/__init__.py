"""LEAF's JSON (Caldas et al. 2018): `{"user_data": {user: {"x": [...], "y": [...]}}}`.

An `x` may be numbers, the name of an image (`image_inputs`) or text (`text_inputs`).
"""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fedsim.base.errors import InputError
from fedsim.data import names
from fedsim.data.arrays import conversion
from fedsim.data.file_finder import Input, Root
from fedsim.data.files import streams
from fedsim.data.files.folders import File
from fedsim.data.layout import text_files
from fedsim.data.parse_config import ParseConfig
from fedsim.data.reader_interface import Batch, Build, Example, Reader, by_client
from fedsim.data.readers.leaf import image_inputs, text_inputs

_LAYOUT = "LEAF's JSON (for an object a line, set --data_format=jsonl)"
_KEYS = re.compile(rb'"(users|user_data|num_samples|hierarchies)"\s*:\s*[\[{]')
_HEAD_BYTES = 1 << 16
# LEAF's scripts keep a copy of the data from each of their steps, in these folders.
_STAGES = ("all_data", "sampled_data", "rem_user_data", "train")


class LeafReader(Reader):
    """Reads each user as a client."""

    suffixes = (".json",)
    options = ("label_type", "text_column", "label_column")
    has_shards = False
    left_out_note = "Files left out"

    def find(self, root: Root, config: ParseConfig) -> list[Input]:
        files = self.matching_files(root)
        if not any(_begins_like_leaf(file.path) for file in files):
            return []
        return [Input.of(file) for file in _without_earlier_stages(files)]

    def is_best_guess(self, root: Root, config: ParseConfig) -> bool:
        return text_files.only_describe(self.matching_files(root), root, config)

    def companions(self, path: Path) -> list[File]:
        return image_inputs.beside(path)

    def read(self, build: Build) -> Iterator[Batch]:
        converter = conversion.Converter(build)
        texts = text_inputs.TextInputs(build)
        images = image_inputs.ImageInputs(build)
        build.found_in["clients"] = 'the users in "user_data"'
        for file in build.inputs:
            with streams.reading(file.path, _LAYOUT):
                for user, x, y in _users(file.path, build):
                    if not x:
                        yield Batch.empty(user, file.split)
                        continue
                    inputs = _numeric_inputs(x, y, images, file.path, build.config)
                    if inputs is None and build.config.label_column:
                        inputs = text_inputs.as_array(x, file.path)
                    if inputs is None:
                        yield Batch(texts.convert(x, y, file.path), None, user, file.split)
                    else:
                        where = f'user "{user}" of {file.path}'
                        arrays = {"x": inputs, "y": _labels(y, where)}
                        yield from converter.batches(arrays, user, file.split, where)
            texts.check_next_characters(file.path)

    def write_examples(self, folder: Path, examples: Sequence[Example]) -> None:
        users = {
            client: {"x": [[e.value] for e in own], "y": [e.label for e in own]}
            for client, own in by_client(examples).items()
        }
        (folder / "data.json").write_text(json.dumps({"users": list(users), "user_data": users}))


def _begins_like_leaf(path: Path) -> bool:
    """Tells LEAF's files from the settings and descriptions that lie beside other data."""
    with streams.reading(path, _LAYOUT), streams.open_bytes(path) as stream:
        return bool(_KEYS.search(stream.read(_HEAD_BYTES)))


def _without_earlier_stages(files: list[File]) -> list[File]:
    folders = {file.path.parent.name for file in files}
    earlier_stages = [stage for stage in _STAGES if stage in folders][:-1]
    return [file for file in files if file.path.parent.name not in earlier_stages]


def _users(path: Path, build: Build) -> Iterator[tuple[str, list[Any], list[Any]]]:
    """Yields each user's id, `x` and `y`, as parsed JSON."""
    match json.loads(streams.read_text(path)):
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
                    f'The user "{user}" of {path} needs lists "x" and "y" of equal length.'
                )


def _numeric_inputs(
    x: list[Any], y: list[Any], images: image_inputs.ImageInputs, path: Path, config: ParseConfig
) -> np.ndarray | None:
    """Returns a user's inputs as numbers or pixels, or None if they are to be read as text."""
    if config.text_column or text_inputs.has_next_characters(x, y):
        return None
    if image_inputs.are_image_names(x):
        return images.load(x, path)
    try:
        return np.array(x, np.float64)
    except (ValueError, TypeError, OverflowError):
        return None


def _labels(y: list[Any], where: str) -> np.ndarray:
    try:
        labels = np.array(y)
    except ValueError:  # They are lists of several lengths.
        labels = None
    if labels is None or labels.dtype == object:
        raise InputError(f'In the {where}, "y" must be one class or one number for each example.')
    return labels
