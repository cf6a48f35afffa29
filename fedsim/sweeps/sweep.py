"""A sweep: a search over ranges of options, for the best value of a validation metric."""

import contextlib
import logging
import math
import shlex
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fedsim.base import files, flagfiles
from fedsim.base.errors import DivergedError, InputError
from fedsim.metrics.columns import stopping_column
from fedsim.metrics.config import goal_of
from fedsim.reporting import searches
from fedsim.sweeps import cells, columns, pools
from fedsim.sweeps.cells import Cell
from fedsim.sweeps.config import Options, SweepConfig
from fedsim.sweeps.progress import Progress
from fedsim.sweeps.request import TrialInfo
from fedsim.sweeps.search_space import SearchSpace
from fedsim.sweeps.study import Study, count_trials
from fedsim.sweeps.values import Domain, Span, flag_of
from fedsim.training.flag_writing import as_flags
from fedsim.training.layout import Layout
from fedsim.training.outputs import hparams_tab, results, status
from fedsim.training.outputs.status import Status
from fedsim.training.rows import Row

FORMAT_VERSION = 1  # Of the best trial's flagfile.
# By default a trial may be stopped after a ninth of its rounds, which allows two halvings.
_PRUNE_AFTER_DIVISOR = 9

_log = logging.getLogger(__name__)


class Trials(NamedTuple):
    """Where the runs of a study are."""

    layouts: list[Layout]
    best: Layout | None


def run(options: Options[SweepConfig], ranges: Mapping[str, Domain], quiet: bool = False) -> Trials:
    """Trains the trials that the study still lacks, and writes the best as a flagfile.

    Raises:
      InputError: The ranges cannot be searched as given, or the study began with others.
      CrashedError: Some trials crashed.
      DivergedError: No trial trained to the end.
    """
    config = options.config
    space = SearchSpace(options, ranges)
    progress = Progress(quiet)
    sweep = _Sweep(config, space, progress)
    for name, domain in ranges.items():
        if name != flag_of(name) and isinstance(domain, Span) and isinstance(domain.low, int):
            progress.say(f"{name} takes whole numbers. For fractions, write {domain.high}.0.")
    num_ended = len(sweep.endings)
    progress.say(f"{config.trials} trials, of which {num_ended} are finished.")
    num_left = max(config.trials, len(sweep.study.trials)) - num_ended
    if num_left:
        with (
            contextlib.closing(sweep.study),
            pools.open_pool(options, num_left, space.objects, progress) as pool,
        ):
            for job, ending in pool.run(sweep.next_job):
                sweep.end_job(job, ending)
    best = sweep.write_best()
    progress.conclude(sweep.endings, sweep.root, "Raise --trials to run others in their place.")
    all_have_ended = len(sweep.endings) == len(sweep.study.trials)
    if all_have_ended and not best:
        raise DivergedError("No trial trained to the end. Narrow the --range, or raise --trials.")
    return Trials([sweep.layout(trial.number) for trial in sweep.study.trials], best)


