"""Finds the axes of a folder of runs, and groups the runs into settings, with seeds as repeats."""

import collections
import dataclasses
import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from fedsim.algorithms.config import ALGORITHMS
from fedsim.base.options import options_of
from fedsim.reporting.defaults import option_of
from fedsim.reporting.run_files import HparamValue
from fedsim.reporting.runs import Run
from fedsim.runtime.config import MachineConfig
from fedsim.training.config import RunConfig

T = TypeVar("T")

RUN_NAME = "experiment_name"
# These are not axes as a rule. They can change results or columns, so they tell apart runs that
# share all else, their seed included.
_TIE_BREAKERS = (
    "total_rounds",
    "target_accuracy",
    "target_value",
    "window_mode",
    "memory_limit_mb",
    "min_window",
    "eval_metrics",
    "record_clients",
)
_NOT_AXES = {
    RUN_NAME,
    "exp_name",
    "results_file",
    "root_output_dir",
    "output_dir",
    "resume",
    "overwrite",
    "seed",
    "rounds_per_checkpoint",
    "rounds_per_model",
    "rounds_per_eval",
    "eval_batch_size",
    "inferred",
    "versions",
    *_TIE_BREAKERS,
    *(name for name, declared in options_of(MachineConfig).items() if not declared.defines_run),
}
_LEADING_AXES = ("data", "model", "partition", "algorithm")


class SortKey(NamedTuple):
    """Orders the values of an axis: none, then numbers, then the default text, then other text."""

    group: int
    value: float | str


Key = tuple[SortKey, ...]


@dataclasses.dataclass(frozen=True, eq=False)
class Setting:
    """The runs that agree on every axis, and so differ only in their seed."""

    values: dict[str, HparamValue]  # By axis. An axis that has no effect here is absent.
    runs: list[Run]

    def key(self, axes: Iterable[str]) -> Key:
        """Returns a key that sorts settings for display, and is equal if they agree on the axes."""
        return _key(self.values, axes)

    @property
    def averaged_runs(self) -> list[Run]:
        """The runs that finished or, if none did, those that got part of the way."""
        started = [run for run in self.runs if run.has_results and run.status != "diverged"]
        finished = [run for run in started if run.finished]
        return finished or started


def find_settings(runs: Sequence[Run]) -> tuple[list[str], list[Setting]]:
    """Returns the axes and the settings, both in the order in which to show them."""
    axes = [name for name in varying_hparams(runs) if not _follows_from_algorithm(name, runs)]
    settings = _split(Setting({}, list(runs)), axes)
    for candidates in (_TIE_BREAKERS, [RUN_NAME]):
        settings = [part for whole in settings for part in _split_same_seed(whole, candidates)]
        for name in candidates:
            if any(name in setting.values for setting in settings):
                axes.append(name)
    axes.sort(key=_axis_position)
    return axes, sorted(settings, key=lambda setting: setting.key(axes))


def hparams_of(run: Run) -> dict[str, HparamValue]:
    """Returns all that tells a run from others: its hyperparameters and its name."""
    return run.hparams | {RUN_NAME: run.name}


def varying_hparams(runs: Sequence[Run]) -> list[str]:
    """Returns the hyperparameters that take several values among the runs that have them."""
    names = dict.fromkeys(name for run in runs for name in run.hparams)
    return [name for name in names if can_be_axis(name) and _varies(name, runs)]


def can_be_axis(name: str) -> bool:
    """Says whether a hyperparameter is part of an experiment, and not of its bookkeeping."""
    return name not in _NOT_AXES and not name.endswith("_digest")


def group_linked_axes(axes: Sequence[str], settings: Sequence[Setting]) -> list[list[str]]:
    """Groups the axes that move together, which are those that divide the settings alike."""

    def division(axis: str) -> tuple[int, ...]:
        """Numbers each setting by which of the axis's values it has."""
        keys = [setting.key([axis]) for setting in settings]
        numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
        return tuple(numbers[key] for key in keys)

    return group_by(axes, division)


def count_distinct(settings: Iterable[Setting], axes: Sequence[str]) -> int:
    """Returns how many combinations of values the settings have on the axes."""
    return len({setting.key(axes) for setting in settings})


