"""A run's hyperparameters: their CSV file, and the form in which TensorBoard shows them."""

import csv
from collections.abc import Mapping

import numpy as np

from fedsim.base import files
from fedsim.training.layout import Layout
from fedsim.training.outputs.results import cell, to_csv

FORMAT_VERSION = 1  # Of the hyperparameters and the results together.

Value = bool | int | float | str

# TensorBoard leads with the columns that differ between runs. These do, but say nothing.
_NOT_SHOWN = ("experiment_name", "config_digest", "corpus_digest", "inferred")


def write(layout: Layout, hparams: Mapping[str, object]) -> None:
    """Writes the file, in the layout in which pandas writes a Series."""
    values = {str(name): _plain(value) for name, value in hparams.items()}
    values["results_file"] = str(layout.results)
    values["format_version"] = FORMAT_VERSION
    with files.atomic(layout.hparams) as file:
        file.write(to_csv([("", 0), *values.items()]))


def read(layout: Layout) -> dict[str, str]:
    """Returns what the file holds, or nothing if it is missing or damaged."""
    try:
        with layout.hparams.open(newline="", encoding="utf-8") as file:
            return {line[0]: line[-1] for line in csv.reader(file) if line}
    except (OSError, ValueError, csv.Error):
        return {}


def as_recorded(hparams: Mapping[str, object]) -> dict[str, str]:
    """Returns the hyperparameters as `read` would."""
    values = {name: _plain(value) for name, value in hparams.items()}
    return {name: "" if value is None else str(cell(value)) for name, value in values.items()}


def shown(hparams: Mapping[str, object]) -> dict[str, Value]:
    """Returns the hyperparameters that TensorBoard is given."""
    values = {str(name): _plain(value) for name, value in hparams.items()}
    return {
        name: value
        for name, value in values.items()
        if value is not None and name not in _NOT_SHOWN
    }


def _plain(value: object) -> Value | None:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, list | tuple):
        return ",".join(map(str, value)) or None
    if value is None or isinstance(value, int | float | str):
        return value
    return str(value)
