"""An Optuna study in a journal file, which processes share and a later command resumes."""

import contextlib
import json
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
import optuna
from optuna.storages import journal
from optuna.trial import FrozenTrial, TrialState

from fedsim.base import files, library_logs, seeds
from fedsim.base.errors import InputError, later_format
from fedsim.sweeps import columns
from fedsim.sweeps.values import Domain, Span
from fedsim.training.flag_writing import flag_text
from fedsim.training.rows import Row

FORMAT_VERSION = 1
IMPORTS_KEY = "version of the modules that your code imports"  # A key of a study's definition.
_STUDY_NAME = "fedsim"
_RANDOM_TRIALS_BEFORE_TPE = 5
_TRIALS_BEFORE_MEDIAN_PRUNING = 3
_HALVING_FACTOR = 3
_NUM_SAMPLER_SEEDS = 2**32


class Study:
    """The trials of a sweep.

    A trial belongs to the process that holds its lock. One that nobody holds is taken over.
    """

    def __init__(self, path: Path, definition: dict[str, Any], maximize: bool):
        """Opens the study at `path`, or creates it.

        Raises:
          InputError: The file is damaged, or its study began with another `definition`.
        """
        self.path = path
        self._trial_locks: dict[int, filelock.BaseFileLock] = {}
        # As it will be read back, with lists in place of tuples.
        definition = json.loads(json.dumps({"format_version": FORMAT_VERSION} | definition))
        with self.locked(), library_logs.hidden("optuna"), files.writing(path):
            self._storage = _open_storage(path)
            self._study = optuna.create_study(
                storage=self._storage,
                study_name=_STUDY_NAME,
                direction="maximize" if maximize else "minimize",
                load_if_exists=True,
            )
            if "definition" not in self._study.user_attrs:
                self._study.set_user_attr("definition", definition)
        self._refuse_another_definition(definition)

    def _refuse_another_definition(self, definition: dict[str, Any]) -> None:
        saved = self._study.user_attrs["definition"]
        if saved["format_version"] > FORMAT_VERSION:
            raise later_format(self.path)
        # Early releases did not record the imports.
        saved = {IMPORTS_KEY: definition.get(IMPORTS_KEY)} | saved
        changed = sorted(key for key in saved | definition if saved.get(key) != definition.get(key))
        if changed:
            raise InputError(
                f"The study {self.path} began with another {' and '.join(changed)}. Give the "
                "original flags and data, or choose another --experiment_name. To replace the "
                "study, pass --overwrite."
            )

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other processes from starting or ending a trial."""
        with files.writing(self.path), _file_lock(self.path, "turn"):
            yield

    @property
    def trials(self) -> list[FrozenTrial]:
        """The trials of all processes, in the order of their numbers."""
        return self._study.get_trials(deepcopy=False)

    @property
    def complete_trials(self) -> list[FrozenTrial]:
        """The trials that trained to the end, and so have a value."""
        return [trial for trial in self.trials if trial.state == TrialState.COMPLETE]

    @property
    def best(self) -> FrozenTrial | None:
        """The best of the complete trials, if there are any."""
        return self._study.best_trial if self.complete_trials else None

    def take_abandoned_trial(self) -> int | None:
        """Takes over a trial that a killed or interrupted process left, and returns its number."""
        for trial in self.trials:
            is_ours = trial.number in self._trial_locks
            if trial.state == TrialState.RUNNING and not is_ours and self._try_lock(trial.number):
                return trial.number
        return None

    def add_trial(self) -> int:
        """Starts a new trial that belongs to this process, and returns its number."""
        number = self._study.ask().number
        self._try_lock(number)
        return number

    def _try_lock(self, number: int) -> bool:
        lock = _file_lock(self.path, str(number))
        try:
            lock.acquire(timeout=0)
        except filelock.Timeout:
            return False
        self._trial_locks[number] = lock
        return True

    def close(self) -> None:
        """Leaves the unfinished trials to other processes."""
        while self._trial_locks:
            _, lock = self._trial_locks.popitem()
            lock.release()

    def suggest(
        self, number: int, ranges: Mapping[str, Domain], sampler: str, seed: int
    ) -> dict[str, Any]:
        """Draws a trial's value in each range, or recalls it if it has been drawn.

        Each trial has a seed of its own, whichever process draws for it.
        """
        trial_seed = seeds.derive(seed, "trial", number) % _NUM_SAMPLER_SEEDS
        with library_logs.hidden("optuna"):
            self._study.sampler = _make_sampler(sampler, trial_seed)
            trial = _live_trial(self._study, self._storage, number)
            return {name: _suggest_value(trial, name, ranges[name]) for name in sorted(ranges)}

    def end_trial(self, number: int, status: str, rounds: int, value: float | None) -> None:
        """Records how a trial ended. Only a trial that trained to the end has a `value`."""
        if value is not None:
            state = TrialState.COMPLETE
        elif status == "crashed":
            state = TrialState.FAIL
        else:  # The sampler learns from a pruned trial, and not from a failed one.
            state = TrialState.PRUNED
        with library_logs.hidden("optuna"):
            trial = _live_trial(self._study, self._storage, number)
            trial.set_user_attr("ending", {"status": status, "rounds": rounds})
            self._study.tell(trial, value, state)
        self._trial_locks.pop(number).release()


def count_trials(path: Path) -> int:
    """Returns the number of trials that the study at `path` has started."""
    with library_logs.hidden("optuna"), files.writing(path):
        storage = _open_storage(path)
        return sum(summary.n_trials for summary in optuna.get_all_study_summaries(storage, False))


def pruning_callback(
    study_path: str, number: int, metric: str, pruner: str, prune_after: int
) -> Callable[[Row], bool]:
    """Returns a function that reports a round's results to the study, and says whether to stop.

    This is called in the process that trains the trial, with the fields of a `TrialInfo`.
    """
    path = Path(study_path)
    with library_logs.hidden("optuna"), files.writing(path):
        storage = _open_storage(path)
        study = optuna.load_study(
            study_name=_STUDY_NAME, storage=storage, pruner=_make_pruner(pruner, prune_after)
        )
        trial = _live_trial(study, storage, number)
        last_reported_round = study.trials[number].last_step or 0

    def should_prune(row: Row) -> bool:
        if "eval/loss" in row and metric not in row:  # Only a built model shows its own metrics.
            raise columns.unknown_metric(metric, row)
        # A resumed run repeats some rounds.
        if metric not in row or row["round_num"] <= last_reported_round:
            return False
        trial.report(row[metric], row["round_num"])
        return trial.should_prune()

    return should_prune


def _file_lock(study_path: Path, purpose: str) -> filelock.BaseFileLock:
    """Returns a lock that, unlike Optuna's own, is freed when its holder is killed."""
    return filelock.FileLock(study_path.parent / ".locks" / f".{study_path.name}.{purpose}")


