"""The runs of a folder taken together: their settings, how these score, and which are best."""

import functools
from collections.abc import Iterable, Sequence
from pathlib import Path

from fedsim.base.errors import InputError
from fedsim.reporting import arrangement, metrics, scoring, searches, selection
from fedsim.reporting.config import ReportConfig
from fedsim.reporting.labels import Labels
from fedsim.reporting.metrics import Metric
from fedsim.reporting.names import Names
from fedsim.reporting.ranking import Choice, Criterion, Rank
from fedsim.reporting.runs import read_runs
from fedsim.reporting.scoring import Scoring, Target
from fedsim.reporting.settings import (
    RUN_NAME,
    Setting,
    count_distinct,
    find_settings,
    group_by,
    group_linked_axes,
    is_learning_rate,
)
from fedsim.reporting.statistics import Estimate
from fedsim.reporting.styles import Styles

_MAX_UNRANKED = 40  # More settings than this, as of a sweep, are listed best first.


class Analysis:
    """What every section of a report needs to know about the runs.

    Attributes:
      runs: The runs that --only keeps.
      searches: The sweeps and tuned grids that some of those belong to.
      searched_axes: The hyperparameters on which those looked for the best values.
      warnings: Of the searches whose files cannot be read.
      columns: The columns of the results that hold numbers.
      metric: The first of the metrics, which ranks the settings.
      metrics: The metrics to report.
      scoring: Which rounds give a run its value.
      axes: The hyperparameters that vary.
      settings: The runs, grouped by their values on the axes.
      names, labels, styles: What axes and values are called, and settings, and how they are drawn.
      target: The value to count the rounds up to, if there is one.
      ranking_target: The target if it is a value of `metric`, and otherwise None. With one, the
        settings are ranked by how soon they reach it.
      tuned_axes: The axes of which only the best value is shown, such as a learning rate.
      compared_axes: The other axes.
      choices: A choice among each group of settings that differ only on tuned axes.
      shown: The best setting of each choice. Most tables and figures show only these.
      arrangement: Which axes are the rows, the columns and the panels.
    """

    def __init__(self, config: ReportConfig):
        self.config = config
        self.root = Path(config.root_output_dir).expanduser()
        all_runs = read_runs(self.root)
        self.runs = selection.select("only", config.only, all_runs)
        run_names = {run.name for run in self.runs}
        all_searches, self.warnings = searches.read_all(self.root)
        self.searches = [search for search in all_searches if run_names.intersection(search.runs)]
        self.searched_axes = {axis for search in self.searches for axis in search.axes}
        self.names = Names(all_runs, metrics.numeric_columns(all_runs), config.rename, config.order)
        self.styles = Styles(all_runs)
        # A run that failed before it wrote anything belongs to no known setting.
        known_runs = [run for run in self.runs if run.hparams or run.has_results]

        self.columns = metrics.numeric_columns(known_runs)
        named = [metrics.column_named(name, self.columns) for name in config.metrics]
        first, *others = dict.fromkeys(named or metrics.default_columns(known_runs, self.columns))
        self.metric = self.describe(first, config.goal)
        self.metrics = [self.metric, *map(self.describe, others)]
        self.scoring = self._find_scoring()

        self.target = self._find_target()
        self.ranking_target: Target | None = None
        if self.target and self.target.metric == self.metric:
            self.ranking_target = self.target

        self.axes, settings = find_settings(known_runs)
        self.settings = self.in_order(settings, self.axes)
        self.labels = Labels(self.axes, self.settings, self.names)
        for flag, axis in config.named_axes:
            selection.check_axis(flag, axis, self.axes)

        self.tuned_axes = self._find_tuned_axes()
        self.compared_axes = [axis for axis in self.axes if axis not in self.tuned_axes]
        if self.tuned_axes and self.searches and RUN_NAME in self.compared_axes:
            self.compared_axes.remove(RUN_NAME)  # A trial that was run twice is still a candidate.
        groups = group_by(self.settings, lambda setting: setting.key(self.compared_axes))
        self.choices = [self.choose(group) for group in groups]
        self.shown = self.in_order((choice.best for choice in self.choices), self.compared_axes)
        if len(self.shown) > _MAX_UNRANKED:
            self.shown = self.best_first(self.shown)
        self.arrangement = arrangement.arrange(config, self.compared_axes, self.shown)

    def describe(self, column: str, goal: str | None = None) -> Metric:
        """Returns a column's metric, under the user's name for it if there is one."""
        return self.names.metric(metrics.describe(column, self.runs, goal))

    def setting_value(self, setting: Setting, metric: Metric) -> Estimate:
        """Returns the mean of the metric over the setting's seeds."""
        return self.scoring.mean(setting, metric)

    @property
    def rounds_counted(self) -> str:
        """Words for which rounds give a run its value, such as "over the last 10 rounds"."""
        return self.scoring.text(self.runs)

    def label(self, setting: Setting) -> str:
        """Returns a setting's label, without its tuned values if those are the best ones."""
        is_best = self.choice_of(setting).best is setting
        return self.labels.of(
            setting, self.compared_axes if is_best and self.compared_axes else None
        )

    def in_order(self, settings: Iterable[Setting], axes: Sequence[str]) -> list[Setting]:
        """Sorts settings by their values on the axes, with those that --order lists first."""

        def place(setting: Setting) -> list[tuple[object, ...]]:
            positions = (self.names.position(axis, setting.values.get(axis)) for axis in axes)
            return list(zip(positions, setting.key(axes), strict=True))

        return sorted(settings, key=place)

    def choose(self, settings: Sequence[Setting]) -> Choice:
        """Chooses among settings. Of several that are equally good, a search's winner stays it."""
        in_order = sorted(settings, key=lambda each: (not self.has_won(each), each.key(self.axes)))
        return Choice(in_order, self._criterion_for(settings))

    def choice_of(self, setting: Setting) -> Choice:
        """Returns the one of `choices` that the setting takes part in."""
        return self._choices_by_setting[setting]

    def has_won(self, setting: Setting) -> bool:
        """Says whether a sweep or a tuned grid has chosen the setting."""
        return any(run.name in search.chosen for search in self.searches for run in setting.runs)

    def best_first(self, settings: Sequence[Setting]) -> list[Setting]:
        return sorted(settings, key=lambda each: (self._ranks[each], not self.has_won(each)))

    def top(self, settings: Sequence[Setting], count: int) -> list[Setting]:
        """Returns the best `count` of the settings, in the order in which they were given."""
        kept = set(settings if len(settings) <= count else self.best_first(settings)[:count])
        return [setting for setting in settings if setting in kept]

    @functools.cached_property
    def _choices_by_setting(self) -> dict[Setting, Choice]:
        return {setting: choice for choice in self.choices for setting in choice.settings}

    @functools.cached_property
    def _ranks(self) -> dict[Setting, Rank]:
        criterion = self._criterion_for(self.settings)
        return {setting: criterion.rank(setting) for setting in self.settings}

    @functools.cached_property
    def _usual_criterion(self) -> Criterion:
        return Criterion.usual(self.runs, self.metric, self.scoring, self.target)

    def _criterion_for(self, settings: Sequence[Setting]) -> Criterion:
        """Returns what the search that ran these settings chose by, or else the report's own."""
        runs = [run for setting in settings for run in setting.runs if run.has_results]
        names = {run.name for run in runs}
        criteria = {each.criterion(runs) for each in self.searches if names & {*each.runs}}
        criterion = criteria.pop() if len(criteria) == 1 else None
        if criterion and all(len(run.series(criterion.metric.column)) for run in runs):
            return criterion
        return self._usual_criterion

    def _find_scoring(self) -> Scoring:
        if self.config.run_value == "last":
            return Scoring(self.config.last_rounds)
        best_by = metrics.on_validation(self.metric, self.runs)
        if best_by is None:
            raise InputError(
                f"--run_value=best picks a round on validation data, and not every run has "
                f"{self.metric.column} on that. Train with --validation_fraction=0.1, or leave "
                "the flag out."
            )
        return Scoring(self.config.last_rounds, best_by)

    def _find_target(self) -> Target | None:
        """Returns --target if it was given, and otherwise the target at which the runs stop."""
        given = self.config.target
        if given is None:
            return scoring.target_of(self.runs, self.metric, self.columns)
        if self.metric.percent and given > 1:
            raise InputError(f"--target is a fraction here: write {given / 100:g} for {given:g}%.")
        return Target(self.metric, given, scoring.are_timed(self.runs))

    def _find_tuned_axes(self) -> list[str]:
        named = self.config.best_of
        if named == ("none",):
            return []
        tuned = set()
        for name in named:
            selection.check_axis("best_of", name, self.axes)
        for linked_axes in group_linked_axes(self.axes, self.settings):
            if any(axis in named for axis in linked_axes):
                tuned.update(linked_axes)
        if not named:
            tuned = self._tuned_by_searches() | self._tuned_learning_rates()
        return [axis for axis in self.axes if axis in tuned and axis not in self.config.placed_axes]

    def _tuned_by_searches(self) -> set[str]:
        """Returns the axes of tuned grids, and those of sweeps if there is more to compare."""
        if set(self.axes) - self.searched_axes - {RUN_NAME}:
            return self.searched_axes
        return {axis for search in self.searches if not search.is_sweep for axis in search.axes}

    def _tuned_learning_rates(self) -> set[str]:
        """Returns the learning rates that vary while all else is equal, if more varies too."""
        placed = self.config.placed_axes
        rates = [axis for axis in self.axes if is_learning_rate(axis) and axis not in placed]
        other_axes = [axis for axis in self.axes if axis not in (*rates, RUN_NAME)]
        groups = group_by(self.settings, lambda setting: setting.key(other_axes))
        if len(groups) < 2:
            return set()
        return {
            rate for rate in rates if any(count_distinct(group, [rate]) > 1 for group in groups)
        }
