"""Trains and evaluates one round at a time, in the current TFF context. It records nothing."""

import contextlib
import dataclasses
import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fedsim.algorithms import process
from fedsim.algorithms.centralized import Centralized
from fedsim.algorithms.fedavg import FedAvg
from fedsim.algorithms.local_only import LocalOnly
from fedsim.algorithms.setup import Setup
from fedsim.base import user_code
from fedsim.data.corpus import Corpus, Split
from fedsim.models.config import build_model
from fedsim.runtime.clients import Vectors
from fedsim.training import cohort_sampling
from fedsim.training.client_state import Memories
from fedsim.training.cohorts import Companion, SplitCohort
from fedsim.training.config import RunConfig, resolve
from fedsim.training.evaluator import Evaluator
from fedsim.training.outputs.client_log import Event
from fedsim.training.outputs.results import Row, flatten
from fedsim.training.user_process import OwnProcess
from fedsim.windows.by_client import ClientWindows
from fedsim.windows.cohort import Batching

_QUIET_ROUND = {"clients/non_finite": 0, "clients/out_of_memory": 0, "window/shrinks": 0}


@dataclasses.dataclass(frozen=True)
class Outcome:
    row: Row
    events: list[Event]


class Trainer:
    """`scratch` is the folder for what clients keep between rounds."""

    def __init__(self, config: RunConfig, corpus: Corpus, scratch: Path | None = None):
        self._config, self._corpus = resolve(config, corpus), corpus
        sizes, self._cohort = corpus.train.sizes, self._config.clients_per_round or 0
        self.privacy = self._own = self._pool = self.memories = None
        if config.is_private:
            from fedsim.algorithms.aggregation.privacy import Privacy  # Slow to import.

            self.privacy = Privacy(config, self._cohort / len(sizes), config.total_rounds)
        self.model = model = build_model(config, corpus.task)
        noise = self.privacy.noise_multiplier if self.privacy else 0
        setup = Setup(config, model, corpus.task, len(sizes), int(sizes.sum()), self._cohort, noise)
        algorithm = process.choose(setup)
        if isinstance(algorithm, FedAvg):
            with self._blame():
                self.process = process.build(algorithm)
            weights_type = self.process.state_type.member.global_model_weights
            if size := process.memory_size(algorithm, weights_type):
                self.memories = Memories(size, scratch)
        else:
            self.process, self._own = algorithm, OwnProcess(algorithm, config, setup)
            weights_type = self._own.weights_type
        if isinstance(algorithm, Centralized):
            self._pool = cohort_sampling.Pool(corpus.train, self._cohort)
        self.has_global_model = not isinstance(algorithm, LocalOnly)
        own_models = None if self.has_global_model else self.memories
        self._evaluator = Evaluator(config, corpus, setup, weights_type, own_models)
        mode = config.window_mode
        windows = ClientWindows(config.min_window, share=mode == "accumulate")
        mode = "whole" if model.mixes_examples and mode == "accumulate" else mode
        self._batching = Batching(config.batch_size, windows, mode)
        self.windows = {"train": windows, **self._evaluator.windows}

    def _blame(self) -> contextlib.AbstractContextManager[None]:
        name = self._config.algorithm
        is_users = user_code.is_reference(name)
        return user_code.blamed("algorithm", name) if is_users else contextlib.nullcontext()

    def round(self, state: Any, number: int) -> tuple[Any, Outcome]:
        """Draws the round's clients, and trains on them."""
        config, row = self._config, {}
        if self._pool:
            return self.train(state, np.array([0]), number, self._pool.draw(config.seed, number))
        if privacy := self.privacy:
            row["privacy/epsilon"] = privacy.epsilon(number)
            row["privacy/noise_multiplier"] = privacy.noise_multiplier
        drawn, clients = self._draw(number)
        state, outcome = self.train(state, clients, number)
        row["clients/dropped"] = len(drawn) - len(clients)
        return state, Outcome(outcome.row | row, outcome.events)

    def _draw(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        """The clients that a round draws, and those of them that take part."""
        seed, population = self._config.seed, len(self._corpus.train.sizes)
        if self.privacy:
            drawn = cohort_sampling.poisson_sample(
                seed, number, population, self.privacy.sampling_rate
            )
        else:
            drawn = cohort_sampling.sample(seed, number, population, self._cohort)
        return drawn, cohort_sampling.drop_out(
            seed, number, drawn, self._config.client_dropout_rate
        )

    def participants(self, rounds: range) -> np.ndarray:
        """The clients that took part in any of these rounds."""
        took_part = np.full(len(self._corpus.train.sizes), self._pool is not None)
        for number in rounds:
            took_part[self._draw(number)[1]] = True
        return np.flatnonzero(took_part)

    def train(
        self, state: Any, clients: np.ndarray, number: int = 1, split: Split | None = None
    ) -> tuple[Any, Outcome]:
        started, split = time.perf_counter(), split or self._corpus.train
        empty = clients[split.sizes[clients] == 0].tolist()
        events = [Event("train", split.ids[client], "empty") for client in empty]
        if self._own:
            state, row = self._own.step(state, split, clients, number)
        else:
            state, row = self._step(state, split, clients, events)
        row = _QUIET_ROUND | row | {"time/train_s": time.perf_counter() - started}
        if "train/mean_absolute_error" in row:
            row["train/mean_absolute_error"] *= self._corpus.task.target_scale
        return state, Outcome(row, events)

    def _step(
        self, state: Any, split: Split, clients: np.ndarray, events: list[Event]
    ) -> tuple[Any, Row]:
        cohort = self.cohort(split, clients)
        state, metrics, *kept = self.process.next(state, cohort)
        cohort.windows.finish()
        if memories := self.memories:
            pairs = zip(cohort.clients.tolist(), kept[0], strict=True)
            memories.propose({client: vector for client, vector in pairs if vector is not None})
        non_finite = sorted(np.asarray(metrics.pop("non_finite_clients")).tolist())
        events += [Event("train", split.ids[client], "non_finite") for client in non_finite]
        events += cohort.events("train")
        row = flatten(metrics) | {
            "clients/out_of_memory": len(cohort.windows.skipped),
            "window/shrinks": len(cohort.windows.shrinks),
            "window/min_size": cohort.windows.min_size,
        }
        if cohort.min_lanes is not None:
            row["window/min_lanes"] = cohort.min_lanes
        return state, row

    def cohort(self, split: Split, clients: np.ndarray) -> SplitCohort:
        companion = None
        if memories := self.memories:
            companion = Companion(lambda c: Vectors(memories.load, c), 4 * memories.size)
        usual_size = self._cohort
        if self.privacy:  # The size of a private cohort is drawn, with about this deviation.
            usual_size += math.ceil(3 * math.sqrt(self._cohort))
        usual_size = min(usual_size, len(split.sizes))
        return SplitCohort(split, self._corpus.task, clients, self._batching, companion, usual_size)

    def calls(self, state: Any) -> Iterator[tuple[Any, tuple[Any, SplitCohort]]]:
        """Yields each computation over clients that the run makes, with arguments like its own."""
        split, clients = self._corpus.train, self._draw(1)[0]
        if self._pool:
            split = self._pool.draw(self._config.seed, 1)
        if self._pool or not len(clients):
            clients = np.array([0])
        yield self.process.next, (state, self.cohort(split, clients))
        for computation, cohort in self._evaluator.calls():
            yield computation, (self.weights(state), cohort)

    def evaluate(self, state: Any) -> Outcome:
        return Outcome(*self._evaluator(self.weights(state)))

    def weights(self, state: Any) -> Any:
        return self._own.weights(state) if self._own else state.global_model_weights
