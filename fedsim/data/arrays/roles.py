"""Which of some named arrays is the label, and which are the inputs."""

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fedsim.base.errors import InputError
from fedsim.data import names
from fedsim.data.parse_config import ParseConfig

# What the inputs are usually called, the likeliest first.
INPUTS = ("x", "inputs", "input", "images", "image", "imgs", "img", "pixels", "features", "data")

# NumPy's letters for the types of texts and of numbers.
TEXT_KINDS = "SUO"
NUMBER_KINDS = "biuf"

# Arrays that describe the examples, or repeat the label and would give it away.
_BOOKKEEPING = re.compile(
    r"index|indices|idx|ids?|(row|sample|example)_(ids?|index|numbers?)|folds?|splits?"
    r"|(sample|class|example)_?weights?|(.*_)?(labels?|one_?hot)(_.*)?"
)


class Roles(NamedTuple):
    """The names of the arrays that are used."""

    labels: list[str]  # Empty for text that is its own label.
    inputs: list[str]


def assign(arrays: Mapping[str, np.ndarray], config: ParseConfig, where: object) -> Roles:
    """Chooses the label and the inputs by the flags, or else by the arrays' names."""
    known = list(arrays)
    if config.text_column and not config.label_column:
        return Roles([], [names.find("text_column", config.text_column, known, where)])
    labels = list(filter(None, [default_label(known)]))
    if config.label_column:
        labels = names.find_each("label_column", config.label_column, known, where)
    if not labels:
        if len(known) == 1 and arrays[known[0]].dtype.kind in TEXT_KINDS:
            return Roles([], known)
        raise names.no_label(known, where)
    rest = {name: array for name, array in arrays.items() if name not in labels}
    if not rest:
        raise InputError(f"{where} has a label but no inputs.")
    for flag in ("text_column", "image_column"):
        if wanted := getattr(config, flag):
            return Roles(labels, [names.find(flag, wanted, list(rest), where)])
    if config.input_columns:
        found = [
            names.find("input_columns", name, list(rest), where) for name in config.input_columns
        ]
        return Roles(labels, list(dict.fromkeys(found)))
    return Roles(labels, _default_inputs(rest, labels[0]))


def default_label(known: list[str]) -> str | None:
    """Returns the array that is named like a label, if there is one."""
    plural = (name for name in known if names.fold(name) == "targets")
    return names.default_label(known) or next(plural, None)


def _default_inputs(arrays: Mapping[str, np.ndarray], label: str) -> list[str]:
    usual = [name for word in INPUTS for name in arrays if names.fold(name) == word]
    for name in usual:
        # One number called x may be only the first of the columns x, y and z.
        if math.prod(arrays[name].shape[1:]) > 1 or names.fold(label) == "y":
            return [name]
    inputs = [name for name in arrays if not _BOOKKEEPING.fullmatch(names.fold(name))]
    # Joining would flatten an image or a series.
    shaped = [name for name in inputs if arrays[name].ndim > 2]
    if len(shaped) == 1:
        return shaped
    return inputs or list(arrays)