def _open_storage(path: Path) -> optuna.storages.BaseStorage:
    lock = _file_lock(path, "journal")
    # A full disk leaves part of a line, which the next line would be joined to.
    with lock, path.open("ab+") as file:
        file.seek(0)
        end_of_whole_lines = file.read().rfind(b"\n") + 1
        file.truncate(end_of_whole_lines)
    # Optuna needs only `acquire` and `release` of a lock.
    backend = journal.JournalFileBackend(str(path), lock)  # type: ignore[arg-type]
    try:
        return journal.JournalStorage(backend)
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"The study {path} is damaged. Restore it, or choose another --experiment_name."
        ) from error


def _live_trial(
    study: optuna.Study, storage: optuna.storages.BaseStorage, number: int
) -> optuna.Trial:
    """Returns a trial that can be written to, though another process may have started it."""
    study_id = storage.get_study_id_from_name(_STUDY_NAME)
    trial_id = storage.get_trial_id_from_study_id_trial_number(study_id, number)
    return optuna.Trial(study, trial_id)


def _make_sampler(name: str, seed: int) -> optuna.samplers.BaseSampler:
    if name == "random":
        return optuna.samplers.RandomSampler(seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
        # The constant liar keeps trials that run at once from trying the same place.
        return optuna.samplers.TPESampler(
            n_startup_trials=_RANDOM_TRIALS_BEFORE_TPE, constant_liar=True, seed=seed
        )


def _make_pruner(name: str, prune_after: int) -> optuna.pruners.BasePruner:
    if name == "halving":
        return optuna.pruners.SuccessiveHalvingPruner(prune_after, reduction_factor=_HALVING_FACTOR)
    if name == "median":
        return optuna.pruners.MedianPruner(
            n_startup_trials=_TRIALS_BEFORE_MEDIAN_PRUNING, n_warmup_steps=prune_after
        )
    return optuna.pruners.NopPruner()


def _suggest_value(trial: optuna.Trial, name: str, domain: Domain) -> object:
    if not isinstance(domain, Span):
        # The study stores a choice as the text of its flag, which any type of value has.
        by_text = {flag_text(value): value for value in domain}
        return by_text[trial.suggest_categorical(name, list(by_text))]
    if isinstance(domain.low, int) and isinstance(domain.high, int):
        return trial.suggest_int(name, domain.low, domain.high, log=domain.log)
    return trial.suggest_float(name, domain.low, domain.high, log=domain.log)
