"""`load_results`: every run in a folder as one DataFrame."""

import os
from collections.abc import Sequence

import pandas as pd

from fedsim.reporting import settings
from fedsim.reporting.runs import Run, read_layouts, read_runs, refuse_damaged
from fedsim.training.layout import Layout


def load_results(root_output_dir: str | os.PathLike[str]) -> pd.DataFrame:
    """Returns a row for each run and round, also of runs that are still going.

    The columns are `experiment_name`, `status`, `seed`, each hyperparameter that varies,
    `round_num`, and those of the results files. A hyperparameter with the name of another
    column is called `hparams/NAME`.

    Raises:
      InputError: The folder holds no results, or a damaged file.
    """
    return _table(read_runs(root_output_dir))


def results_of(layouts: Sequence[Layout]) -> pd.DataFrame:
    """Returns what `load_results` would for a folder with these runs alone."""
    return _table(read_layouts(sorted(layouts, key=lambda layout: layout.name)))


def _table(runs: list[Run]) -> pd.DataFrame:
    refuse_damaged(runs)  # A table has no place to say that a run is missing.
    runs = [run for run in runs if run.has_results]
    if not runs:  # Another process has the runs of a grid, and has only begun.
        return pd.DataFrame(columns=[settings.RUN_NAME, "status", "seed", "round_num"])

    identity = {
        settings.RUN_NAME: [run.name for run in runs],
        "status": [run.status for run in runs],
    }
    by_round = pd.concat([run.results.reset_index() for run in runs], ignore_index=True)
    by_round = by_round.rename(columns={name: f"results/{name}" for name in identity})

    by_run = pd.DataFrame(identity)
    axes, _ = settings.find_settings(runs)
    for name in dict.fromkeys(["seed", *axes, *settings.varying_hparams(runs)]):
        if name == settings.RUN_NAME:
            continue
        is_taken = name in by_round or name in identity
        column = f"hparams/{name}" if is_taken else name
        by_run[column] = [run.hparams.get(name) for run in runs]

    rows_per_run = [len(run.results) for run in runs]
    repeated = by_run.loc[by_run.index.repeat(rows_per_run)].reset_index(drop=True)
    return pd.concat([repeated, by_round], axis="columns")
