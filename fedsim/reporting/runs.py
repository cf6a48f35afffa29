"""The runs in a folder, which may still be writing their files."""

import collections
import contextlib
import dataclasses
import functools
import json
import os
import time
from collections.abc import Iterable
from concurrent import futures
from pathlib import Path
from typing import NoReturn

import numpy as np
import pandas as pd

from fedsim.base.errors import InputError
from fedsim.data.files import streams
from fedsim.metrics import columns
from fedsim.metrics.config import goal_of
from fedsim.reporting import defaults, run_files
from fedsim.reporting.run_files import HparamValue
from fedsim.training.layout import Layout
from fedsim.training.outputs import checkpoints

ACCURACY = "eval/sparse_categorical_accuracy"
_RESULTS_SUFFIX = ".results.csv.bz2"
_SUFFIXES = (_RESULTS_SUFFIX, ".hparams.csv", ".status.json")
_SECONDS_TO_WRITE_A_ROW = 0.02
_READING_THREADS = 2
_NO_VALUES = pd.Series(dtype=float)


@dataclasses.dataclass(frozen=True, eq=False)
class Run:
    """What a run's files say of it.

    Besides those that a run records, its status may be "damaged", "unfinished" (it has no status
    file, and too few rounds) or "unknown" (a user's own loop wrote it).
    """

    layout: Layout
    hparams: dict[str, HparamValue]
    results: pd.DataFrame  # Indexed by round.
    status: str
    message: str
    _series: dict[str, pd.Series] = dataclasses.field(default_factory=dict, init=False, repr=False)

    @property
    def name(self) -> str:
        return self.layout.name

    @property
    def seed(self) -> HparamValue:
        return self.hparams.get("seed")

    @property
    def algorithm(self) -> str:
        """The name of the run's algorithm, which is "None" if it has recorded none."""
        return str(self.hparams.get("algorithm"))

    def given(self, name: str) -> HparamValue:
        """Returns a hyperparameter, or None if it was left to the data to decide."""
        inferred_names = str(self.hparams.get("inferred")).split(",")
        return None if name in inferred_names else self.hparams.get(name)

    @property
    def finished(self) -> bool:
        """Whether the run trained to its end, as far as can be told."""
        return self.status in ("done", "unknown")

    @property
    def has_ended(self) -> bool:
        """Whether the run has an outcome, which training it again would not change."""
        return self.finished or self.status in ("diverged", "pruned")

    @property
    def has_results(self) -> bool:
        """Whether the run has recorded a round."""
        return len(self.results) > 0

    @property
    def last_round(self) -> int:
        return int(self.results.index[-1]) if self.has_results else 0

    def series(self, column: str) -> pd.Series:
        """Returns the column in the rounds where it has a finite number."""
        if column not in self._series:
            numbers = self.numbers(column)
            if not len(numbers):
                return _NO_VALUES
            is_finite = np.isfinite(numbers)
            self._series[column] = pd.Series(numbers[is_finite], self.results.index[is_finite])
        return self._series[column]

    def numbers(self, column: str) -> np.ndarray:
        """Returns the column in every round, or nothing if the run has no such numbers."""
        values = self.results.get(column)
        if values is None or not pd.api.types.is_numeric_dtype(values):
            return np.array([])
        return values.to_numpy(float)

    @functools.cached_property
    def clock(self) -> pd.Series:
        """The simulated seconds at the end of each round. It is empty without a clock."""
        return self.series("clock/seconds")

    @functools.cached_property
    def best_round(self) -> int | None:
        """The round whose model a run with early stopping keeps. Other runs have none."""
        if not self.hparams.get("early_stopping_rounds") or "config_digest" not in self.hparams:
            return None
        column = columns.stopping_column(self.monitor, self.results.columns)
        curve = self.series(column)
        if curve.empty:
            return None
        goal = self.hparams.get("monitor_goal") or goal_of(column)
        return int(curve.idxmax() if goal == "max" else curve.idxmin())

    @property
    def monitor(self) -> str | None:
        """The run's --monitor, if it was given one."""
        monitor = self.hparams.get("monitor")
        return None if monitor is None else str(monitor)

    def client_events(self) -> collections.Counter[tuple[str, str]]:
        """Counts the entries of the run's client log, by client and event."""
        path = self.layout.client_log
        if not path.exists():
            return collections.Counter()
        with streams.reading(path, "a log of clients", KeyError, TypeError), path.open("rb") as log:
            # A line without its end is being written.
            entries = (json.loads(line) for line in log if line.endswith(b"\n"))
            return collections.Counter(
                (str(entry["client"]), str(entry["event"])) for entry in entries
            )


