"""What a sweep searches, checked at the ends of every range before any trial starts."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from fedsim.base import user_code
from fedsim.base.errors import InputError, did_you_mean
from fedsim.base.options import options_of
from fedsim.metrics.config import column_names
from fedsim.sweeps import cells, values
from fedsim.sweeps.cells import Cell
from fedsim.sweeps.config import VALIDATION_SPLITS, SweepConfig
from fedsim.sweeps.study import IMPORTS_KEY
from fedsim.sweeps.values import Span
from fedsim.training import resuming
from fedsim.training.config import RunConfig, hyperparameters
from fedsim.training.outputs import hparams_file

_DEFAULT_VALIDATION_FRACTION = 0.1
_MINIMISED_METRICS = ("/loss", "/bits_per_character")
# Trials that differed in these would be scored on other examples, or at other rounds.
_SCORING_OPTIONS = (
    "seed",
    "rounds_per_eval",
    "test_fraction",
    "unseen_test_fraction",
    *VALIDATION_SPLITS.values(),
)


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
      definition: All that must stay the same for a later command to continue the study.
    """

    def __init__(self, config: SweepConfig, fixed: Mapping[str, Any]):
        self.ranges = values.parse_ranges(config.range)
        self._refuse_incomparable(fixed)
        self.fixed = {"experiment_name": config.experiment_name, **fixed}
        self.fixed.setdefault(VALIDATION_SPLITS[config.split], _DEFAULT_VALIDATION_FRACTION)

        self.hparams: list[dict[str, Any]] = []
        input_digests: set[str] = set()
        import_digests: set[str] = set()
        for _, run_config, corpus in cells.resolve_all(self._extreme_cells(fixed)):
            self.hparams.append(hparams_file.shown(hyperparameters(run_config, corpus)))
            for name, digest in resuming.digests(run_config, corpus).items():
                if user_code.is_of_imports(name):
                    import_digests.add(digest)
                elif name != "config_digest":
                    input_digests.add(digest)

        # The cells agree on what follows, so the last one stands for all.
        metrics = cells.metrics_of(run_config, corpus)
        _refuse_unknown_metric(config, metrics)
        if config.metric.partition("/")[2] in column_names(run_config.eval_metrics):
            raise InputError(
                f'--metric cannot be "{config.metric}": a sweep does not know which end of one of '
                f"--eval_metrics is good. Use another column, such as {config.split}/loss."
            )
        self.metrics = list(dict.fromkeys([config.metric, *metrics]))
        is_error = corpus.task.kind == "regression" or config.metric.endswith(_MINIMISED_METRICS)
        self.maximize = not is_error
        self.total_rounds = run_config.total_rounds
        self.seed = run_config.seed
        if not 0 < self.total_rounds <= (config.round_budget or self.total_rounds):
            raise InputError("--total_rounds must be at least 1, and at most any --round_budget.")

        # The keys are stored in the study, and complete the sentence "It began with another ...".
        self.definition = {
            "--range": self._stored_ranges(),
            "--metric": config.metric,
            "--total_rounds": self.total_rounds,
            "set of examples or code": sorted(input_digests),
            IMPORTS_KEY: sorted(import_digests),
            **self._defining_flags(),
        }

    @property
    def span_names(self) -> list[str]:
        """The options that are searched between two bounds, and not among choices."""
        return [name for name, domain in self.ranges.items() if isinstance(domain, Span)]

    def _refuse_incomparable(self, given: Mapping[str, Any]) -> None:
        if "target_accuracy" in given or "target_accuracy" in self.ranges:
            raise InputError(
                "--target_accuracy stops a run by its test accuracy, which a sweep must not "
                "depend on. Remove it."
            )
        for name in self.ranges:
            if name in _SCORING_OPTIONS or not options_of(RunConfig)[name].defines_run:
                raise InputError(
                    f"--range: trials are comparable only with one --{name}. Give it as a plain "
                    "flag, or vary it with fedsim grid."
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
        distinct = {cell.label: cell for cell in probes}
        return list(distinct.values())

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
            for name, value in self.fixed.items()
            if options[name].defines_run
            and name not in self.ranges
            and value != options[name].default
        }


def _refuse_unknown_metric(config: SweepConfig, metrics: Sequence[str]) -> None:
    if config.metric in metrics:
        return
    known = [name for name in metrics if name.startswith(f"{config.split}/")]
    remedy = f"Choose from: {', '.join(known)}." if known else f"Raise --{config.split}_fraction."
    raise InputError(
        f'--metric: there is no column "{config.metric}". {remedy}'
        + did_you_mean(config.metric, known)
    )