class _Sweep:
    """Turns a study's trials into jobs for a pool, and tells the study how they end."""

    def __init__(self, config: SweepConfig, space: SearchSpace, progress: Progress):
        self._config = config
        self._space = space
        self._progress = progress
        self.root = Layout.of(space.fixed["root_output_dir"], config.experiment_name).root
        study_path = searches.study_path(self.root, config.experiment_name)
        self._flagfile = self.root / f"{config.experiment_name}.best.flags"
        if not study_path.exists():
            taken = self.layout(0).existing()
            if taken:
                raise InputError(f"{taken} belongs to no study. Choose another --experiment_name.")
        elif config.overwrite:
            cells.remove_output([self.layout(number) for number in range(count_trials(study_path))])
            with files.writing(self.root):
                self._flagfile.unlink(missing_ok=True)
                study_path.unlink()
        elif space.has_unwatched_code:
            raise InputError(
                f"Cannot resume {study_path}: {' or '.join(space.objects)} uses an object in which "
                "fedsim would not notice a change. Give it as path.py:name, or pass --overwrite."
            )
        self.study = Study(study_path, space.definition, space.maximize)
        hparams_tab.declare(self.root / "logdir", space.hparams, space.metrics, space.span_names)

    def layout(self, number: int) -> Layout:
        """Returns where a trial's files are."""
        return Layout(self.root, searches.trial_name(self._config.experiment_name, number))

    def _cell(self, number: int) -> Cell:
        space = self._space
        varied = self.study.suggest(number, space.ranges, self._config.sampler, space.seed)
        return space.cell(varied).named(self.layout(number).name)

    @property
    def endings(self) -> list[Status]:
        """The status of each trial that has ended, in any process."""
        ended = [trial for trial in self.study.trials if trial.state.is_finished()]
        return [Status(trial.user_attrs["ending"]["status"]) for trial in ended]

    def _rounds_spent(self) -> int:
        """Returns the rounds of all trials. A trial that is under way counts in full."""
        total = 0
        for trial in self.study.trials:
            ending = trial.user_attrs.get("ending")
            total += ending["rounds"] if ending else self._space.total_rounds
        return total

    def _may_add_trial(self) -> bool:
        budget = self._config.round_budget or math.inf
        is_affordable = self._rounds_spent() + self._space.total_rounds <= budget
        return is_affordable and len(self.study.trials) < self._config.trials

    def next_job(self) -> pools.Job | None:
        """Returns a trial to train, or None if there is none for this process to start."""
        while job := self._take_trial():
            recorded = status.read(job.cell.layout)
            if not recorded or not recorded.is_final:
                return job
            self.end_job(job, recorded)  # Its process was killed before it could tell the study.
        return None

    def _take_trial(self) -> pools.Job | None:
        with self.study.locked():
            number = self.study.take_abandoned_trial()
            if number is None:
                if not self._may_add_trial():
                    return None
                number = self.study.add_trial()
            cell = self._cell(number)
        default_prune_after = max(1, self._space.total_rounds // _PRUNE_AFTER_DIVISOR)
        trial = TrialInfo(
            study_path=str(self.study.path),
            number=number,
            metric=self._config.metric,
            pruner=self._config.pruner,
            prune_after=self._config.prune_after or default_prune_after,
        )
        return pools.Job(cell, trial)

    def end_job(self, job: pools.Job, ending: Status) -> None:
        """Tells the study and the user how a trial ended."""
        assert job.trial
        layout = job.cell.layout
        metric = self._config.metric
        if ending.status not in ("running", "interrupted"):  # Those are left to the next command.
            rows = results.read_rows(layout.results)
            value = None
            if ending.status == "done" and rows:
                ranking_row = _ranking_row(job.cell, rows)
                found = ranking_row.get(metric, math.nan)
                value = found if math.isfinite(found) else None
                ending = Status("done", f"{metric} {found:.6g} in round {ranking_row['round_num']}")
            rounds = int(rows[-1]["round_num"]) if rows else 0
            with self.study.locked():
                self.study.end_trial(job.trial["number"], ending.status, rounds, value)
            columns.declare_recorded(layout)
        self._progress.say_ending(layout.name, job.cell.label, ending)

    def write_best(self) -> Layout | None:
        """Writes the best trial as a flagfile, and prints it. Returns where it is, if any is."""
        with self.study.locked():
            best = self.study.best
            if not best:
                return None
            layout = self.layout(best.number)
            cell = self._cell(best.number).named(f"{self._config.experiment_name}-best")
            winner = f"{layout.name}, with {self._config.metric} {best.value:.6g}"
            lines = [f"# fedsim sweep, format {FORMAT_VERSION}. The best trial was {winner}."]
            lines += [flagfiles.line_for(flag, text) for flag, text in as_flags(cell.options)]
            with files.atomic(self._flagfile) as file:
                file.write("".join(f"{line}\n" for line in lines).encode())
        say = self._progress.say
        num_trials = len(self.study.trials)
        say(f"\nThe best of {num_trials} trials and {self._rounds_spent():,} rounds is {winner}:")
        say(f"  {cell.label}")
        if not self._space.objects:
            say(f"  fedsim train --flagfile={shlex.quote(str(self._flagfile))}")
        self._warn_of_tie()
        return layout

    def _warn_of_tie(self) -> None:
        ranked = self.study.complete_trials
        if len(ranked) < 2 or len({trial.value for trial in ranked}) > 1:
            return
        metric = self._config.metric
        advice = "Widen the --range, or choose another --metric."
        if f"personalized_{metric}" in self._space.metrics:
            advice = f"To rank the personal models, use --metric=personalized_{metric}."
        _log.warning(
            "All trials that trained to the end have the same %s, so the best is arbitrary. %s",
            metric,
            advice,
        )


def _ranking_row(cell: Cell, rows: Sequence[Row]) -> Row:
    """Returns a trial's last row or, with early stopping, that of the model that it keeps."""
    options = cell.options
    if "early_stopping_rounds" not in options:
        return rows[-1]
    column = stopping_column(options.get("monitor"), rows[-1])
    best_of = max if (options.get("monitor_goal") or goal_of(column)) == "max" else min
    evaluated = [row for row in rows if math.isfinite(row.get(column, math.nan))]
    return best_of(evaluated, key=lambda row: row[column], default=rows[-1])
