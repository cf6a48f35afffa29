"""`fedsim grid --tune`: finds each setting's best values on one seed, and repeats only those.

Every decision follows from the results of finished runs. So the same command again comes to the
same decisions, and resumes like any grid.
"""

import dataclasses
import functools
import logging
from collections.abc import Mapping, Sequence
from typing import Any

from fedsim.base.errors import InputError
from fedsim.reporting import metrics, scoring, searches
from fedsim.reporting.config import LAST_ROUNDS
from fedsim.reporting.ranking import Choice, Criterion, Edge
from fedsim.reporting.runs import Run, read_layouts
from fedsim.reporting.settings import Setting, group_by, is_learning_rate, numbers_on
from fedsim.sweeps import cells, columns, tuning_checks, tuning_record, values
from fedsim.sweeps.cells import Cell
from fedsim.sweeps.config import GridConfig, Options
from fedsim.sweeps.grid_runner import GridRunner
from fedsim.sweeps.progress import Progress
from fedsim.training.layout import Layout

_log = logging.getLogger(__name__)


@dataclasses.dataclass
class _Tuned:
    """The cells that differ only on the tuned axes and in their seed, and what is known of them."""

    label: str
    candidates: list[Cell]  # With the first seed.
    budget: int  # The runs that may still be added.
    is_settled: bool = False  # Whether it adds no more candidates.
    best: Cell | None = None
    remark: str = ""  # Why there is no best cell, or why it may not be the best.


