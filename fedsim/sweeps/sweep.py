"""A sweep: a search over ranges of options, for the best value of a validation metric."""

import contextlib
import math
import shlex
from collections.abc import Mapping
from typing import Any

from fedsim.base import files, flagfiles
from fedsim.base.errors import DivergedError, InputError
from fedsim.sweeps import pools, progress
from fedsim.sweeps.cells import Cell
from fedsim.sweeps.config import SweepConfig
from fedsim.sweeps.request import TrialInfo
from fedsim.sweeps.search_space import SearchSpace
from fedsim.sweeps.study import Study
from fedsim.sweeps.values import flag_text
from fedsim.training.layout import Layout
from fedsim.training.outputs import hparams_tab, results, status
from fedsim.training.outputs.status import Status

FORMAT_VERSION = 1  # Of the best trial's flagfile.
# By default a trial may be stopped after a ninth of its rounds, which allows two halvings.
_PRUNE_AFTER_DIVISOR = 9


def run(config: SweepConfig, fixed: Mapping[str, Any], ray_address: str | None) -> None:
    """Trains the trials that the study still lacks, and writes the best as a flagfile.

    Args:
      config: The ranges, and how to search them.
      fixed: The options of `fedsim train` that the trials share.
      ray_address: The Ray cluster that is given the runs, if any.

    Raises:
      InputError: The ranges cannot be searched as given, or the study began with others.
      CrashedError: Some trials crashed.
      DivergedError: No trial trained to the end.
    """
    sweep = _Sweep(config, SearchSpace(config, fixed))
    num_ended = len(sweep.endings)
    print(f"{config.trials} trials, of which {num_ended} are finished.", flush=True)
    num_left = max(config.trials, len(sweep.study.trials)) - num_ended
    if num_left:
        with (
            contextlib.closing(sweep.study),
            pools.open_pool(config, fixed, num_left, ray_address) as pool,
        ):
            for job, ending in pool.run(sweep.next_job):
                sweep.end_job(job, ending)
    has_best = sweep.write_best()
    progress.conclude(sweep.endings, sweep.root, "Raise --trials to run others in their place.")
    all_have_ended = len(sweep.endings) == len(sweep.study.trials)
    if all_have_ended and not has_best:
        raise DivergedError("No trial trained to the end. Narrow the --range, or raise --trials.")


class _Sweep:
    """Turns a study's trials into jobs for a pool, and tells the study how they end."""

    def __init__(self, config: SweepConfig, space: SearchSpace):
        self._config = config
        self._space = space
        self.root = Layout.of(space.fixed["root_output_dir"], config.experiment_name).root
        study_path = self.root / f"{config.experiment_name}.study.jsonl"
        if not study_path.exists():
            taken = Layout(self.root, self._trial_name(0)).existing()
            if taken:
                raise InputError(f"{taken} belongs to no study. Choose another --experiment_name.")
        self.study = Study(study_path, space.definition, space.maximize)
        hparams_tab.declare(self.root / "logdir", space.hparams, space.metrics, space.span_names)

    def _trial_name(self, number: int) -> str:
        return f"{self._config.experiment_name}-{number:03}"

    def _cell(self, number: int) -> Cell:
        space = self._space
        varied = self.study.suggest(number, space.ranges, self._config.sampler, space.seed)
        return Cell.of(space.fixed, varied).named(self._trial_name(number))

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
            last_row = results.last_row(layout.results)
            value = None
            if ending.status == "done" and math.isfinite(last_row.get(metric, math.nan)):
                value = last_row[metric]
                ending = Status("done", f"{metric} {value:.6g}")
            rounds = last_row.get("round_num", 0)
            with self.study.locked():
                self.study.end_trial(job.trial["number"], ending.status, rounds, value)
        progress.print_ending(layout.name, job.cell.label, ending)

    def write_best(self) -> bool:
        """Writes the best trial as a flagfile, and prints it. Returns whether there is one."""
        name = self._config.experiment_name
        path = self.root / f"{name}.best.flags"
        with self.study.locked():
            best = self.study.best
            if not best:
                return False
            cell = self._cell(best.number).named(f"{name}-best")
            winner = f"{self._trial_name(best.number)}, with {self._config.metric} {best.value:.6g}"
            lines = [f"# fedsim sweep, format {FORMAT_VERSION}. The best trial was {winner}."]
            for flag, value in cell.options.items():
                lines.append(flagfiles.line_for(flag, flag_text(value)))
            with files.atomic(path) as file:
                file.write("".join(f"{line}\n" for line in lines).encode())
        num_trials = len(self.study.trials)
        print(f"\nThe best of {num_trials} trials and {self._rounds_spent():,} rounds is {winner}:")
        print(f"  {cell.label}")
        print(f"  fedsim train --flagfile={shlex.quote(str(path))}")
        return True
