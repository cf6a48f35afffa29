"""`load_results`: every run in a folder as one DataFrame."""

import os

import pandas as pd

from fedsim.report import settings
from fedsim.report.runs import read_runs, refuse_damaged


def load_results(root_output_dir: str | os.PathLike[str]) -> pd.DataFrame:
    """Returns a row for each run and round, also of runs that are still going.

    The columns are `experiment_name`, `status`, `seed`, each hyperparameter that varies,
    `round_num`, and those of the results files. A hyperparameter with the name of another
    column is called `hparams/NAME`.

    Raises:
      InputError: The folder holds no results, or a damaged file.
    """
    runs = read_runs(root_output_dir)
    refuse_damaged(runs)  # A table has no place to say that a run is missing.
    runs = [run for run in runs if len(run.results)]
    axes, _ = settings.find_settings(runs)
    names = dict.fromkeys(["seed", *axes, *settings.varying(runs)])
    names.pop(settings.NAME, None)
    own = {settings.NAME: [run.name for run in runs], "status": [run.status for run in runs]}
    rounds = pd.concat([run.results.reset_index() for run in runs], ignore_index=True)
    rounds = rounds.rename(columns={name: f"results/{name}" for name in own})
    facts = pd.DataFrame(own)
    for name in names:
        column = f"hparams/{name}" if name in rounds or name in own else name
        facts[column] = [run.hparams.get(name) for run in runs]
    facts = facts.loc[facts.index.repeat([len(run.results) for run in runs])]
    return pd.concat([facts.reset_index(drop=True), rounds], axis="columns")
