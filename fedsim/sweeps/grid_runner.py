"""Checks and trains a grid's cells, in one batch or in several that share their workers."""

import contextlib
import shlex
from collections.abc import Sequence
from typing import Any

from fedsim.base.errors import InputError
from fedsim.jobs.template import Template, to_yaml
from fedsim.sweeps import cells, columns, objects, on_kubernetes, pools
from fedsim.sweeps.cells import Cell, ResolvedCell
from fedsim.sweeps.config import GridConfig, Options
from fedsim.sweeps.earlier_runs import EarlierRuns
from fedsim.sweeps.progress import Progress
from fedsim.training.config import hyperparameters
from fedsim.training.layout import Layout
from fedsim.training.outputs import hparams_file, hparams_tab
from fedsim.training.outputs.status import Status


class GridRunner(contextlib.ExitStack):
    """Knows each cell's run, and how it ended. Leaving its `with` block ends the workers.

    Attributes:
      root: The folder of the runs.
      endings: The status of each cell that `train` has been given, by the cell's label.
    """

    def __init__(self, options: Options[GridConfig], progress: Progress):
        super().__init__()
        self._options = options
        self._config = options.config
        self._progress = progress
        self.root = Layout.of(options.fixed["root_output_dir"], self._config.experiment_name).root
        self._template = None
        if self._config.launcher == "kubernetes":
            if options.ray_address:
                raise InputError("Choose one of --runtime=ray and --launcher=kubernetes.")
            self._template = Template(self._config.job_template, self.root)
        self._data_store = objects.DataStore()
        self._pool: pools.Pool | None = None
        # These three are by label. A cell is under the name of its run, if that exists already.
        self._cells: dict[str, Cell] = {}
        self._finished: dict[str, Status] = {}
        self._hparams: dict[str, dict[str, Any]] = {}
        self._metrics: dict[str, None] = {}  # The columns that TensorBoard shows, as ordered set.
        self.endings: dict[str, Status] = {}

    def layout(self, cell: Cell) -> Layout:
        """Returns where the run of a checked cell is."""
        return self._cells[cell.label].layout

    @property
    def layouts(self) -> list[Layout]:
        """Where the runs of all cells that `train` has been given are."""
        return [self._cells[label].layout for label in self.endings]

    @property
    def unfinished(self) -> list[Layout]:
        """Where the runs are of the cells that were not finished when they were checked."""
        return [cell.layout for label, cell in self._cells.items() if label not in self._finished]

    def check(self, planned: Sequence[Cell], also: cells.Check | None = None) -> None:
        """Checks cells against their data and the folder's runs, and calls `also` on each.

        Raises:
          InputError: A cell cannot be trained as it is given. Nothing has been written.
        """
        planned = [cell for cell in planned if cell.label not in self._cells]
        if not planned:
            return
        if self._template:
            objects.refuse(planned, "--launcher=kubernetes")
        if self._options.ray_address:
            objects.refuse(planned, "--runtime=ray")
        planned = [self._data_store.stored(cell) for cell in planned]
        if self._config.dry_run:
            objects.refuse(planned, "--dry_run")
        objects.check_arguments(planned)
        earlier_runs = EarlierRuns(self._config.experiment_name, [*self._cells.values(), *planned])
        for resolved in cells.resolve_all(planned):
            if also:
                also(resolved)
            self._add(resolved, earlier_runs)

    def _add(self, resolved: ResolvedCell, earlier_runs: EarlierRuns) -> None:
        cell, config, corpus = resolved
        if self._template:
            self._template.warn_of_unseen(config)
        with cell.labelling_errors():
            cell, ending = earlier_runs.find(cell, config, corpus, self._config.overwrite)
        self._cells[cell.label] = cell
        if ending:
            self._finished[cell.label] = ending
        self._hparams[cell.label] = hparams_file.shown(hyperparameters(config, corpus))
        self._metrics |= dict.fromkeys(columns.expected(config, corpus))

    def print_commands(self, batch: Sequence[Cell]) -> None:
        """Prints what would train these checked cells: their commands, or their Jobs."""
        named = [self._cells[cell.label] for cell in batch]
        if self._template:
            manifests = (on_kubernetes.manifest(self._template, cell.options) for cell in named)
            print(to_yaml(manifests), end="")
            return
        for cell in named:
            print(shlex.join(["fedsim", "train", *cell.flags, "--resume"]))

    def train(self, batch: Sequence[Cell]) -> None:
        """Trains those of these checked cells that are not finished, and prints how each ends."""
        labels = [cell.label for cell in batch]
        if self._config.overwrite:
            cells.remove_output([self.layout(cell) for cell in batch])
        hparams = [self._hparams[label] for label in labels]
        hparams_tab.declare(self.root / "logdir", hparams, list(self._metrics))

        finished = {label: self._finished[label] for label in labels if label in self._finished}
        self.endings |= finished
        self._progress.say(f"{len(batch)} cells, of which {len(finished)} are finished.")
        waiting = [self._cells[label] for label in labels if label not in finished]
        if not waiting:
            return
        self._pool = self._pool or self._open_pool(waiting)
        jobs = (pools.Job(cell) for cell in waiting)
        ended = self._pool.run(lambda: next(jobs, None))
        for count, (job, ending) in enumerate(ended, start=len(finished) + 1):
            self.endings[job.cell.label] = ending
            columns.declare_recorded(job.cell.layout)
            self._progress.say_ending(f"[{count}/{len(batch)}]", job.cell.label, ending)

    def _open_pool(self, waiting: Sequence[Cell]) -> pools.Pool:
        """Opens a pool with room for all the checked cells that may still be trained."""
        num_runs = len(self.unfinished)
        if self._template:
            opening = pools.open_kubernetes_pool(self._config, self._template, waiting[0], num_runs)
        else:
            held = objects.held(self._cells.values())
            opening = pools.open_pool(self._options, num_runs, held, self._progress)
        return self.enter_context(opening)
