"""The runs of a folder taken together: their settings, how these score, and which are best."""

import collections
import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from fedsim.base.errors import InputError
from fedsim.metrics.columns import monitored
from fedsim.reporting import metrics, selection, statistics
from fedsim.reporting.config import ReportConfig
from fedsim.reporting.labels import Labels
from fedsim.reporting.metrics import Metric
from fedsim.reporting.runs import Run, read_runs
from fedsim.reporting.settings import (
    Setting,
    count_distinct,
    find_settings,
    group_by,
    group_linked_axes,
    is_learning_rate,
)
from fedsim.reporting.statistics import Estimate, estimate

_MAX_UNRANKED = 40  # More settings than this, as of a sweep, are listed best first.


class Target(NamedTuple):
    """A value of a metric, and how long runs take to reach it."""

    metric: Metric
    value: float

    @property
    def text(self) -> str:
        """The value as it is shown, such as "97%"."""
        unit = "%" if self.metric.percent else ""
        return f"{self.value * self.metric.scale:g}{unit}"

    def round_of(self, run: Run) -> float:
        """Returns the round in which the run first reached the target, or NaN if it has not."""
        curve = run.series(self.metric.column)
        return statistics.first_reaching(curve, self.value, self.metric.maximize)

    def rounds(self, setting: Setting) -> Estimate:
        """Returns the mean of `round_of` over the setting's runs.

        It is empty unless every run got there, since the mean of those that did would flatter.
        """
        rounds = [self.round_of(run) for run in setting.runs]
        if any(math.isnan(round_num) for round_num in rounds):
            return estimate([])
        return estimate(rounds)

    def seconds_of(self, run: Run) -> float:
        """Returns the simulated time of that round, or NaN if the run has no such time."""
        return float(run.clock.get(self.round_of(run), math.nan))

    def seconds(self, setting: Setting) -> Estimate:
        """Returns the mean of `seconds_of`, which like `rounds` needs every run."""
        seconds = estimate(self.seconds_of(run) for run in setting.runs)
        return seconds if seconds.n == len(setting.runs) else estimate([])


class _Rank(NamedTuple):
    """Sorts settings with the best first. Each field decides where those before it are equal."""

    share_missing_target: float
    time_to_target: float
    has_no_value: bool
    share_diverged: float
    has_no_finished_run: bool
    cost: float  # The metric, negated if higher is better.


