"""What a run comes to: the value of a metric at its end, or how long it takes to reach a target."""

import collections
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from fedsim.metrics.columns import monitored
from fedsim.reporting import metrics, statistics
from fedsim.reporting.metrics import Metric
from fedsim.reporting.run_files import HparamValue
from fedsim.reporting.runs import Run
from fedsim.reporting.settings import Setting
from fedsim.reporting.statistics import Estimate, estimate


class Scoring(NamedTuple):
    """Which rounds give a run its value."""

    last_rounds: int
    best_by: Metric | None = None  # If given, the best round by this counts instead.

    def best_round(self, run: Run) -> int | None:
        """Returns the one round that counts, or None if the last rounds do.

        A run with early stopping always counts with its own best round, since it keeps that model.
        """
        if run.best_round is not None or self.best_by is None:
            return run.best_round
        curve = run.series(self.best_by.column)
        if curve.empty:
            return None
        return int(curve.idxmax() if self.best_by.maximize else curve.idxmin())

    def rounds(self, run: Run, metric: Metric) -> list[int]:
        """Returns the rounds that give the run its value of the metric."""
        best_round = self.best_round(run)
        if best_round is not None:
            return [best_round]
        return statistics.last_of(run.series(metric.column), self.last_rounds).index.tolist()

    def value(self, run: Run, metric: Metric) -> float:
        """Returns the run's value of the metric, or NaN if it has none."""
        curve = run.series(metric.column)
        best_round = self.best_round(run)
        if best_round is not None:
            return float(curve.get(best_round, math.nan))
        return statistics.mean_of_last(curve, self.last_rounds)

    def mean(self, setting: Setting, metric: Metric) -> Estimate:
        """Returns the mean of `value` over the setting's seeds."""
        return estimate(self.value(run, metric) for run in setting.averaged_runs)

    def text(self, runs: Sequence[Run]) -> str:
        """Says which rounds count for these runs, in words that follow the name of a metric."""
        stops_early = [run.best_round is not None for run in runs if run.has_results]
        if all(stops_early):
            return "in the best round on validation data, which early stopping keeps"
        if self.best_by:
            text = f"in the best round by {self.best_by.in_sentence}"
        elif self.last_rounds == 1:
            text = "in the last round"
        else:
            text = f"over the last {self.last_rounds} rounds"
        if any(stops_early):
            text += " (or in the best round that early stopping keeps)"
        return text


class Target(NamedTuple):
    """A value of a metric, and how long runs take to reach it."""

    metric: Metric
    value: float
    is_timed: bool  # Whether the way there is measured in simulated seconds, and not in rounds.

    @property
    def text(self) -> str:
        """The value as it is shown, such as "97%"."""
        unit = "%" if self.metric.percent else ""
        return f"{self.value * self.metric.scale:g}{unit}"

    @property
    def duration(self) -> Metric:
        """What the way to the target is measured in."""
        return metrics.SECONDS if self.is_timed else metrics.ROUNDS

    @property
    def label(self) -> str:
        """That duration's name with the target, as in "Rounds to 97%"."""
        return f"{self.duration.name} to {self.text}"

    def duration_of(self, run: Run) -> float:
        """Returns how long the run took to get there, in the unit of `duration`."""
        return self.seconds_of(run) if self.is_timed else self.round_of(run)

    def round_of(self, run: Run) -> float:
        """Returns the round in which the run first reached the target, or NaN if it has not."""
        curve = run.series(self.metric.column)
        return statistics.first_reaching(curve, self.value, self.metric.maximize)

    def rounds(self, setting: Setting) -> Estimate:
        """Returns the mean of `round_of`, which is empty unless every run got there."""
        return estimate(of_every_seed(setting, self.round_of).values())

    def seconds_of(self, run: Run) -> float:
        """Returns the simulated time of that round, or NaN if the run has no such time."""
        return float(run.clock.get(self.round_of(run), math.nan))

    def seconds(self, setting: Setting) -> Estimate:
        """Returns the mean of `seconds_of`, which like `rounds` needs every run."""
        return estimate(of_every_seed(setting, self.seconds_of).values())


def of_every_seed(setting: Setting, value_of: Callable[[Run], float]) -> dict[HparamValue, float]:
    """Returns what reaching a target cost with each seed, or nothing if that is NaN for any.

    The mean of only those runs that got there would flatter.
    """
    by_seed = {run.seed: value_of(run) for run in setting.runs}
    return {} if any(map(math.isnan, by_seed.values())) else by_seed


def are_timed(runs: Sequence[Run]) -> bool:
    """Says whether every run that has begun has a simulated clock."""
    return all(len(run.clock) for run in runs if run.has_results)


def target_of(runs: Sequence[Run], metric: Metric, columns: Sequence[str]) -> Target | None:
    """Returns the target at which the runs stop, if any. One in `metric` is preferred."""
    by_column = collections.defaultdict(list)
    for run in runs:
        for name, monitor in (("target_accuracy", "accuracy"), ("target_value", run.monitor)):
            if isinstance(value := run.hparams.get(name), float):
                by_column[monitored("eval", monitor, columns)].append(value)
    for column in (metric.column, *by_column):
        if column in by_column and column in columns:
            aimed_at = metric if column == metric.column else metrics.describe(column, runs)
            # No run stopped short of the easiest target.
            easiest = min if aimed_at.maximize else max
            return Target(aimed_at, easiest(by_column[column]), are_timed(runs))
    return None