class Tuner:
    """Tunes the settings of one grid."""

    def __init__(
        self,
        options: Options[GridConfig],
        axes: Mapping[str, list[Any]],
        runner: GridRunner,
        progress: Progress,
    ):
        self._options = options
        self._config = options.config
        self._axes = axes
        self._runner = runner
        self._progress = progress
        self._tuned_axes = list(dict.fromkeys(self._config.tune))
        self._seeds = axes.get("seed", [])
        tuning_checks.refuse_unsuitable_axes(self._config, axes)

    def run(self, planned: Sequence[Cell]) -> None:
        """Tunes and repeats. `planned` are the cells of the full grid."""
        self._runner.check(
            planned, also=functools.partial(tuning_checks.refuse_unscored, self._config)
        )
        first = [cell for cell in planned if self._has_first_seed(cell)]
        if self._config.dry_run:
            _log.warning("These are only the first runs of --tune. Their results decide the rest.")
            self._runner.print_commands(first)
            return
        if self._config.overwrite:
            self._remove_earlier_runs(planned)

        self._progress.say(f"Tuning {' and '.join(self._tuned_axes)} on one seed.")
        self._runner.train(first)
        criterion = self._criterion()
        if criterion is None:
            return
        settings = [self._start(group) for group in group_by(first, self._setting_label)]
        while added := [cell for each in settings for cell in self._choose(each, criterion)]:
            self._progress.say("\nExtending the grid where the best value is on its edge.")
            self._record(settings, criterion, added)
            self._runner.train(added)

        self._say_choices(settings, criterion)
        repeats = [cell for each in settings for cell in self._repeats(each)]
        self._runner.check(repeats)
        self._record(settings, criterion, repeats)
        if repeats:
            self._progress.say("\nRepeating the best with the other seeds.")
            self._runner.train(repeats)
            num_full = len(self._seeds) * sum(len(each.candidates) for each in settings)
            self._progress.say(
                f"\nThat took {len(self._runner.endings)} runs. Every seed at every value that "
                f"was tried would take {num_full}."
            )

    def _has_first_seed(self, cell: Cell) -> bool:
        return not self._seeds or cell.varied["seed"] == self._seeds[0]

    def _setting_label(self, cell: Cell) -> str:
        left_out = ("seed", *self._tuned_axes)
        return cell.label_on([name for name in cell.varied if name not in left_out])

    def _remove_earlier_runs(self, planned: Sequence[Cell]) -> None:
        """Removes the runs of the full grid and of earlier extensions, which may not come again."""
        grid = Layout(self._runner.root, self._config.experiment_name)
        names = [self._runner.layout(cell).name for cell in planned]
        names += tuning_record.recorded_runs(grid)
        cells.remove_output([Layout.of(grid.root, name) for name in dict.fromkeys(names)])
        grid.tuning.unlink(missing_ok=True)

    def _start(self, candidates: list[Cell]) -> _Tuned:
        budget = self._config.tune_budget
        label = self._setting_label(candidates[0])
        return _Tuned(label, candidates, len(candidates) if budget is None else budget)

    def _criterion(self) -> Criterion | None:
        """Returns what a report on the first runs would choose by, or None if all have crashed."""
        runs = read_layouts(self._runner.layouts)
        recorded = metrics.numeric_columns(runs)
        if not recorded:
            return None
        last_rounds = scoring.Scoring(LAST_ROUNDS)
        column = self._config.metric or metrics.default_columns(runs, recorded)[0]
        if column not in recorded:
            raise columns.unknown_metric(column, recorded)
        metric = metrics.describe(column, runs, self._config.goal)
        if target := scoring.target_of(runs, metric, recorded):
            return Criterion(target.metric, last_rounds, target)
        if metric.is_goal_assumed:
            raise InputError(
                f"The name of {column} does not tell which end is good. Run the command again with "
                "--goal=max or --goal=min."
            )
        return Criterion.usual(runs, metric, last_rounds, None)

    def _choose(self, tuned: _Tuned, criterion: Criterion) -> list[Cell]:
        """Finds the best of the setting's candidates so far, and returns any that it adds."""
        if tuned.is_settled:
            return []
        tuned.is_settled = True  # Unless it is extended below.
        tuned.remark = ""
        if not all(self._runner.endings[cell.label].is_final for cell in tuned.candidates):
            tuned.remark = "not all of its runs have ended, so nothing is chosen yet."
            return []
        runs = read_layouts(self._runner.layout(cell) for cell in tuned.candidates)
        cell_of = dict(zip(map(self._as_setting, runs), tuned.candidates, strict=True))
        # In this order, a tie does not depend on how the values were listed.
        in_order = sorted(cell_of, key=lambda setting: setting.key(sorted(self._tuned_axes)))
        choice = Choice(in_order, criterion)
        if choice.has_value:
            tuned.best = cell_of[choice.best]
        else:
            tuned.remark = "every run diverged, so nothing is chosen."

        for axis in self._tuned_axes:
            # If every rate diverges, a lower one may not.
            needs_lower_rate = not choice.has_value and is_learning_rate(axis)
            edge = "lowest" if needs_lower_rate else choice.edge(axis)
            if edge and (added := self._extend(tuned, axis, edge, choice)):
                tuned.is_settled = False
                tuned.best = None
                return added
        return []

    def _as_setting(self, run: Run) -> Setting:
        known = [axis for axis in self._tuned_axes if axis in run.hparams]
        return Setting({axis: run.hparams[axis] for axis in known}, [run])

    def _extend(self, tuned: _Tuned, axis: str, edge: Edge, choice: Choice) -> list[Cell]:
        """Adds the next value beyond the edge, with every value of the other tuned axes."""
        numbers = numbers_on(axis, choice.settings)
        if len(numbers) < 2:  # The axis may have no effect in this setting.
            return []
        value = values.beyond(axis, numbers if edge == "highest" else numbers[::-1])
        try:
            if value is None:
                raise InputError("Its flag takes no value one step further.")
            moved = [self._cell(cell.varied | {axis: value}) for cell in tuned.candidates]
            added = cells.distinct(moved)
            if len(added) > tuned.budget:
                raise InputError("Raise --tune_budget to go on.")
            self._runner.check(added)
        except InputError as error:  # The best so far is still worth repeating.
            tuned.remark = tuned.remark or f"the best {axis} is the {edge} tried. {error}"
            return []
        tuned.budget -= len(added)
        tuned.candidates += added
        return added

    def _repeats(self, tuned: _Tuned) -> list[Cell]:
        if tuned.best is None:
            return []
        return [self._cell(tuned.best.varied | {"seed": seed}) for seed in self._seeds[1:]]

    def _cell(self, varied: Mapping[str, Any]) -> Cell:
        return cells.of_grid(self._config.experiment_name, self._options.fixed, varied)

    def _say_choices(self, settings: Sequence[_Tuned], criterion: Criterion) -> None:
        runs = read_layouts(self._runner.layouts)
        self._progress.say(f"\nChosen by {criterion.text(runs)}:")
        for each in settings:
            if each.best:
                chosen = each.best.label_on(self._tuned_axes) or "nothing to tune"
                self._progress.say(f"  {each.label}  {chosen}" if each.label else f"  {chosen}")
        for each in settings:
            if each.remark:
                _log.warning("%s: %s", each.label or "--tune", each.remark)

    def _record(
        self, settings: Sequence[_Tuned], criterion: Criterion, coming: Sequence[Cell]
    ) -> None:
        """Writes down what has been chosen so far and which runs belong to it, for the report."""
        layouts = [*self._runner.layouts, *map(self._runner.layout, coming)]
        search = searches.Search(
            name=self._config.experiment_name,
            axes=self._tuned_axes,
            runs=sorted(layout.name for layout in layouts),
            chosen=[self._runner.layout(each.best).name for each in settings if each.best],
            metric=criterion.metric.column,
            goal="max" if criterion.metric.maximize else "min",
            last_rounds=criterion.scoring.last_rounds,
            target=criterion.target.value if criterion.target else None,
            flags=tuning_record.repeating_flags(self._options, self._axes),
        )
        searches.write_tuning(self._runner.root, search)
