"""New examples for a model that trained on arrays."""

import os
from collections.abc import Mapping

import numpy as np

from fedsim.base.errors import InputError, did_you_mean
from fedsim.data import names
from fedsim.data.arrays import input_arrays, roles
from fedsim.data.encoding import new_files
from fedsim.data.encoding.description import Description
from fedsim.data.files import streams
from fedsim.data.layout.split_names import take_split_of_array
from fedsim.data.memory import examples, frames
from fedsim.data.reader_interface import Batch, Build
from fedsim.data.readers import arrays, get_reader, idx, npz

_SPLIT_ORDER = (None, "train", "validation", "test")


def read(data: object, description: Description, build: Build) -> np.ndarray:
    """Returns the examples as the store would hold them."""
    where = build.roots[0].given
    if isinstance(data, str | os.PathLike):
        data = _of_lone_file(build)
        if data is None:
            return _by_reader(description, build)
    inputs = description["inputs"]
    if frames.is_frame(data) and len(inputs) == 1 and inputs[0] not in data.columns:
        build.note(
            "The DataFrame's columns are taken in their order, as the model's have no names."
        )
    elif frames.is_frame(data) or isinstance(data, Mapping):
        named = {str(name): value for name, value in data.items()}
        found = [_find(name, named, len(inputs) == 1, build) for name in inputs]
        return conformed(found, description, where)
    if len(inputs) > 1:
        raise InputError(f"The model needs the arrays {names.listed(inputs)}. Give them by name.")
    return conformed([examples.as_array(data, "The input")], description, where)


def conformed(found: list[np.ndarray], description: Description, where: object) -> np.ndarray:
    """Returns an array for each input as the `x` that the store would hold."""
    for array, (name, shape, form) in zip(found, description["arrays"], strict=True):
        if array.dtype.kind not in roles.NUMBER_KINDS or not array.ndim:
            raise InputError(f'"{name}" in {where} must be numbers, with a row for each example.')
        if len(array) != len(found[0]):
            raise InputError(
                f"The arrays in {where} differ in their rows. Give each one an example."
            )
        if len(found) == 1 and array.dtype == np.uint8 and len(shape) > 1 and form != "pixels":
            raise InputError(
                f'"{name}" in {where} is pixels from 0 to 255, and the model trained on floats. '
                "Convert them as the training data was."
            )
    return input_arrays.as_described(found, description["arrays"], where)


def _of_lone_file(build: Build) -> object:
    """Returns the array or the arrays in a file that needs no labels to be read, or else None."""
    file = new_files.lone_file(build)
    if file is None:
        return None
    data_format = new_files.format_of(file)
    if data_format == "npz":
        return npz.load(file.path, build)
    if data_format == "arrays":
        return arrays.from_npy(file.path, build)
    if data_format == "idx":
        return idx.read_array(file.path)
    if data_format in ("csv", "text", None):
        return arrays.from_text(file.path, "inputs", build.config.has_header, build)[0]
    return None


def _by_reader(description: Description, build: Build) -> np.ndarray:
    """Reads a folder, or a format that always has labels, as training did."""
    root = build.roots[0]
    reader = get_reader(new_files.detect(build))
    with streams.reading(root.given, "data"):
        batches: list[Batch] = [batch for batch in reader.read(build) if len(batch.x)]
    if not batches:
        raise InputError(f"{root.given} holds no examples.")
    if "columns" in build.traits:
        raise InputError(f"{root.given} holds tables, and the model trained on arrays. Give those.")
    build.note("The examples are in the order in which they are read, any training part first.")
    if len(description["arrays"]) == 1:
        parts = [conformed([np.asarray(batch.x)], description, root.given) for batch in batches]
        return np.concatenate(parts)
    found = [(names.fold(name), *rest) for name, *rest in build.details.get("arrays", [])]
    if found != [(names.fold(name), *rest) for name, *rest in description["arrays"]]:
        raise InputError(
            f"{root.given} must hold the arrays {names.listed(description['inputs'])}, in the "
            "order and the shapes that training had. Give them in one .npz file."
        )
    return np.concatenate([batch.x for batch in batches])


def _find(name: str, named: Mapping[str, object], is_only: bool, build: Build) -> np.ndarray:
    """Returns the array of this name. If it is in parts such as x_train and x_test, they join."""
    where = build.roots[0].given
    for wanted in [names.fold(name), *(roles.INPUTS if is_only else ())]:
        found = [each for each in named if names.fold(each) == wanted] or [
            each for each in named if names.fold(take_split_of_array(each).rest) == wanted
        ]
        if found:
            break
    if not found and is_only and len(named) == 1:
        found = list(named)
    if not found:
        raise InputError(
            f'The model needs the array "{name}", which {where} lacks. It has: '
            f"{names.listed(list(named))}." + did_you_mean(name, named)
        )
    found.sort(key=lambda each: _SPLIT_ORDER.index(take_split_of_array(each).split))
    if found != [name]:
        build.note(f'The input "{name}" is read from: {names.listed(found)}.')
    parts = [examples.as_array(named[each], f'"{each}" in {where}') for each in found]
    if len({(part.shape[1:], part.dtype) for part in parts}) > 1:
        raise InputError(f"{names.listed(found)} in {where} differ in form. Save them all alike.")
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
