"""The options that grids and sweeps add to those of a run."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Generic, NamedTuple

from fedsim.base.errors import InputError
from fedsim.base.options import Condition, Config, ConfigT, option, options_of, when_given
from fedsim.jobs.config import LaunchConfig
from fedsim.runtime.config import MachineConfig
from fedsim.training.config import RunConfig

# The first part of a metric's name, and the option that holds out its examples.
VALIDATION_SPLITS = {
    "validation": "validation_fraction",
    "unseen_validation": "unseen_validation_fraction",
    "personalized_validation": "validation_fraction",
}
# Runs that differed in these would be scored on other examples, or at other rounds.
_SCORING_OPTIONS = (
    "seed",
    "rounds_per_eval",
    "positive_class",
    "test_fraction",
    "unseen_test_fraction",
    "pool_splits",
    "shift_rotation",
    "shift_noise",
    "shift_levels",
    *VALIDATION_SPLITS.values(),
)
_PRUNING = Condition("a --pruner other than none", lambda config: config.pruner != "none")


@dataclasses.dataclass(frozen=True, kw_only=True)
class PoolConfig(Config):
    """The options that grids and sweeps share."""

    jobs: int | None = option(
        None,
        "Runs at once. By default the cores over --workers, which here is 1 unless there are "
        "cores to spare; on Kubernetes, 16.",
        at_least=1,
        at_most=4096,
    )
    overwrite: bool = option(
        False, "Remove the output of the grid's cells, or the sweep's study, and start again."
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class GridConfig(LaunchConfig, PoolConfig):
    """The options of `fedsim grid`, besides those of its runs."""

    experiment_name: str = option("grid", "Begins the name of each cell.", alias="exp_name")
    axis: tuple[str, ...] = option(
        (),
        "A flag and its values, as in seed=0,1,2 or client_learning_rate=log:0.001:1:4 "
        "(or linear:LOW:HIGH:COUNT). The value default leaves the flag out. model_arg.NAME and "
        "algorithm_arg.NAME vary one argument. Repeat for each axis.",
    )
    together: tuple[str, ...] = option(
        (), "Axes of one length that move together, with commas between. It may be repeated."
    )
    tune: tuple[str, ...] = option(
        (),
        "Axes to tune, such as client_learning_rate. Each setting of the other axes tries all "
        "their values with the first seed, and only its best with the other seeds.",
    )
    tune_budget: int | None = option(
        None,
        "The most runs that a setting may add, where its best value is on the grid's edge. By "
        "default as many as it begins with.",
        at_least=0,
        at_most=1000,
        only=when_given("tune"),
    )
    metric: str | None = option(
        None,
        "The column that --tune chooses by: one of validation/*, unseen_validation/* or "
        "personalized_validation/*. By default the report's first metric on validation data, or "
        "the rounds to the runs' target.",
        only=when_given("tune"),
    )
    goal: str | None = option(
        None,
        "Which end of that metric is good. By default its name tells.",
        choices=("max", "min"),
        only=when_given("tune"),
    )
    dry_run: bool = option(
        False, "Check the cells and print their commands or Jobs' manifests, but run none."
    )

    def check(self) -> None:
        super().check()
        if self.metric is not None:
            _refuse_other_data(self.metric, "--tune")
        if self.overwrite and (self.dry_run or self.launcher == "kubernetes"):
            other = "--dry_run" if self.dry_run else "--launcher=kubernetes"
            raise InputError(
                f"--overwrite does not go with {other}. Choose another --experiment_name instead."
            )


@dataclasses.dataclass(frozen=True, kw_only=True)
class SweepConfig(PoolConfig):
    """The options of `fedsim sweep`, besides those of its runs."""

    experiment_name: str = option("sweep", "Begins the name of each trial.", alias="exp_name")
    range: tuple[str, ...] = option(
        (),
        "A flag and where to search it, as in client_learning_rate=log:0.001:1 (or "
        "linear:LOW:HIGH) or client_batch_size=10,20,50. model_arg.NAME and algorithm_arg.NAME "
        "search one argument. Repeat it for each flag.",
    )
    trials: int = option(20, "Trials in the whole study.", at_least=1, at_most=10_000)
    round_budget: int | None = option(
        None, "Start no trial that could take the study's rounds past this many.", at_least=1
    )
    metric: str = option(
        "validation/loss",
        "The column that ranks the trials: one of validation/*, unseen_validation/* or "
        "personalized_validation/*. Its last value counts, or with --early_stopping_rounds that "
        "of the trial's best round.",
    )
    goal: str | None = option(
        None, "Which end of --metric is good. By default its name tells.", choices=("max", "min")
    )
    sampler: str = option("tpe", "How trials are proposed.", choices=("tpe", "random"))
    pruner: str = option(
        "halving",
        "What stops poor trials. halving lets the best third go on at --prune_after rounds, at "
        "three times that, and so on; median stops those behind the finished trials' median.",
        choices=("halving", "median", "none"),
    )
    prune_after: int | None = option(
        None,
        "Rounds before a trial may be stopped; by default a ninth of --total_rounds.",
        at_least=1,
        only=_PRUNING,
    )

    @property
    def split(self) -> str:
        """The held-out split that the metric is measured on, such as "validation"."""
        split, _, _ = self.metric.partition("/")
        return split

    def check(self) -> None:
        super().check()
        _refuse_other_data(self.metric, "a sweep")


def _refuse_other_data(metric: str, chooser: str) -> None:
    if metric.partition("/")[0] not in VALIDATION_SPLITS:
        raise InputError(
            f'--metric cannot be "{metric}": {chooser} chooses on validation data, never on '
            "test (eval/*) or training data. Use one of validation/*, unseen_validation/* or "
            "personalized_validation/*."
        )


def decides_scoring(name: str) -> bool:
    """Says whether runs that differ on this axis cannot be ranked by their validation scores."""
    flag, _, _ = name.partition(".")
    return name in _SCORING_OPTIONS or not options_of(RunConfig)[flag].defines_run


class Options(NamedTuple, Generic[ConfigT]):
    """The options of a grid or a sweep, divided by what each is for."""

    config: ConfigT  # The command's own options.
    fixed: dict[str, Any]  # The options of `fedsim train` that were given, for every run.
    ray_address: str | None  # The cluster that is given the runs, if any.


def divide(config_class: type[ConfigT], given: Mapping[str, Any]) -> Options[ConfigT]:
    """Tells the options of `config_class` from those of a run."""
    fixed = dict(given)
    own = {name: fixed.pop(name) for name in options_of(config_class) if name in fixed}
    config = config_class(**own)
    resume = fixed.pop("resume", None)
    if resume and own.get("overwrite"):
        raise InputError("Give --resume or --overwrite, not both.")
    if resume is False and not own.get("overwrite"):
        raise InputError(
            "Grids and sweeps always resume. To start anew, change --experiment_name, or pass "
            "--overwrite."
        )
    machine = {name: fixed[name] for name in ("runtime", "ray_address") if name in fixed}
    ray_address = MachineConfig(**machine).ray_address
    if ray_address:  # Ray is given whole runs, and each is local to its node.
        fixed = {name: value for name, value in fixed.items() if name not in machine}
    return Options(config, fixed, ray_address)