def group_by(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """Groups the items that have the same key, in the order in which they first appear."""
    groups = collections.defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def is_learning_rate(axis: str) -> bool:
    """Recognises a learning rate by its name, also one from a user's own loop."""
    return axis.endswith(("learning_rate", "_lr", "/lr")) or axis == "lr"


def is_argument(axis: str) -> bool:
    """Says whether an axis is one of the user's keyword arguments, such as model_arg.units."""
    declared = option_of(axis)
    return declared is not None and declared.is_keywords


def is_full_batch(axis: str, value: object) -> bool:
    """Says whether this is the batch size that stands for a client's whole data."""
    return axis == "client_batch_size" and value == -1


def magnitude(axis: str, number: float) -> float:
    """Returns a number's place on its axis, where a full batch is the largest batch."""
    return math.inf if is_full_batch(axis, number) else number


def number_on(axis: str, setting: Setting) -> float | None:
    """Returns the setting's place on the axis, or None if its value there is no number."""
    value = setting.values.get(axis)
    if value is None or isinstance(value, bool | str):
        return None
    return magnitude(axis, value)


def numbers_on(axis: str, settings: Iterable[Setting]) -> list[float]:
    """Returns the distinct places that the settings have on the axis, from the lowest up."""
    places = {number_on(axis, setting) for setting in settings}
    return sorted(place for place in places if place is not None)


def default_of(axis: str) -> Any:
    """Returns the default of the option of that name, or None if there is no such option."""
    declared = options_of(RunConfig).get(axis)
    return declared.default if declared else None


def chosen_by_algorithm(run: Run) -> dict[str, Any]:
    """Returns the options that the run's algorithm fixes, or gives defaults of its own."""
    algorithm = ALGORITHMS.get(run.algorithm)
    return {**algorithm.fixes, **algorithm.defaults} if algorithm else {}


def _key(values: Mapping[str, HparamValue], axes: Iterable[str]) -> Key:
    return tuple(sort_key(axis, values.get(axis)) for axis in axes)


def sort_key(axis: str, value: HparamValue) -> SortKey:
    """Returns the place of a value among those of its axis."""
    if value is None:
        return SortKey(group=0, value=0)
    if not isinstance(value, str):
        return SortKey(group=1, value=magnitude(axis, value))
    return SortKey(group=2, value="" if value == default_of(axis) else value)


def _axis_position(axis: str) -> int:
    """Puts the leading axes first, in their order, and the learning rates last."""
    if axis in _LEADING_AXES:
        return _LEADING_AXES.index(axis)
    if is_learning_rate(axis):
        return len(_LEADING_AXES) + 1
    return len(_LEADING_AXES)


def _varies(name: str, runs: Iterable[Run]) -> bool:
    # A value that the data decided was not chosen, so it makes no axis beside that of the data.
    return len({run.given(name) for run in runs if name in run.hparams}) > 1


def _follows_from_algorithm(name: str, runs: Sequence[Run]) -> bool:
    """Says whether a hyperparameter varies only because the algorithms set it differently."""
    if name == "client_profiles" and len({run.hparams.get(name) for run in runs} - {None}) > 1:
        return False  # Times on other devices cannot be compared, whoever chose the devices.
    chosen_freely = [
        run for run in runs if (name, run.hparams.get(name)) not in chosen_by_algorithm(run).items()
    ]
    if _varies(name, chosen_freely):
        return False
    by_algorithm = group_by(runs, lambda run: run.hparams.get("algorithm"))
    return not any(_varies(name, group) for group in by_algorithm)


def _split(setting: Setting, axes: Sequence[str]) -> list[Setting]:
    """Divides a setting into one for each combination of values on these further axes."""

    def values_of(run: Run) -> dict[str, HparamValue]:
        known = hparams_of(run)
        return setting.values | {axis: known[axis] for axis in axes if axis in known}

    groups = group_by(setting.runs, lambda run: _key(values_of(run), axes))
    return [Setting(values_of(group[0]), group) for group in groups]


def _split_same_seed(setting: Setting, candidates: Sequence[str]) -> list[Setting]:
    """Divides a setting by the candidates that tell its runs of one seed apart.

    Runs with the same seed are not repeats of each other, so they must not be averaged.
    """
    by_seed = group_by(setting.runs, lambda run: run.seed)
    clashes = [runs for runs in by_seed if len(runs) > 1]
    if not clashes:
        return [setting]
    axes = [
        name
        for name in candidates
        if name == RUN_NAME or any(_varies(name, runs) for runs in clashes)
    ]
    return _split(setting, axes)