class Analysis:
    """What every section of a report needs to know about the runs.

    Attributes:
      runs: The runs that --only keeps.
      columns: The columns of the results that hold numbers.
      metric: The first of the metrics, which ranks the settings.
      metrics: The metrics to report.
      is_timed: Whether every run has a simulated clock.
      duration: What the way to a target is measured in: simulated seconds if so, else rounds.
      axes: The hyperparameters that vary.
      settings: The runs, grouped by their values on the axes.
      labels: Names for those settings.
      target: The value to count the rounds up to, if there is one.
      ranking_target: The target if it is a value of `metric`, and otherwise None. With one, the
        settings are ranked by how soon they reach it.
      tuned_axes: The axes of which only the best value is shown, such as a learning rate.
      compared_axes: The other axes.
      tuning_groups: The settings, grouped so that those of a group differ only on tuned axes.
      shown: The best setting of each tuning group. Most tables and figures show only these.
    """

    def __init__(self, config: ReportConfig):
        self.config = config
        self.runs = selection.select("only", config.only, read_runs(config.root_output_dir))
        # A run that failed before it wrote anything belongs to no known setting.
        known_runs = [run for run in self.runs if run.hparams or run.has_results]

        self.columns = metrics.numeric_columns(known_runs)
        named = [metrics.column_named(name, self.columns) for name in config.metrics]
        first, *others = dict.fromkeys(named or metrics.default_columns(known_runs, self.columns))
        self.metric = metrics.describe(first, known_runs, config.goal)
        self.metrics = [self.metric, *(metrics.describe(column, known_runs) for column in others)]

        self.is_timed = all(len(run.clock) for run in known_runs if run.has_results)
        self.duration = metrics.SECONDS if self.is_timed else metrics.ROUNDS
        self.axes, self.settings = find_settings(known_runs)
        self.labels = Labels(self.axes, self.settings)

        self.target = self._find_target()
        self.ranking_target: Target | None = None
        if self.target and self.target.metric == self.metric:
            self.ranking_target = self.target

        self.tuned_axes = self._find_tuned_axes()
        self.compared_axes = [axis for axis in self.axes if axis not in self.tuned_axes]
        self.tuning_groups = group_by(self.settings, lambda each: each.key(self.compared_axes))
        self._ranks = {setting: self._rank(setting) for setting in self.settings}
        self.shown = [self.best(group) for group in self.tuning_groups]
        if len(self.shown) > _MAX_UNRANKED:
            self.shown = self._best_first(self.shown)

    def run_value(self, run: Run, metric: Metric) -> float:
        """Returns the mean of the metric over the run's last rounds, or NaN if it has none.

        With early stopping it is the value in the best round, since the run keeps that model.
        """
        curve = run.series(metric.column)
        if run.best_round is not None:
            return float(curve.get(run.best_round, math.nan))
        return statistics.mean_of_last(curve, self.config.last_rounds)

    def setting_value(self, setting: Setting, metric: Metric) -> Estimate:
        """Returns the mean of `run_value` over the setting's seeds."""
        return estimate(self.run_value(run, metric) for run in setting.averaged_runs)

    def duration_of(self, run: Run) -> float:
        """Returns how long the run took to reach `ranking_target`, in the unit of `duration`."""
        target = self.ranking_target
        assert target
        return target.seconds_of(run) if self.is_timed else target.round_of(run)

    def best(self, settings: Sequence[Setting]) -> Setting:
        """Returns the best of the settings, or the first of several that are equally good."""
        return min(settings, key=lambda setting: self._ranks[setting])

    def top(self, settings: Sequence[Setting], count: int) -> list[Setting]:
        """Returns the best `count` of the settings, in the order in which they were given."""
        kept = set(self._best_first(settings)[:count])
        return [setting for setting in settings if setting in kept]

    @functools.cached_property
    def selection_metric(self) -> Metric:
        """The metric that chooses among settings: on validation data, if every run has some."""
        validation_column = "validation/" + self.metric.column.removeprefix("eval/")
        started = [run for run in self.runs if run.has_results]
        if not self.ranking_target and all(len(run.series(validation_column)) for run in started):
            return metrics.describe(validation_column, started, self.config.goal)
        return self.metric

    def _best_first(self, settings: Sequence[Setting]) -> list[Setting]:
        return sorted(settings, key=lambda setting: self._ranks[setting])

    def _rank(self, setting: Setting) -> _Rank:
        runs = setting.runs
        reached = estimate([])
        if self.ranking_target:
            reached = estimate(map(self.duration_of, runs))
        value = self.setting_value(setting, self.selection_metric)
        cost = -value.mean if self.selection_metric.maximize else value.mean
        return _Rank(
            share_missing_target=(len(runs) - reached.n) / len(runs),
            time_to_target=reached.mean if reached.n else 0,
            has_no_value=not value.n,
            share_diverged=sum(run.status == "diverged" for run in runs) / len(runs),
            has_no_finished_run=not any(run.finished for run in runs),
            cost=cost if value.n else 0,
        )

    def _find_target(self) -> Target | None:
        """Returns --target if it was given, and otherwise the target at which the runs stop."""
        given = self.config.target
        if given is not None:
            if self.metric.percent and given > 1:
                raise InputError(
                    f"--target is a fraction here: write {given / 100:g} for {given:g}%."
                )
            return Target(self.metric, given)
        by_column = collections.defaultdict(list)
        for run in self.runs:
            for name, monitor in (("target_accuracy", "accuracy"), ("target_value", run.monitor)):
                if isinstance(value := run.hparams.get(name), float):
                    by_column[monitored("eval", monitor, self.columns)].append(value)
        for column in (self.metric.column, *by_column):
            if column in by_column and column in self.columns:
                is_first = column == self.metric.column
                metric = self.metric if is_first else metrics.describe(column, self.runs)
                # No run stopped short of the easiest target.
                easiest = min if metric.maximize else max
                return Target(metric, easiest(by_column[column]))
        return None

    def _find_tuned_axes(self) -> list[str]:
        named = self.config.best_of
        if named == ("none",):
            return []
        if not named:
            return self._tuned_learning_rates()
        for name in named:
            selection.check_axis("best_of", name, self.axes)
        tuned = set()
        for linked_axes in group_linked_axes(self.axes, self.settings):
            if any(axis in named for axis in linked_axes):
                tuned.update(linked_axes)
        return [axis for axis in self.axes if axis in tuned]

    def _tuned_learning_rates(self) -> list[str]:
        """Returns the learning rates that vary while all else is equal, if more varies too."""
        rates = [axis for axis in self.axes if is_learning_rate(axis)]
        other_axes = [axis for axis in self.axes if axis not in rates]
        groups = group_by(self.settings, lambda setting: setting.key(other_axes))
        if len(groups) < 2:
            return []
        return [
            rate for rate in rates if any(count_distinct(group, [rate]) > 1 for group in groups)
        ]
