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

from fedsim.base import files, seeds
from fedsim.base.errors import InputError, later_format
from fedsim.sweeps.values import Span, spell
from fedsim.training.outputs.results import Row

FORMAT_VERSION = 1
IMPORTS = "version of the modules that your code imports"  # A part of a study's definition.
_NAME = "fedsim"
_RANDOM_TRIALS = 5


def _lock(path: Path, purpose: str) -> Any:
    """Unlike Optuna's own, such a lock is freed when its holder is killed."""
    return filelock.FileLock(path.parent / ".locks" / f".{path.name}.{purpose}")


@contextlib.contextmanager
def _storage(path: Path) -> Iterator[optuna.storages.BaseStorage]:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with files.writing(path):
        with (lock := _lock(path, "journal")), path.open("ab+") as file:
            file.seek(0)  # A full disk leaves part of a line, which the next would be joined to.
            file.truncate(file.read().rfind(b"\n") + 1)
        backend = journal.JournalFileBackend(str(path), lock)
        try:
            storage = journal.JournalStorage(backend)
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(
                f"The study {path} is damaged. Restore it, or choose another --experiment_name."
            ) from error
        yield storage


def _trial(study: optuna.Study, storage: optuna.storages.BaseStorage, number: int) -> optuna.Trial:
    study_id = storage.get_study_id_from_name(_NAME)
    return optuna.Trial(study, storage.get_trial_id_from_study_id_trial_number(study_id, number))


def judge(path: str, number: int, metric: str, pruner: str, after: int) -> Callable[[Row], bool]:
    """Returns a function that tells the study of a trial's round, and says whether to stop."""
    rule = {
        "halving": optuna.pruners.SuccessiveHalvingPruner(after, reduction_factor=3),
        "median": optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=after),
        "none": optuna.pruners.NopPruner(),
    }[pruner]
    with _storage(Path(path)) as storage:
        study = optuna.load_study(study_name=_NAME, storage=storage, pruner=rule)
        trial, told = _trial(study, storage, number), study.trials[number].last_step or 0

    def is_poor(row: Row) -> bool:
        if metric not in row or row["round_num"] <= told:  # A resumed run repeats some rounds.
            return False
        trial.report(row[metric], row["round_num"])
        return trial.should_prune()

    return is_poor


class Study:
    """A trial belongs to the process that holds its lock. One that nobody holds is taken over."""

    def __init__(self, path: Path, definition: dict[str, Any], maximize: bool):
        self.path, self._held = path, dict[int, Any]()
        definition = json.loads(json.dumps({"format_version": FORMAT_VERSION} | definition))
        with self.alone(), _storage(path) as self._storage:
            self._study = optuna.create_study(
                storage=self._storage,
                study_name=_NAME,
                direction="maximize" if maximize else "minimize",
                load_if_exists=True,
            )
            if "definition" not in self._study.user_attrs:
                self._study.set_user_attr("definition", definition)
        saved = self._study.user_attrs["definition"]
        if saved["format_version"] > FORMAT_VERSION:
            raise later_format(path)
        saved = {IMPORTS: definition.get(IMPORTS)} | saved  # Early releases did not record them.
        if changed := sorted(n for n in saved | definition if saved.get(n) != definition.get(n)):
            raise InputError(
                f"The study {path} began with another {' and '.join(changed)}. Give the original "
                "flags and data, or choose another --experiment_name."
            )

    @contextlib.contextmanager
    def alone(self) -> Iterator[None]:
        """Keeps other processes from starting or ending a trial."""
        with files.writing(self.path), _lock(self.path, "turn"):
            yield

    @property
    def trials(self) -> list[FrozenTrial]:
        return self._study.get_trials(deepcopy=False)

    @property
    def best(self) -> FrozenTrial | None:
        return (
            self._study.best_trial
            if any(t.state == TrialState.COMPLETE for t in self.trials)
            else None
        )

    def abandoned(self) -> int | None:
        """Takes over a trial that a killed or interrupted process left."""
        running = (t.number for t in self.trials if t.state == TrialState.RUNNING)
        return next((n for n in running if n not in self._held and self._hold(n)), None)

    def add(self) -> int:
        number = self._study.ask().number
        self._hold(number)
        return number

    def _hold(self, number: int) -> bool:
        lock = _lock(self.path, str(number))
        with contextlib.suppress(filelock.Timeout):
            lock.acquire(timeout=0)
            self._held[number] = lock
        return number in self._held

    def close(self) -> None:
        """Leaves the unfinished trials to other processes."""
        while self._held:
            self._held.popitem()[1].release()

    def point(
        self, number: int, ranges: Mapping[str, Span | list[Any]], sampler: str, seed: int
    ) -> dict[str, Any]:
        """Draws a trial's values, or recalls them. Each has its own seed, whoever draws it."""
        seed = seeds.derive(seed, "trial", number) % 2**32
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            self._study.sampler = (
                optuna.samplers.TPESampler(
                    n_startup_trials=_RANDOM_TRIALS, constant_liar=True, seed=seed
                )
                if sampler == "tpe"
                else optuna.samplers.RandomSampler(seed)
            )
        trial, point = _trial(self._study, self._storage, number), {}
        for name, where in sorted(ranges.items()):
            if isinstance(where, Span):
                suggest = trial.suggest_int if isinstance(where.low, int) else trial.suggest_float
                point[name] = suggest(name, where.low, where.high, log=where.log)
            else:
                by_text = {spell(value): value for value in where}
                point[name] = by_text[trial.suggest_categorical(name, list(by_text))]
        return point

    def end(self, number: int, status: str, rounds: int, value: float | None) -> None:
        # The sampler learns from a pruned trial, and not from a failed one.
        state = TrialState.FAIL if status == "crashed" else TrialState.PRUNED
        trial = _trial(self._study, self._storage, number)
        trial.set_user_attr("ending", {"status": status, "rounds": rounds})
        self._study.tell(trial, value, state if value is None else TrialState.COMPLETE)
        self._held.pop(number).release()
