"""Trains and evaluates one round at a time, in the current TFF context. It records nothing."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import tensorflow_federated as tff

from fedsim.algorithms.aggregation.attack import is_attacker
from fedsim.algorithms.fedavg import FedAvg
from fedsim.algorithms.process import choose_algorithm, has_personal_models
from fedsim.algorithms.setup import Setup
from fedsim.clock.selection.selection import Selection
from fedsim.data.class_counts import class_counts
from fedsim.data.corpus import Corpus, Split
from fedsim.metrics.choosing_loss import choose_objective
from fedsim.models.loading import build_model
from fedsim.training import frozen_features, initial_model, scheduling
from fedsim.training.client_state import ClientStates
from fedsim.training.cohort_sampling import CohortSampler, ExamplePool, Sampler, sampling_rate
from fedsim.training.cohorts import Assignments, SplitCohort
from fedsim.training.config import RunConfig, resolve
from fedsim.training.evaluator import Evaluator
from fedsim.training.fedavg_process import FedAvgDriver
from fedsim.training.personal_models import OwnModels
from fedsim.training.rows import ClientEvent, ClientTable, Outcome
from fedsim.training.user_process import UserProcessDriver
from fedsim.windows.by_client import ClientWindows
from fedsim.windows.cohort import Batching

if TYPE_CHECKING:
    from fedsim.algorithms.aggregation.privacy import Accountant

# Every round has these columns, whatever the process reports.
_UNEVENTFUL = {"clients/non_finite": 0, "clients/out_of_memory": 0, "window/shrinks": 0}


class Trainer:
    """Builds the model and the process. `scratch` is the folder for what clients keep.

    The `state` that its methods take is that of the TFF process, of whatever structure that has.
    """

    def __init__(
        self,
        config: RunConfig,
        corpus: Corpus,
        scratch: Path | None = None,
        uses_compile: bool = True,
    ):
        config = resolve(config, corpus)
        self._config = config
        self.accountant = _accountant(config, corpus)
        self.model = build_model(config, corpus.task)
        if not uses_compile:
            self.model.compiled = ()
        counts = _class_counts(corpus) if config.balances_classes else None
        self.start = initial_model.find(config)
        start = initial_model.weights(self.start, self.model, corpus) if self.start else None
        trained_model, corpus = frozen_features.in_place_of_examples(config, self.model, corpus)
        self._corpus = corpus
        self.objective = choose_objective(config, corpus.task, trained_model, counts)
        setup = Setup(
            config,
            trained_model,
            corpus.task,
            num_clients=len(corpus.train.sizes),
            _num_examples=int(corpus.train.sizes.sum()),
            clients_per_round=config.clients_per_round or 0,
            noise_multiplier=self.accountant.noise_multiplier if self.accountant else 0,
            _objective=self.objective,
            _start=start,
        )
        algorithm = choose_algorithm(setup)
        windows = ClientWindows(config.min_window, share=config.window_mode == "accumulate")
        self.batching = Batching(config.batch_size, windows, self._window_mode(config))

        selection = scheduling.build_selection(setup)
        self._driver: FedAvgDriver | UserProcessDriver
        self.client_states: ClientStates | None = None
        self._own_models = None
        if isinstance(algorithm, FedAvg):
            self._driver = FedAvgDriver(algorithm, self.batching, scratch, selection.uses_losses)
            self.client_states = self._driver.client_states
            if has_personal_models(algorithm):
                self._own_models = OwnModels(algorithm, corpus.train, self.client_states)
        else:
            self._driver = UserProcessDriver(algorithm, setup, config, selection.uses_losses)
        self.sampler = self._choose_sampler(algorithm, selection)
        self.process = self._driver.process
        own = self._own_models
        self.has_personal_models = own is not None
        self.has_global_model = own is None or own.has_global_model
        self.personal_notes = own.notes(corpus) if own else []
        weights_type = self._driver.weights_type
        state_type = self.process.state_type.member
        self._evaluator = Evaluator(config, corpus, setup, weights_type, state_type, own)
        self.eval_metrics = self._evaluator.metrics
        self.windows = {"train": windows, **self._evaluator.windows}

    def round(self, state: Any, round_num: int) -> tuple[Any, Outcome]:
        """Draws the round's clients, and trains on them."""
        draw = self.sampler.draw(round_num, state)
        state, outcome = self.train(state, draw.clients, round_num, draw.split, draw.assignments)
        row = outcome.row | draw.row | self.sampler.finish(outcome)
        if self.accountant:
            row["privacy/epsilon"] = self.accountant.epsilon(round_num)
            row["privacy/noise_multiplier"] = self.accountant.noise_multiplier
        if not self._config.record_clients:
            return state, Outcome(row, outcome.events)
        ids = [draw.split.ids[client] for client in draw.clients.tolist()]
        cohort = ClientTable("train", ids, draw.split.sizes[draw.clients], scores={})
        return state, Outcome(row, outcome.events, (cohort,))

    def train(
        self,
        state: Any,
        clients: np.ndarray,
        round_num: int = 1,
        split: Split | None = None,
        assignments: Assignments | None = None,
    ) -> tuple[Any, Outcome]:
        """Trains on these clients, which by default are of the corpus's training split."""
        started = time.perf_counter()
        split = split or self._corpus.train
        empty_clients = clients[split.sizes[clients] == 0].tolist()
        events = [ClientEvent("train", split.ids[client], "empty") for client in empty_clients]
        state, outcome = self._driver.step(state, split, clients, round_num, assignments)
        row = _UNEVENTFUL | outcome.row | {"time/train_s": time.perf_counter() - started}
        return state, outcome._replace(row=row, events=events + outcome.events)

    def commit(self) -> None:
        """Makes the latest round final, so that a checkpoint holds it."""
        if self.client_states:
            self.client_states.commit()
        self.sampler.commit()

    def evaluate(self, state: Any) -> Outcome:
        """Scores the model on every held-out split."""
        return self._evaluator.evaluate(self.weights(state), state)

    def weights(self, state: Any) -> tff.learning.models.ModelWeights:
        """Returns the global model that the state holds."""
        return self._driver.weights(state)

    def personal_models(self, state: Any) -> Iterator[tuple[str, tff.learning.models.ModelWeights]]:
        """Yields the id and the personal model of each training client, if they have any."""
        if self._own_models:
            yield from self._own_models.each(state, self.batching)

    def participants(self, rounds: range) -> np.ndarray:
        """Returns the clients that took part in any of these rounds."""
        return self.sampler.participants(rounds)

    def attackers(self) -> list[str]:
        """Returns the ids of the clients that attack."""
        train = self._corpus.train
        numbers = np.flatnonzero(is_attacker(self._config, len(train.sizes)))
        return [train.ids[number] for number in numbers.tolist()]

    def calls(self, state: Any) -> Iterator[tuple[tff.Computation, tuple[Any, SplitCohort]]]:
        """Yields each computation over clients that the run makes, with arguments like its own."""
        draw = self.sampler.example(state)
        cohort = SplitCohort(draw.split, self._corpus.task, draw.clients, self.batching)
        if isinstance(self._driver, FedAvgDriver):
            cohort = self._driver.cohort(draw.split, draw.clients, draw.assignments)
        yield self.process.next, (state, cohort)
        yield from self._evaluator.calls(self.weights(state), state)

    def _choose_sampler(self, algorithm: object, selection: Selection) -> Sampler:
        train = self._corpus.train
        if isinstance(algorithm, FedAvg) and algorithm.pools_examples:
            return ExamplePool(self._config, train)
        if not self._config.needs_schedule:
            return CohortSampler(self._config, train)
        return scheduling.build_sampler(
            self._config,
            train,
            selection,
            self._driver.costs,
            self._driver.download,
            clients_keep_state=self.client_states is not None,
        )

    def _window_mode(self, config: RunConfig) -> str:
        if self.model.mixes_examples and config.window_mode == "accumulate":
            return "whole"
        return config.window_mode


def _class_counts(corpus: Corpus) -> np.ndarray | None:
    """Returns the training examples of each class, or those without and with each label."""
    if corpus.task.kind not in ("classification", "multi_label"):
        return None
    counts, num_examples = class_counts(corpus)
    return np.stack([num_examples - counts, counts]) if corpus.task.label_shape else counts


def _accountant(config: RunConfig, corpus: Corpus) -> "Accountant | None":
    if not config.is_private:
        return None
    from fedsim.algorithms.aggregation.privacy import Accountant  # It is slow to import.

    return Accountant(config, sampling_rate(config, corpus.train), config.total_rounds)