def read_runs(root_output_dir: str | os.PathLike[str]) -> list[Run]:
    """Returns the folder's runs, in the order of their names.

    A run whose files cannot be read has the status "damaged", no rows, and a message.

    Raises:
      InputError: No run has results, or a later release of fedsim wrote some.
    """
    root = Path(root_output_dir).expanduser()
    with streams.reading(root, "a folder of runs"):
        file_names = [path.name for path in root.iterdir() if not path.name.startswith(".")]
    run_names = {
        name.removesuffix(suffix)
        for name in file_names
        for suffix in _SUFFIXES
        if name.endswith(suffix)
    }
    runs = read_layouts(Layout(root, name) for name in sorted(run_names))
    if not any(run.has_results for run in runs):
        refuse_damaged(runs)
        _refuse_folder_without_results(root, has_runs=bool(runs))
    return runs


def read_layouts(layouts: Iterable[Layout]) -> list[Run]:
    """Returns these runs, each with the default of any option that only the others record."""
    # Half the time goes into unpacking, during which other threads can work.
    with futures.ThreadPoolExecutor(_READING_THREADS) as threads:
        runs = list(threads.map(_read_or_mark_damaged, layouts))
    names = dict.fromkeys(name for run in runs for name in run.hparams)
    return [
        dataclasses.replace(run, hparams=defaults.completed(run.hparams, names)) for run in runs
    ]


def refuse_damaged(runs: list[Run]) -> None:
    """Raises the error of the first run whose files could not be read, if there is one."""
    for run in runs:
        if run.status == "damaged":
            raise InputError(run.message)


def _refuse_folder_without_results(root: Path, has_runs: bool) -> NoReturn:
    results_below = next(root.glob(f"*/*{_RESULTS_SUFFIX}"), None)
    if has_runs:
        remedy = "No run has recorded a round: wait for one, or start them again."
    elif results_below:
        remedy = f"Did you mean {results_below.parent}?"
    else:
        remedy = "Give the runs' --root_output_dir."
    raise InputError(f"{root} holds no results (NAME{_RESULTS_SUFFIX}). {remedy}")


def _read_or_mark_damaged(layout: Layout) -> Run:
    with contextlib.suppress(InputError):
        return _read_run(layout)
    time.sleep(_SECONDS_TO_WRITE_A_ROW)  # The run may have been in the middle of a row.
    try:
        return _read_run(layout)
    except run_files.LaterFormatError:
        raise
    except InputError as error:
        message = f"{error} Run its grid again, or its command with --resume, to restore it."
    hparams = {}
    with contextlib.suppress(InputError):
        hparams = run_files.read_hparams(layout.hparams)
    return Run(layout, hparams, run_files.no_results(), "damaged", message)


def _read_run(layout: Layout) -> Run:
    # The status is read first, so that a run that is called done has all its rows.
    recorded = run_files.read_status(layout.status)
    saved_round = checkpoints.newest_round(layout.checkpoints)
    hparams = run_files.read_hparams(layout.hparams)
    results, has_non_finite_loss = run_files.read_results(layout.results)
    if recorded is None:
        run = Run(layout, hparams, results, status="", message="")
        return dataclasses.replace(run, status=_infer_status(run, has_non_finite_loss))

    run = Run(layout, hparams, results, recorded.status, recorded.message)
    total_rounds = hparams.get("total_rounds")
    if run.status == "done" and isinstance(total_rounds, int | float):
        is_cut_short = run.last_round < min(saved_round, total_rounds)
        if is_cut_short:
            raise InputError(f"{layout.results} ends before round {saved_round}, which was saved.")
    return run


def _infer_status(run: Run, has_non_finite_loss: bool) -> str:
    """Judges a run that has no status file by its rows."""
    if run.results.empty:
        return "unfinished"
    last_row = run.results.iloc[-1]
    lost_all_clients = (
        last_row.get("clients/non_finite", 0) > 0 and last_row.get("clients/trained") == 0
    )
    if has_non_finite_loss or lost_all_clients:
        return "diverged"
    total_rounds = run.hparams.get("total_rounds")
    if "config_digest" not in run.hparams or not isinstance(total_rounds, int):
        return "unknown"  # A user's own loop, which numbers and ends its rounds as it likes.
    target = run.hparams.get("target_accuracy")
    reached_target = isinstance(target, float) and last_row.get(ACCURACY, 0) >= target
    return "done" if reached_target or run.last_round >= total_rounds else "unfinished"
