"""Keeps an experiment's results, hyperparameters and TensorBoard log in step."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fedsim.base import files
from fedsim.training.layout import Layout
from fedsim.training.outputs import board_columns
from fedsim.training.outputs.board import Board
from fedsim.training.outputs.results import ResultsFile, Row, cell, to_csv

FORMAT_VERSION = 1


class Recorder:
    """Starts the files with `rows`, in place of whatever they held."""

    def __init__(self, layout: Layout, hparams: Mapping[str, Any], rows: Sequence[Row] = ()):
        plain = {str(name): _plain(value) for name, value in hparams.items()}
        with files.atomic(layout.hparams) as file:
            extra = {"results_file": str(layout.results), "format_version": FORMAT_VERSION}
            file.write(to_csv([("", 0), *(plain | extra).items()]))  # As pandas writes a Series.
        self.results = ResultsFile(layout.results)
        if rows:
            self.results.replace(list(rows))
        self._board = Board(layout.logdir, shown(hparams), list(rows))
        if board_columns.are_declared(layout.logdir.parent):  # Else they would hide this run.
            board_columns.declare(layout.logdir.parent, [shown(hparams)])

    def add(self, row: Row) -> None:
        self.results.add(row)
        self._board.add(row)


def as_recorded(hparams: Mapping[str, Any]) -> dict[str, str]:
    """As their file spells them."""
    plain = {name: _plain(value) for name, value in hparams.items()}
    return {name: "" if value is None else str(cell(value)) for name, value in plain.items()}


def shown(hparams: Mapping[str, Any]) -> dict[str, Any]:
    """For TensorBoard, which leads with the columns that differ: these do, but say nothing."""
    plain = {str(name): _plain(value) for name, value in hparams.items()}
    hidden = ("experiment_name", "config_digest", "corpus_digest", "inferred")
    return {n: value for n, value in plain.items() if value is not None and n not in hidden}


def _plain(value: Any) -> bool | int | float | str | None:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, list | tuple):
        return ",".join(map(str, value)) or None
    return value if value is None or isinstance(value, int | float | str) else str(value)
