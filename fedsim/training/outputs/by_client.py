"""The file of `--record_clients`: who was in each cohort, who attacked, and each one's scores."""

import bz2
import logging
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from fedsim.base import files
from fedsim.training.outputs.output import Output
from fedsim.training.outputs.results import to_csv
from fedsim.training.rows import ClientTable
from fedsim.training.run_state import RunState

_log = logging.getLogger(__name__)


class Sizes(NamedTuple):
    """The file's size in bytes, after the last round's cohort and after its scores."""

    trained: int
    evaluated: int


class ByClientFile(Output):
    """A bz2 CSV, to which each round's rows are appended as streams of their own."""

    def __init__(self, path: Path, metrics: Sequence[str], attackers: Iterable[str]):
        self._path = path
        self._metrics = metrics
        self._attackers = set(attackers)
        self.sizes = Sizes(0, 0)

    def start(self) -> None:
        """Writes the header, in place of whatever the file held."""
        header = ["round_num", "client", "split", "num_examples", *self._metrics, "attacker"]
        content = bz2.compress(to_csv([header]))
        with files.atomic(self._path) as file:
            file.write(content)
        self.sizes = Sizes(len(content), len(content))

    def resume(self, saved: Sizes, state: RunState) -> None:
        """Cuts the file back to a checkpoint, whose round may have gained or lost its scores."""
        keeps_scores = "eval/loss" in state.row and not state.clients
        size = saved.evaluated if keeps_scores else saved.trained
        with files.writing(self._path):
            if self._path.exists() and self._path.stat().st_size >= size:
                os.truncate(self._path, size)
                self.sizes = Sizes(saved.trained, size)
            else:
                _log.warning("%s has lost its earlier rounds, and is begun again.", self._path)
                self.start()
        scores_size = self._append(state.round_num, state.clients)
        self.sizes = Sizes(self.sizes.trained, self.sizes.evaluated + scores_size)

    def record(self, state: RunState) -> None:
        cohorts = [table for table in state.clients if table.split == "train"]
        scores = [table for table in state.clients if table.split != "train"]
        trained = self.sizes.evaluated + self._append(state.round_num, cohorts)
        self.sizes = Sizes(trained, trained + self._append(state.round_num, scores))

    def _append(self, round_num: int, tables: Sequence[ClientTable]) -> int:
        """Returns the number of bytes that it wrote."""
        if not tables:
            return 0
        rows = (row for table in tables for row in self._rows(round_num, table))
        content = bz2.compress(to_csv(rows), compresslevel=1)
        files.append(self._path, content)
        return len(content)

    def _rows(self, round_num: int, table: ClientTable) -> Iterator[list[object]]:
        for index, client in enumerate(table.ids):
            values = [table.scores[name][index] for name in self._metrics if table.scores]
            cells = [None if math.isnan(value) else float(value) for value in values]
            yield [
                round_num,
                client,
                table.split,
                int(table.num_examples[index]),
                *(cells or [None] * len(self._metrics)),
                int(client in self._attackers),
            ]
