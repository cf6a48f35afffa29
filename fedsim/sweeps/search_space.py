"""What a sweep searches, checked at the ends of every range before any trial starts."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from fedsim.base import user_code
from fedsim.base.errors import InputError, did_you_mean
from fedsim.base.options import options_of
from fedsim.sweeps import cells, values
from fedsim.sweeps.cells import Cell
from fedsim.sweeps.config import VALIDATION_SPLITS, SweepConfig
from fedsim.sweeps.study import IMPORTS
from fedsim.sweeps.values import Span
from fedsim.training import resuming
from fedsim.training.config import RunConfig, hyperparameters
from fedsim.training.outputs import recorder

_HELD_OUT = 0.1
_COSTS = ("/loss", "/bits_per_character")
# Trials that differed in these would be scored on other examples, or at other rounds.
_SCORING = ("seed", "rounds_per_eval", "test_fraction", "unseen_test_fraction")


class Space:
    def __init__(self, config: SweepConfig, fixed: Mapping[str, Any]):
        self.ranges, options = values.ranges(config.range), options_of(RunConfig)
        self.spans = [name for name, where in self.ranges.items() if isinstance(where, Span)]
        self._refuse_unfair(fixed)
        split = config.metric.partition("/")[0]
        self.fixed = {"experiment_name": config.experiment_name, **fixed}
        self.fixed.setdefault(VALIDATION_SPLITS[split], _HELD_OUT)
        self.hparams: list[dict[str, Any]] = []
        digests: set[str] = set()
        imports: set[str] = set()
        for _, run, corpus in cells.resolved(self._probes(fixed)):
            self.hparams.append(recorder.shown(hyperparameters(run, corpus)))
            for name, digest in resuming.digests(run, corpus).items():
                if name != "config_digest":
                    (imports if user_code.is_of_imports(name) else digests).add(digest)
        metrics = cells.metrics_of(run, corpus)
        if config.metric not in metrics:
            known = [name for name in metrics if name.startswith(f"{split}/")]
            raise InputError(
                f'--metric: there is no column "{config.metric}". '
                + (f"Choose from: {', '.join(known)}." if known else f"Raise --{split}_fraction.")
                + did_you_mean(config.metric, known)
            )
        self.metrics = list(dict.fromkeys([config.metric, *metrics]))
        self.maximize = corpus.task.kind != "regression" and not config.metric.endswith(_COSTS)
        self.total_rounds, self.seed = run.total_rounds, run.seed
        if not 0 < run.total_rounds <= (config.round_budget or run.total_rounds):
            raise InputError("--total_rounds must be at least 1, and at most any --round_budget.")
        ranges = {
            name: dataclasses.astuple(where) if isinstance(where, Span) else where
            for name, where in self.ranges.items()
        }
        self.definition = {
            "--range": ranges,
            "--metric": config.metric,
            "--total_rounds": run.total_rounds,
            "set of examples or code": sorted(digests),
            IMPORTS: sorted(imports),
            **{
                f"--{name}": value
                for name, value in self.fixed.items()
                if options[name].defines_run
                and name not in ranges
                and value != options[name].default
            },
        }

    def _refuse_unfair(self, fixed: Mapping[str, Any]) -> None:
        if "target_accuracy" in {*fixed, *self.ranges}:
            raise InputError(
                "--target_accuracy stops a run by its test accuracy, which a sweep must not "
                "depend on. Remove it."
            )
        for name in self.ranges:
            scoring = name in (*_SCORING, *VALIDATION_SPLITS.values())
            if scoring or not options_of(RunConfig)[name].defines_run:
                raise InputError(
                    f"--range: trials are comparable only with one --{name}. Give it as a plain "
                    "flag, or vary it with fedsim grid."
                )

    def _probes(self, given: Mapping[str, Any]) -> list[Cell]:
        """Each choice and end of each range, with the others all first and then all last."""
        ends = {
            name: [where.low, where.high] if isinstance(where, Span) else where
            for name, where in self.ranges.items()
        }
        probes = [
            Cell.of(self.fixed, {other: ends[other][end] for other in ends} | {name: value})
            for end in (0, -1)
            for name in ends
            for value in ends[name]
        ]
        cells.refuse_unused(probes, given, self.ranges)
        return list({probe.label: probe for probe in probes}.values())
