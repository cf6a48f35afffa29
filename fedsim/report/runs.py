"""The runs in a folder, which may still be writing their files."""

import collections
import contextlib
import dataclasses
import json
import os
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fedsim.base.errors import InputError
from fedsim.data.files import streams
from fedsim.report import run_files
from fedsim.training.layout import Layout
from fedsim.training.outputs import checkpoints

ACCURACY = "eval/sparse_categorical_accuracy"
_SUFFIXES = (".results.csv.bz2", ".hparams.csv", ".status.json")
_SECONDS_TO_WRITE_A_ROW = 0.02


@dataclasses.dataclass(frozen=True, eq=False)
class Run:
    layout: Layout
    hparams: dict[str, Any]
    results: pd.DataFrame  # Indexed by round.
    status: str
    message: str

    @property
    def name(self) -> str:
        return self.layout.name

    @property
    def seed(self) -> Any:
        return self.hparams.get("seed")

    def given(self, name: str) -> Any:
        """A hyperparameter, or None if it was left to the data."""
        is_inferred = name in str(self.hparams.get("inferred")).split(",")
        return None if is_inferred else self.hparams.get(name)

    @property
    def finished(self) -> bool:
        return self.status in ("done", "unknown")

    @property
    def last_round(self) -> int:
        return int(self.results.index[-1]) if len(self.results) else 0

    def series(self, column: str) -> pd.Series:
        """The column in the rounds where it has a finite number."""
        values = self.results.get(column)
        if values is None or not pd.api.types.is_numeric_dtype(values):
            return pd.Series(dtype=float)
        values = values.astype(float)
        return values[np.isfinite(values)]

    def client_events(self) -> collections.Counter[tuple[str, str]]:
        """How often each event befell each client."""
        path = self.layout.client_log
        if not path.exists():
            return collections.Counter()
        with streams.reading(path, "a log of clients", KeyError, TypeError), path.open("rb") as log:
            # A line without its end is being written.
            events = (json.loads(line) for line in log if line.endswith(b"\n"))
            return collections.Counter((str(e["client"]), str(e["event"])) for e in events)


def read_runs(root_output_dir: str | os.PathLike[str]) -> list[Run]:
    """A run whose files cannot be read has the status "damaged", no rows, and a message."""
    root = Path(root_output_dir).expanduser()
    with streams.reading(root, "a folder of runs"):
        found = [path.name for path in root.iterdir() if not path.name.startswith(".")]
    names = {name.removesuffix(end) for name in found for end in _SUFFIXES if name.endswith(end)}
    runs = [_read_run(Layout(root, name)) for name in sorted(names)]
    if not any(len(run.results) for run in runs):
        refuse_damaged(runs)
        below = next(root.glob(f"*/*{_SUFFIXES[0]}"), None)
        fix = f"Did you mean {below.parent}?" if below else "Give the runs' --root_output_dir."
        fix = "No run has recorded a round: wait for one, or start them again." if runs else fix
        raise InputError(f"{root} holds no results (NAME{_SUFFIXES[0]}). {fix}")
    return runs


def refuse_damaged(runs: list[Run]) -> None:
    for run in runs:
        if run.status == "damaged":
            raise InputError(run.message)


def _read_run(layout: Layout) -> Run:
    with contextlib.suppress(InputError):
        return _read_whole(layout)
    time.sleep(_SECONDS_TO_WRITE_A_ROW)  # Its run may have been in the middle of one.
    try:
        return _read_whole(layout)
    except run_files.LaterFormatError:
        raise
    except InputError as error:
        message = f"{error} Run its grid again, or its command with --resume, to restore it."
    hparams = {}
    with contextlib.suppress(InputError):
        hparams = run_files.read_hparams(layout.hparams)
    return Run(layout, hparams, run_files.no_results(), "damaged", message)


def _read_whole(layout: Layout) -> Run:
    # The status comes first, so that a run called done has all its rows.
    stated = run_files.read_status(layout.root / f"{layout.name}.status.json")
    saved_round = checkpoints.newest_round(layout.checkpoints)
    hparams = run_files.read_hparams(layout.hparams)
    results, blew_up = run_files.read_results(layout.results)
    run = Run(layout, hparams, results, *(stated or ("", "")))
    if run.status == "done" and run.last_round < min(saved_round, hparams.get("total_rounds", 0)):
        raise InputError(f"{layout.results} ends before round {saved_round}, which was saved.")
    return run if stated else dataclasses.replace(run, status=_infer_status(run, blew_up))


def _infer_status(run: Run, blew_up: bool) -> str:
    total, target = run.hparams.get("total_rounds"), run.hparams.get("target_accuracy")
    if run.results.empty:
        return "unfinished"
    last = run.results.iloc[-1]
    if blew_up or (last.get("clients/non_finite", 0) > 0 and last.get("clients/trained") == 0):
        return "diverged"
    if "config_digest" not in run.hparams or not isinstance(total, int):
        return "unknown"  # A user's own loop, which numbers and ends its rounds as it likes.
    reached = isinstance(target, float) and last.get(ACCURACY, 0) >= target
    return "done" if reached or run.last_round >= total else "unfinished"
