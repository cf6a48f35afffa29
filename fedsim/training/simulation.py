"""Takes a run from one state to the next, and to and from a checkpoint. It writes no output."""

import functools
from pathlib import Path

import numpy as np
import tensorflow as tf
import tensorflow_federated as tff

from fedsim.data.corpus import Corpus
from fedsim.runtime.interface import Runtime
from fedsim.training import health, initial_model, last_checks, process_state
from fedsim.training.config import RunConfig, definition
from fedsim.training.evaluator import is_evaluation
from fedsim.training.outputs import results
from fedsim.training.outputs.checkpoints import Checkpoint, restore_clients
from fedsim.training.outputs.state_files import SavedStates
from fedsim.training.rows import Outcome, Row
from fedsim.training.run_state import NOT_STARTED, RunState
from fedsim.training.stopping import Best, Stopping
from fedsim.training.trainer import Trainer

# What a run has learnt about its windows holds only while these stay the same.
_MEMORY_OPTIONS = ("device", "memory_limit_mb", "min_window", "window_mode")


class Simulation:
    """One run's rounds. `scratch` is the folder for what clients keep between them."""

    def __init__(
        self,
        config: RunConfig,
        corpus: Corpus,
        runtime: Runtime,
        scratch: Path,
        checkpoint: Checkpoint | None,
    ):
        self._checkpoint = checkpoint
        # A run goes on as it began, and early releases ignored what a model was compiled with.
        self._uses_compile = checkpoint is None or checkpoint.facts.get("uses_compile", False)
        self._config = config
        self._corpus = corpus
        self._runtime = runtime
        self._memory_options = {name: getattr(config, name) for name in _MEMORY_OPTIONS}
        self.base = initial_model.find_base(config)
        self.trainer = Trainer(config, corpus, scratch, self._uses_compile)
        client_states = self.trainer.client_states
        self._saved_states = SavedStates(client_states) if client_states else None
        self.stopping = Stopping(config, corpus, list(self.trainer.eval_metrics.named))
        self.rows: list[Row] = []  # Of every round so far.

    def start(self) -> RunState:
        """Returns the state to begin from, once the runtime has agreed to the computations."""
        server_state = self.trainer.process.initialize()
        with self.trainer.model.blamed():
            self._runtime.check_runnable(self.trainer.calls(server_state))
        if self._checkpoint:
            return self._restore(self._checkpoint)
        return RunState(NOT_STARTED, server_state)

    def next_round(self, state: RunState) -> RunState:
        """Trains for a round, and evaluates if that is due."""
        round_num = state.round_num + 1
        server_state = state.server_state
        run_health = state.health
        outcome = Outcome({"window/shrinks": 0, **self.trainer.sampler.first_row}, [])
        if round_num > 0:
            server_state, outcome = self.trainer.round(server_state, round_num)
            run_health = run_health.after(outcome)
            if run_health.nothing_fits(self._corpus):
                raise health.NothingFitsError.of(self._config)
        if self._evaluates_in(round_num):
            outcome = _merge(outcome, self.trainer.evaluate(server_state))
        row = {"round_num": round_num, **outcome.row}
        best = self.stopping.best_after(state.best, row)
        return RunState(
            round_num,
            server_state,
            row,
            outcome.events,
            outcome.clients,
            best,
            is_last=self._is_last(row, best),
            health=run_health,
            windows={phase: windows.to_json() for phase, windows in self.trainer.windows.items()},
        )

    def accept(self, state: RunState) -> RunState:
        """Makes a round final and returns it, or raises `DivergedError` if it is not sound."""
        self.rows.append(state.row)
        if cause := self._divergence(state):
            raise health.diverged(state.round_num, cause, self._corpus)
        self.trainer.commit()
        return state

    def final_warnings(self, state: RunState) -> list[str]:
        """Returns the reasons to distrust a finished run, or raises if it ended in divergence."""
        # A private run is checked only now, so that which models exist does not depend on it.
        if self._config.is_private and (cause := health.divergence_at_the_end(self.rows)):
            raise health.diverged(state.round_num, cause, self._corpus)
        if state.round_num < 1:
            return []
        weights = self.weights(state) if self.trainer.has_global_model else None
        window = self._config.eval_batch_size
        return last_checks.warnings(self._corpus, self.trainer.model, weights, self.rows, window)

    def weights(self, state: RunState) -> tff.learning.models.ModelWeights:
        """Returns the global model as NumPy arrays."""
        return tf.nest.map_structure(np.array, self.trainer.weights(state.server_state))

    def to_checkpoint(self, state: RunState) -> Checkpoint:
        """Returns all that `start` needs to go on from here, but for the outputs' own part."""
        return Checkpoint(
            round_num=state.round_num,
            state=process_state.to_arrays(self.trainer.process, state.server_state),
            results=b"",
            facts={
                "definition": definition(self._config),
                "non_finite_rounds": state.health.non_finite_rounds,
                "memory_options": self._memory_options,
                "windows": state.windows,
                "uses_compile": self._uses_compile,
                **({"base": self.base.to_json()} if self.base else {}),
            },
            client_states=self._saved_states,
            clock=self.trainer.sampler.to_arrays(),
        )

    def _restore(self, checkpoint: Checkpoint) -> RunState:
        trainer = self.trainer
        server_state = process_state.from_arrays(trainer.process, checkpoint.state)
        trainer.sampler.restore(checkpoint.clock)
        if self._saved_states:
            restore_clients(checkpoint, self._saved_states)
        if checkpoint.facts["memory_options"] == self._memory_options:
            for phase, windows in trainer.windows.items():
                windows.restore(checkpoint.facts["windows"][phase])
        # With --total_rounds changed, the saved round may have become, or ceased to be, the last.
        *earlier_rows, row = results.parse(checkpoint.results)
        evaluated = Outcome({}, [])
        if not self._evaluates_in(checkpoint.round_num):
            row = {column: value for column, value in row.items() if not is_evaluation(column)}
        elif "eval/loss" not in row:
            evaluated = trainer.evaluate(server_state)
            row = evaluated.row | row
        self.rows = [*earlier_rows, row]
        best = functools.reduce(self.stopping.best_after, self.rows, None)
        return RunState(
            checkpoint.round_num,
            server_state,
            row,
            clients=evaluated.clients,
            best=best,
            is_last=self._is_last(row, best),
            health=health.Health(checkpoint.facts["non_finite_rounds"]),
        )

    def _evaluates_in(self, round_num: int) -> bool:
        config = self._config
        return round_num % config.rounds_per_eval == 0 or round_num == config.total_rounds

    def _is_last(self, row: Row, best: Best | None) -> bool:
        is_finished = row["round_num"] >= self._config.total_rounds
        return is_finished or self.stopping.reason(row, best) is not None

    def _divergence(self, state: RunState) -> str | None:
        """Returns why there is no use in going on, if there is none."""
        if not self._runtime.all_finite(tf.nest.flatten(self.trainer.weights(state.server_state))):
            return "the weights are no longer finite"
        if self._config.is_private:  # The other causes rest on numbers that no noise covers.
            return None
        if cause := state.health.divergence():
            return cause
        if state.round_num == self._config.total_rounds:
            return health.divergence_at_the_end(self.rows)
        return None


def _merge(trained: Outcome, evaluated: Outcome) -> Outcome:
    shrinks = trained.row["window/shrinks"] + evaluated.row["window/shrinks"]
    row = trained.row | evaluated.row | {"window/shrinks": shrinks}
    return Outcome(row, trained.events + evaluated.events, trained.clients + evaluated.clients)
