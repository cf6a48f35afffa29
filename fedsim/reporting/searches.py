"""What the sweeps and the tuned grids in a folder have chosen, and by what.

A report chooses among their runs as they did, so that both name the same winner.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from fedsim.base import files
from fedsim.base.errors import InputError, later_format
from fedsim.data.files import streams
from fedsim.reporting import metrics
from fedsim.reporting.ranking import Criterion
from fedsim.reporting.runs import Run
from fedsim.reporting.scoring import Scoring, Target, are_timed
from fedsim.training.layout import TUNING_SUFFIX, Layout

FORMAT_VERSION = 1  # Of a tuned grid's record.
_STUDY_SUFFIX = ".study.jsonl"


class Search(NamedTuple):
    """A sweep or a tuned grid, as its own file tells of it."""

    name: str  # Its --experiment_name.
    axes: list[str]  # Those on which it looked for the best values.
    runs: list[str]  # The names of all its runs.
    chosen: list[str]  # The names of those that won.
    metric: str
    goal: str
    last_rounds: int
    target: float | None
    flags: list[str] | None  # Those of a tuned grid's command, but its folder. A sweep has None.

    @property
    def is_sweep(self) -> bool:
        return self.flags is None

    def criterion(self, runs: Sequence[Run]) -> Criterion | None:
        """Returns what it chose by, or None if these runs have no value of that."""
        if not metrics.has_numbers(self.metric, runs):
            return None
        metric = metrics.describe(self.metric, runs, self.goal)
        target = None if self.target is None else Target(metric, self.target, are_timed(runs))
        return Criterion(metric, Scoring(self.last_rounds), target)


def read_all(root: Path) -> tuple[list[Search], list[str]]:
    """Returns the searches whose files are in the folder, and a warning for each damaged file."""
    found = []
    warnings = []
    for suffix, read in ((TUNING_SUFFIX, read_tuning), (_STUDY_SUFFIX, _read_sweep)):
        for path in sorted(root.glob(f"[!.]*{suffix}")):
            try:
                found.append(read(path))
            except InputError as error:
                warnings.append(f"{error} The report may therefore name other winners than it did.")
    return [search for search in found if search], warnings


def study_path(root: Path, name: str) -> Path:
    """Returns where the sweep of that name keeps its study."""
    return root / f"{name}{_STUDY_SUFFIX}"


def write_tuning(root: Path, search: Search) -> None:
    """Writes a tuned grid's record, in place of any earlier one."""
    content = {"format_version": FORMAT_VERSION, **search._asdict()}
    with files.atomic(Layout(root, search.name).tuning) as file:
        file.write(json.dumps(content, indent=1).encode() + b"\n")


def read_tuning(path: Path) -> Search:
    """Returns what `write_tuning` wrote."""
    with streams.reading(path, "a tuned grid's record", KeyError, TypeError):
        content = json.loads(streams.read_text(path))
        if content["format_version"] > FORMAT_VERSION:
            raise later_format(path)
        return Search(
            name=str(content["name"]),
            axes=list(map(str, content["axes"])),
            runs=list(map(str, content["runs"])),
            chosen=list(map(str, content["chosen"])),
            metric=str(content["metric"]),
            goal=str(content["goal"]),
            last_rounds=int(content["last_rounds"]),
            target=None if content["target"] is None else float(content["target"]),
            flags=list(map(str, content["flags"])),
        )


def _read_sweep(path: Path) -> Search | None:
    """Reads the study that `sweeps/study.py` keeps. Returns None if it is only being created."""
    import optuna  # It is slow to import.
    from optuna.storages import journal

    name = path.name.removesuffix(_STUDY_SUFFIX)
    with streams.reading(path, "a sweep's study", LookupError, TypeError):
        storage = journal.JournalStorage(journal.JournalFileBackend(str(path)))
        stored = storage.get_all_studies()
        if not stored:
            return None
        study = optuna.load_study(study_name=stored[0].study_name, storage=storage)
        definition = study.user_attrs.get("definition")
        if definition is None:
            return None
        trials = study.get_trials(deepcopy=False)
        has_winner = any(trial.state.name == "COMPLETE" for trial in trials)
        return Search(
            name=name,
            axes=list(definition["--range"]),
            runs=[trial_name(name, trial.number) for trial in trials],
            chosen=[trial_name(name, study.best_trial.number)] if has_winner else [],
            metric=definition["--metric"],
            goal="max" if study.direction.name == "MAXIMIZE" else "min",
            last_rounds=1,
            target=None,
            flags=None,
        )


def trial_name(sweep: str, number: int) -> str:
    """Returns the name of the run of a sweep's trial."""
    return f"{sweep}-{number:03}"
