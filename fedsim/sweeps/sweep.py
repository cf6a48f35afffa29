"""A sweep: a search over ranges of options, for the best value of a validation metric."""

import contextlib
import math
import shlex
from collections.abc import Mapping
from typing import Any

from fedsim.base import files, flagfiles
from fedsim.base.errors import DivergedError, InputError
from fedsim.sweeps import pools
from fedsim.sweeps.cells import Cell
from fedsim.sweeps.config import SweepConfig
from fedsim.sweeps.search_space import Space
from fedsim.sweeps.study import Study
from fedsim.sweeps.values import spell
from fedsim.training.layout import Layout
from fedsim.training.outputs import board_columns, results, status
from fedsim.training.outputs.status import Status

FORMAT_VERSION = 1


def run(config: SweepConfig, fixed: Mapping[str, Any], ray_address: str | None) -> None:
    """`fixed` holds the options of `fedsim train` that the trials share."""
    sweep = _Sweep(config, Space(config, fixed))
    ended = len(sweep.endings)
    print(f"{config.trials} trials, of which {ended} are finished.", flush=True)
    if left := max(config.trials, len(sweep.study.trials)) - ended:
        with (
            contextlib.closing(sweep.study),
            pools.opened(config, fixed, left, ray_address) as pool,
        ):
            for job, ending in pool.run(sweep.next_job):
                sweep.end(job, ending)
    found = sweep.write_best()
    pools.conclude(sweep.endings, sweep.root, "Raise --trials to run others in their place.")
    if not found and len(sweep.endings) == len(sweep.study.trials):
        raise DivergedError("No trial trained to the end. Narrow the --range, or raise --trials.")


class _Sweep:
    def __init__(self, config: SweepConfig, space: Space):
        self._config, self._space = config, space
        self.root = Layout.of(space.fixed["root_output_dir"], config.experiment_name).root
        path = self.root / f"{config.experiment_name}.study.jsonl"
        if not path.exists() and (taken := Layout(self.root, self._name(0)).existing()):
            raise InputError(f"{taken} belongs to no study. Choose another --experiment_name.")
        self.study = Study(path, space.definition, space.maximize)
        board_columns.declare(self.root / "logdir", space.hparams, space.metrics, space.spans)

    def _name(self, number: int) -> str:
        return f"{self._config.experiment_name}-{number:03}"

    def _cell(self, number: int) -> Cell:
        point = self.study.point(number, self._space.ranges, self._config.sampler, self._space.seed)
        return Cell.of(self._space.fixed, point).named(self._name(number))

    @property
    def endings(self) -> list[Status]:
        ended = (trial for trial in self.study.trials if trial.state.is_finished())
        return [Status(trial.user_attrs["ending"]["status"]) for trial in ended]

    @property
    def _rounds(self) -> int:
        """A trial that is under way counts in full."""
        unended = {"rounds": self._space.total_rounds}
        return sum(t.user_attrs.get("ending", unended)["rounds"] for t in self.study.trials)

    def next_job(self) -> pools.Job | None:
        while job := self._take():
            found = status.read(job.cell.layout)
            if not found or not found.is_final:
                return job
            self.end(job, found)  # Its process was killed before it could tell the study.
        return None

    def _take(self) -> pools.Job | None:
        config, space = self._config, self._space
        with self.study.alone():
            number = self.study.abandoned()
            if number is None:
                affordable = self._rounds + space.total_rounds <= (config.round_budget or math.inf)
                if len(self.study.trials) >= config.trials or not affordable:
                    return None
                number = self.study.add()
            cell = self._cell(number)
        trial = {"path": str(self.study.path), "number": number, "metric": config.metric}
        after = config.prune_after or max(1, space.total_rounds // 9)
        return pools.Job(cell, trial | {"pruner": config.pruner, "after": after})

    def end(self, job: pools.Job, ending: Status) -> None:
        assert job.trial
        layout, metric, value = job.cell.layout, self._config.metric, None
        if ending.status not in ("running", "interrupted"):  # Those are left to the next command.
            last = results.last_row(layout.results)
            if ending.status == "done" and math.isfinite(last.get(metric, math.nan)):
                value = last[metric]
                ending = Status("done", f"{metric} {value:.6g}")
            with self.study.alone():
                self.study.end(job.trial["number"], ending.status, last.get("round_num", 0), value)
        pools.show(layout.name, job.cell.label, ending)

    def write_best(self) -> bool:
        name = self._config.experiment_name
        with self.study.alone():
            if not (best := self.study.best):
                return False
            cell, path = self._cell(best.number), self.root / f"{name}.best.flags"
            score = f"{self._name(best.number)}, with {self._config.metric} {best.value:.6g}"
            lines = [f"# fedsim sweep, format {FORMAT_VERSION}. The best trial was {score}."]
            options = cell.named(f"{name}-best").options
            lines += [flagfiles.line_for(flag, spell(value)) for flag, value in options.items()]
            with files.atomic(path) as file:
                file.write("".join(f"{line}\n" for line in lines).encode())
        print(
            f"\nThe best of {len(self.study.trials)} trials and {self._rounds:,} rounds is {score}:"
            f"\n  {cell.label}\n  fedsim train --flagfile={shlex.quote(str(path))}"
        )
        return True
