"""What a sweep searches, checked at the ends of every range before any trial starts."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from fedsim.base import user_code
from fedsim.base.errors import InputError, did_you_mean
from fedsim.base.options import options_of
from fedsim.data.corpus import Corpus
from fedsim.metrics.columns import Column
from fedsim.sweeps import cells, columns, objects
from fedsim.sweeps.cells import Cell
from fedsim.sweeps.config import VALIDATION_SPLITS, Options, SweepConfig, decides_scoring
from fedsim.sweeps.study import IMPORTS_KEY
from fedsim.sweeps.values import Domain, Span, flag_of, one_by_one
from fedsim.training import resuming
from fedsim.training.config import RunConfig, hyperparameters
from fedsim.training.outputs import hparams_file

_DEFAULT_VALIDATION_FRACTION = 0.1


class SearchSpace:
    """A sweep's ranges, and what follows from them and the data.

    Attributes:
      ranges: The span or the choices of each option that is searched.
      fixed: The options that all trials share.
      hparams: The hyperparameters at the ends of the ranges, for TensorBoard.
      metrics: The columns that TensorBoard shows, beginning with the one that ranks the trials.
      maximize: Whether a higher value of that metric is better.
      total_rounds: The length of a trial that is not pruned.
      seed: The seed of every trial, and of the search.
      objects: The flags that hold Python objects, which other processes cannot be sent.
      has_unwatched_code: Whether a change in one of those could go unnoticed.
      definition: All that must stay the same for a later command to continue the study.
    """

    def __init__(self, options: Options[SweepConfig], ranges: Mapping[str, Domain]):
        config, fixed, ray_address = options
        if not ranges:
            raise InputError(
                "A sweep needs a --range, such as --range=client_learning_rate=log:0.001:1."
            )
        self.ranges = ranges
        self._refuse_incomparable(fixed)
        self.fixed = {"experiment_name": config.experiment_name, **fixed}
        self.fixed.setdefault(VALIDATION_SPLITS[config.split], _DEFAULT_VALIDATION_FRACTION)

        probes = self._extreme_cells(fixed)
        if ray_address:
            objects.refuse(probes, "--runtime=ray")
        self._data_store = objects.DataStore()
        probes = [self._data_store.stored(cell) for cell in probes]
        objects.check_arguments(probes)
        self.objects = objects.held(probes)

        self.hparams: list[dict[str, Any]] = []
        input_digests: set[str] = set()
        import_digests: set[str] = set()
        for _, run_config, corpus in cells.resolve_all(probes):
            columns.refuse_impossible(config.metric, run_config, corpus)
            self.hparams.append(hparams_file.shown(hyperparameters(run_config, corpus)))
            for name, digest in resuming.digests(run_config, corpus).items():
                if user_code.is_of_imports(name):
                    import_digests.add(digest)
                elif name != "config_digest":
                    input_digests.add(digest)
        self.has_unwatched_code = any(user_code.NO_DIGEST in digest for digest in input_digests)

        # The cells agree on what follows, so the last one stands for all.
        self.metrics = list(dict.fromkeys([config.metric, *columns.expected(run_config, corpus)]))
        self._refuse_several_losses(config.metric, corpus)
        goal, usual_goal = _goals(config, run_config, corpus)
        self.maximize = goal == "max"
        self.total_rounds = run_config.total_rounds
        self.seed = run_config.seed
        if not 0 < self.total_rounds <= (config.round_budget or self.total_rounds):
            raise InputError("--total_rounds must be at least 1, and at most any --round_budget.")

        # The keys are stored in the study, and complete the sentence "It began with another ...".
        self.definition = {
            "--range": self._stored_ranges(),
            "--metric": config.metric,
            "--goal": goal if goal != usual_goal else None,
            "--total_rounds": self.total_rounds,
            "set of examples or code": sorted(input_digests),
            IMPORTS_KEY: sorted(import_digests),
            **self._defining_flags(),
        }

    def cell(self, varied: Mapping[str, Any]) -> Cell:
        """Returns the cell with these values in the ranges."""
        return self._data_store.stored(Cell.of(self.fixed, varied))

    @property
    def span_names(self) -> list[str]:
        """The options that are searched between two bounds, and not among choices."""
        return [name for name, domain in self.ranges.items() if isinstance(domain, Span)]

    def _refuse_incomparable(self, given: Mapping[str, Any]) -> None:
        for name, score in (("target_accuracy", "accuracy"), ("target_value", "score")):
            if given.get(name) is not None or name in self.ranges:
                raise InputError(
                    f"--{name} stops a run by its test {score}, which a sweep must not depend on. "
                    "Remove it, or use --early_stopping_rounds."
                )
        for name in self.ranges:
            if decides_scoring(name):
                raise InputError(
                    f"--range: trials are comparable only with one --{name}. Give it as a plain "
                    "flag, or vary it with fedsim grid."
                )

    def _refuse_several_losses(self, metric: str, corpus: Corpus) -> None:
        is_loss = (Column.of(metric).metric or corpus.task.score_name) == "loss"
        if is_loss and "loss" in self.ranges:
            raise InputError(
                f"--range: {metric} cannot rank trials that differ in --loss, since each measures "
                "it in its own way. Choose another --metric."
            )

    def _extreme_cells(self, given: Mapping[str, Any]) -> list[Cell]:
        """Returns cells that try each choice and each bound of every range.

        Each is tried once with all other ranges at their first value, and once at their last.
        """
        extremes = {
            name: [domain.low, domain.high] if isinstance(domain, Span) else domain
            for name, domain in self.ranges.items()
        }
        all_first = {name: tried[0] for name, tried in extremes.items()}
        all_last = {name: tried[-1] for name, tried in extremes.items()}
        probes = []
        for others in (all_first, all_last):
            for name, tried in extremes.items():
                probes += [Cell.of(self.fixed, others | {name: value}) for value in tried]
        cells.refuse_unused(probes, given, self.ranges)
        return cells.distinct(probes)

    def _stored_ranges(self) -> dict[str, Sequence[object]]:
        return {
            name: dataclasses.astuple(domain) if isinstance(domain, Span) else domain
            for name, domain in self.ranges.items()
        }

    def _defining_flags(self) -> dict[str, Any]:
        """Returns the shared flags that decide a trial's results and are not at their defaults."""
        options = options_of(RunConfig)
        return {
            f"--{name}": value
            for name, value in one_by_one(self.fixed).items()
            if options[flag_of(name)].defines_run
            and name not in self.ranges
            and value != options[flag_of(name)].default
        }


def _goals(config: SweepConfig, run_config: RunConfig, corpus: Corpus) -> tuple[str, str | None]:
    """Returns which end of the metric is good, and which it would be without --goal."""
    column = Column.of(config.metric)
    usual_goal: str | None = column.goal(corpus.task.score_name)
    if run_config.monitor_goal and run_config.monitor == column.monitor:
        usual_goal = run_config.monitor_goal
    goal = config.goal or usual_goal
    if goal is None:
        expected = columns.expected(run_config, corpus)
        hint = "" if config.metric in expected else did_you_mean(config.metric, expected)
        raise InputError(
            f"The name of --metric={config.metric} does not tell which end is good. Add "
            f"--goal=max or --goal=min.{hint}"
        )
    return goal, usual_goal
