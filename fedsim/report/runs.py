"""The runs in a folder, which may still be writing their files."""

import collections
import dataclasses
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fedsim.base.errors import InputError
from fedsim.data.files import streams
from fedsim.report import run_files
from fedsim.training.layout import Layout

ACCURACY = "eval/sparse_categorical_accuracy"
_SUFFIXES = (".results.csv.bz2", ".hparams.csv", ".status.json")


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
    root = Path(root_output_dir).expanduser()
    with streams.reading(root, "a folder of runs"):
        found = [path.name for path in root.iterdir() if not path.name.startswith(".")]
    names = {name.removesuffix(end) for name in found for end in _SUFFIXES if name.endswith(end)}
    runs = [_read_run(Layout(root, name)) for name in sorted(names)]
    if not any(len(run.results) for run in runs):
        below = next(root.glob(f"*/*{_SUFFIXES[0]}"), None)
        fix = f"Did you mean {below.parent}?" if below else "Give the runs' --root_output_dir."
        fix = "No run has recorded a round: wait for one, or start them again." if runs else fix
        raise InputError(f"{root} holds no results (NAME{_SUFFIXES[0]}). {fix}")
    return runs


def _read_run(layout: Layout) -> Run:
    # The status comes first, so that a run called done has all its rows.
    stated = run_files.read_status(layout.root / f"{layout.name}.status.json")
    hparams = run_files.read_hparams(layout.hparams)
    results, blew_up = run_files.read_results(layout.results)
    run = Run(layout, hparams, results, *(stated or ("", "")))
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
