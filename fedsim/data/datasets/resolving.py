"""Turns `--data=NAME` into the files to read, and the options that the name stands for."""

import os
import shlex
from collections.abc import Mapping
from pathlib import Path

from fedsim.base import files
from fedsim.data import names
from fedsim.data.datasets import downloading
from fedsim.data.datasets.catalog import DATASETS, Dataset
from fedsim.data.parse_config import ParseConfig

ColumnOptions = dict[str, str | tuple[str, ...]]


def dataset_named(data: str | None) -> Dataset | None:
    """Returns the data set that a value of --data names. A path that exists wins over a name."""
    if data not in DATASETS or os.path.lexists(data):
        return None
    return DATASETS[data]


def fetch_paths(name: str) -> dict[str, str]:
    """Returns the paths for `data` and any `test_data`, downloading and preparing them if needed.

    They are files and not their folder, so that nothing is read that has not been checked.
    """
    dataset = DATASETS[name]
    folder = downloading.fetch(name)
    if dataset.prepare:
        return {"data": str(_prepared(name, folder))}
    paths = {"data": str(folder / (dataset.data or dataset.files[0].name))}
    if dataset.test_data:
        paths["test_data"] = str(folder / dataset.test_data)
    return paths


def _prepared(name: str, folder: Path) -> Path:
    prepare = DATASETS[name].prepare
    assert prepare
    # It lies beside the folder, which can then be given as --data for the sake of the raw files.
    path = folder.with_name(f"{name}.npz")
    if not path.exists():
        with downloading.locked(name):
            if not path.exists():  # Another process may have written it while this one waited.
                with files.atomic(path, durable=True) as output:
                    prepare(folder, output)
    return path


def column_options(data: str | None, config: ParseConfig) -> ColumnOptions:
    """Returns the column flags that --data stands for, if it names a table, given the user's own.

    A target or a client id that has no other role is added to --ignore_columns, since as an input
    it would give the label away.
    """
    dataset = dataset_named(data)
    if dataset is None:
        return {}
    options: ColumnOptions = {}
    has_role = config.flagged_columns
    spare = [target for target in dataset.targets if names.fold(target) not in has_role]
    if spare and not (config.label_column or config.text_column):
        options["label_column"] = spare.pop(0)
    if dataset.client_column:
        if not (config.client_column or config.client_ids):
            options["client_column"] = dataset.client_column
        elif names.fold(dataset.client_column) not in has_role:
            spare.append(dataset.client_column)
    if spare:
        options["ignore_columns"] = (*config.ignore_columns, *spare)
    return options


def notes(name: str, options: ColumnOptions) -> list[str]:
    """Tells the user what the name has decided, beyond which files to read."""
    flags = []
    for option, value in options.items():
        text = value if isinstance(value, str) else ",".join(value)
        flags.append(f"--{option}={shlex.quote(text)}")
    found = [f"--data={name} sets {' '.join(flags)}."] if flags else []
    if note := DATASETS[name].note:
        found.append(note)
    return found


def training_defaults(data: str | None) -> Mapping[str, float]:
    """Returns the values that a named data set gives to options of training that are not set."""
    dataset = dataset_named(data)
    return dataset.training_defaults if dataset else {}
