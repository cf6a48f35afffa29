"""The round loop: train, evaluate, record, save."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from fedsim.data.corpus import Corpus
from fedsim.runtime.interface import Runtime
from fedsim.training import interrupts, last_checks, process_state, resuming
from fedsim.training.config import RunConfig, definition, hyperparameters, nothing_fits
from fedsim.training.evaluator import SPLITS
from fedsim.training.health import Health, diverged, divergence_at_the_end
from fedsim.training.layout import Layout
from fedsim.training.outputs import checkpoints, generations, results, status
from fedsim.training.outputs.client_log import ClientLog
from fedsim.training.outputs.progress import Progress
from fedsim.training.outputs.recorder import Recorder
from fedsim.training.outputs.results import Row
from fedsim.training.trainer import Outcome, Trainer

_log = logging.getLogger(__name__)
_MEMORY_OPTIONS = ("device", "memory_limit_mb", "min_window", "window_mode")


class Loop:
    """A round is taken on all at once, so an interrupt always finds a whole one to save."""

    def __init__(
        self,
        config: RunConfig,
        corpus: Corpus,
        layout: Layout,
        saved: checkpoints.Checkpoint | None,
        runtime: Runtime,
    ):
        self._runtime = runtime
        self._config, self._corpus, self._layout = config, corpus, layout
        self.trainer = Trainer(config, corpus, scratch=layout.root)
        self._digests = resuming.digests(config, corpus)
        self._memory_options = {name: getattr(config, name) for name in _MEMORY_OPTIONS}
        self.state = self.trainer.process.initialize()
        with self.trainer.model.blamed():
            runtime.rehearse(self.trainer.calls(self.state))
        self.round_num, self._health, self._unsaved = -1, Health(), False
        rows = self._restore(saved) if saved else []
        self._windows, self._published = self._windows_now(), generations.latest(layout)
        with interrupts.deferred():
            status.record(layout, status.Status("running"))
            hparams = hyperparameters(config, corpus) | self._digests
            self._recorder = Recorder(layout, hparams, rows)
            self._log = ClientLog(layout.client_log, saved.facts["client_log_size"] if saved else 0)

    @property
    def weights(self) -> Any:
        return tf.nest.map_structure(np.array, self.trainer.weights(self.state))

    @property
    def rows(self) -> list[Row]:
        return self._recorder.results.rows

    @property
    def reached_target(self) -> bool:
        target, rows = self._config.target_accuracy, self.rows
        if target is None or not rows:
            return False
        return rows[-1].get(f"eval/{self._corpus.task.score_name}", 0) >= target

    def run(self, progress: Progress, is_poor: Callable[[Row], bool]) -> None:
        with status.of_failure_recorded(self._layout), self.trainer.model.blamed():
            self._rounds(progress, is_poor)
            is_unchecked = self._config.is_private and self._finished
            if is_unchecked and (cause := divergence_at_the_end(self.rows)):
                raise diverged(self.round_num, cause, self._corpus)
            doubts = self._doubts()
        for doubt in doubts:
            _log.warning("%s", doubt)
        ending = status.Status("done", " ".join([f"Trained to round {self.round_num}.", *doubts]))
        if not self._finished:
            ending = status.Status("pruned", f"Behind other trials in round {self.round_num}.")
        status.record(self._layout, ending)

    def _doubts(self) -> list[str]:
        if self.round_num < 1 or not self._finished:
            return []
        weights = self.weights if self.trainer.has_global_model else None
        window = self._config.eval_batch_size
        return last_checks.doubts(self._corpus, self.trainer.model, weights, self.rows, window)

    @property
    def _finished(self) -> bool:
        return self.round_num >= self._config.total_rounds or self.reached_target

    def _rounds(self, progress: Progress, is_poor: Callable[[Row], bool]) -> None:
        try:
            self._publish()  # The run may have been killed between saving and publishing.
            while not self._finished:
                progress.show(row := self._round(self.round_num + 1))
                if not self._finished and is_poor(row):
                    break
                if self.round_num and self.round_num % self._config.rounds_per_checkpoint == 0:
                    self._save()
                self._publish()
            self._save()
        except KeyboardInterrupt:
            self._save()
            if self.round_num >= 0:
                _log.warning("Round %d is saved. Pass --resume to go on.", self.round_num)
            raise

    def _round(self, number: int) -> Row:
        config, sizes = self._config, self._corpus.train.sizes
        state, health, outcome = self.state, self._health, Outcome({"window/shrinks": 0}, [])
        if number:
            state, outcome = self.trainer.round(state, number)
            health = health.after(outcome.row, outcome.events)
            if health.unfit_clients and health.nothing_fits(int(np.count_nonzero(sizes))):
                self._save()
                raise nothing_fits(config)
        row, events = {"round_num": number, **outcome.row}, outcome.events
        if self._evaluates_in(number):
            evaluated = self.trainer.evaluate(state)
            shrinks = row["window/shrinks"] + evaluated.row["window/shrinks"]
            row, events = (
                row | evaluated.row | {"window/shrinks": shrinks},
                events + evaluated.events,
            )
        with interrupts.deferred():
            self._log.add(number, events)
            self._recorder.add(row)
            self._unsaved = False  # A state that has diverged is never saved.
            if cause := self._divergence(number, state, health):
                raise diverged(number, cause, self._corpus)
            if memories := self.trainer.memories:
                memories.commit()
            self.state, self.round_num, self._health = state, number, health
            self._windows, self._unsaved = self._windows_now(), True
        return row

    def _divergence(self, number: int, state: Any, health: Health) -> str | None:
        if not self._runtime.all_finite(tf.nest.flatten(self.trainer.weights(state))):
            return "the weights are no longer finite"
        if self._config.is_private:  # Which models exist must not depend on what noise leaves bare.
            return None
        is_last = number == self._config.total_rounds
        return health.divergence() or (divergence_at_the_end(self.rows) if is_last else None)

    def _evaluates_in(self, number: int) -> bool:
        return number % self._config.rounds_per_eval == 0 or number == self._config.total_rounds

    def _windows_now(self) -> dict[str, Any]:
        return {phase: windows.to_json() for phase, windows in self.trainer.windows.items()}

    def _save(self) -> None:
        if not self._unsaved:
            return
        facts = {
            **self._digests,
            "definition": definition(self._config),
            "non_finite_rounds": self._health.non_finite_rounds,
            "memory_options": self._memory_options,
            "windows": self._windows,
            "client_log_size": self._log.size,
        }
        tensors = process_state.to_arrays(self.trainer.process, self.state)
        content = self._recorder.results.content
        memories = self.trainer.memories.items() if self.trainer.memories else ()
        with interrupts.deferred():
            checkpoint = checkpoints.Checkpoint(self.round_num, tensors, content, facts, memories)
            checkpoints.save(self._layout.checkpoints, checkpoint)
            self._unsaved = False

    def _publish(self) -> None:
        """After a checkpoint, so that a resumed run never goes back behind a generation."""
        is_due = self._finished or self.round_num % self._config.rounds_per_model == 0
        if self.round_num < 1 or not is_due or not self.trainer.has_global_model:
            return
        latest = self._published
        if latest and latest.round_num >= self.round_num:
            return
        self._save()
        clients = self.trainer.participants(
            range(latest.round_num + 1 if latest else 1, self.round_num + 1)
        )
        facts = generations.describe(self._config, self._corpus, self.rows[-1])
        with interrupts.deferred():
            self._published = generations.publish(
                self._layout, latest, facts | self._digests, self.weights, clients
            )

    def _restore(self, saved: checkpoints.Checkpoint) -> list[Row]:
        self.state = process_state.from_arrays(self.trainer.process, saved.state)
        self.round_num, self._health = saved.round_num, Health(saved.facts["non_finite_rounds"])
        if self.trainer.memories:
            self.trainer.memories.update(saved.memories)
        if saved.facts["memory_options"] == self._memory_options:  # Else they say nothing here.
            for phase, windows in self.trainer.windows.items():
                windows.restore(saved.facts["windows"][phase])
        # With --total_rounds changed, the saved round may have become, or ceased to be, the last.
        *rows, last = results.parse(saved.results)
        if not self._evaluates_in(self.round_num):
            last = {name: value for name, value in last.items() if not _is_evaluation(name)}
        elif "eval/loss" not in last:
            last = self.trainer.evaluate(self.state).row | last
        return [*rows, last]


def _is_evaluation(column: str) -> bool:
    return column.partition("/")[0] in SPLITS or column == "time/eval_s"
