"""The numbers of the main table: what is measured, and which settings do best in it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fedsim.reporting import statistics
from fedsim.reporting.analysis import Analysis
from fedsim.reporting.metrics import Metric
from fedsim.reporting.run_files import HparamValue
from fedsim.reporting.scoring import Scoring, Target, of_every_seed
from fedsim.reporting.settings import Setting
from fedsim.reporting.statistics import Estimate

SIGNIFICANCE = 0.05


class Result(NamedTuple):
    """What one setting's runs came to."""

    by_seed: dict[HparamValue, float]
    is_ranked: bool  # It is not if a run diverged, or if its values are of unfinished runs.

    @property
    def estimate(self) -> Estimate:
        return statistics.estimate(self.by_seed.values())

    @property
    def std(self) -> float:
        """The sample standard deviation over the seeds, or NaN with fewer than two."""
        values = list(self.by_seed.values())
        return float(np.std(values, ddof=1)) if len(values) > 1 else math.nan

    def with_spread(self, spread: str) -> Estimate:
        """Returns the mean, with the margin that --spread asks for."""
        return self.estimate._replace(margin=self.std) if spread == "std" else self.estimate


class Measure(NamedTuple):
    """A metric at the end of a run or, with a target, how long a run takes to reach that."""

    metric: Metric
    scoring: Scoring
    target: Target | None = None

    @property
    def label(self) -> str:
        """Its name with its unit, as in "Test accuracy (%)" or "Rounds to 97%"."""
        return self.target.label if self.target else self.metric.label

    def description(self, analysis: Analysis) -> str:
        """Returns the words with which a caption begins."""
        if self.target:
            return f"{self.label} {self.target.metric.in_sentence}"
        return f"{self.label} {analysis.rounds_counted}"

    def of(self, setting: Setting) -> Result:
        if self.target:
            durations = of_every_seed(setting, self.target.duration_of)
            return Result(durations, is_ranked=bool(durations))
        runs = setting.averaged_runs
        values = {run.seed: self.scoring.value(run, self.metric) for run in runs}
        values = {seed: value for seed, value in values.items() if not math.isnan(value)}
        has_diverged = any(run.status == "diverged" for run in setting.runs)
        return Result(values, bool(values) and runs[0].finished and not has_diverged)


class Standing(NamedTuple):
    """Where a result stands among those of its column."""

    is_best: bool = False
    is_tied: bool = False  # Whether it is not significantly worse than the best.
    is_untested: bool = False  # Whether it shares too few seeds with the best for a test.


def chosen(analysis: Analysis) -> list[Measure]:
    """Returns what ranks the settings, and then any other metrics that --metrics names."""
    named = analysis.metrics if analysis.config.metrics else []
    if target := analysis.ranking_target:
        first = Measure(target.duration, analysis.scoring, target)
    else:
        first = Measure(analysis.metric, analysis.scoring)
        named = named[1:]
    return [first, *(Measure(metric, analysis.scoring) for metric in named)]


def standings(results: Sequence[Result], maximize: bool) -> list[Standing]:
    """Finds the best mean, and tests each other result against it, seed by seed."""
    ranked = [result for result in results if result.is_ranked]
    if len(results) < 2 or not ranked:
        return [Standing()] * len(results)
    best = (max if maximize else min)(ranked, key=lambda result: result.estimate.mean)
    return [_standing(result, best) if result.is_ranked else Standing() for result in results]


def _standing(result: Result, best: Result) -> Standing:
    if math.isclose(result.estimate.mean, best.estimate.mean, rel_tol=1e-12):
        return Standing(is_best=True)
    shared = [seed for seed in result.by_seed if seed in best.by_seed]
    differences = [result.by_seed[seed] - best.by_seed[seed] for seed in shared]
    if len(differences) < 2:
        return Standing(is_untested=True)
    p = statistics.p_value(differences)
    if math.isnan(p):  # Every seed differs by the same amount.
        return Standing(is_tied=not any(differences))
    return Standing(is_tied=p >= SIGNIFICANCE)
