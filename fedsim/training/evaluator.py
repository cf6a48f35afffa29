"""Scores the model on each held-out split, by example and by client."""

import contextlib
import functools
import math
import re
import time
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import tensorflow as tf
import tensorflow_federated as tff

from fedsim.algorithms import evaluation
from fedsim.algorithms.fedavg import FedAvg
from fedsim.algorithms.setup import Setup
from fedsim.base import parts, user_code
from fedsim.base.errors import InputError
from fedsim.data.corpus import Corpus, Split
from fedsim.metrics.client_scores import ClientScores
from fedsim.metrics.metric_set import MetricSet
from fedsim.runtime.clients import Examples, Vectors
from fedsim.training.client_state import ClientStates
from fedsim.training.cohorts import ExtraInput, SplitCohort
from fedsim.training.config import RunConfig
from fedsim.training.health import NothingFitsError
from fedsim.training.rows import ClientEvent, ClientTable, Outcome, Row, flatten
from fedsim.windows.by_client import ClientWindows
from fedsim.windows.cohort import Batching
from fedsim.windows.out_of_memory import is_out_of_memory

# Each evaluation's name, which begins the names of its columns, and the split that it scores on.
_SPLITS = {
    "eval": "test",
    "validation": "validation",
    "unseen_test": "unseen_test",
    "unseen_validation": "unseen_validation",
    "personalized": "test",
}
_VALUES_A_PASS = 2**22
_MOST_VALUES_OF_A_CLIENT = 2**28


def is_evaluation(column: str) -> bool:
    """Whether only the rounds that evaluate have this column."""
    return column.partition("/")[0] in _SPLITS or column == "time/eval_s"


class OwnModels(NamedTuple):
    """What gives each client's own model, for an algorithm that has no global one."""

    algorithm: FedAvg
    client_states: ClientStates

    @classmethod
    def of(cls, algorithm: FedAvg, client_states: ClientStates | None) -> Self | None:
        """Returns None if the algorithm has a global model."""
        flag = f"--algorithm={algorithm.setup.config.algorithm}"
        if algorithm.has_global_model:
            if type(algorithm).model_for is not FedAvg.model_for:
                raise InputError(
                    f"{flag}: its model_for() would be ignored, since the global model is scored. "
                    "Set has_global_model = False, or remove the method."
                )
            return None
        if client_states is None:
            raise InputError(
                f"{flag} has no global model, and its clients keep none of their own. Define "
                "memory_like() and model_for()."
            )
        return cls(algorithm, client_states)


class Evaluator:
    """With `own_models`, each client is scored on the model that it keeps."""

    def __init__(
        self,
        config: RunConfig,
        corpus: Corpus,
        setup: Setup,
        weights_type: tff.Type,
        own_models: OwnModels | None,
    ):
        self._config = config
        self._corpus = corpus
        self._setup = setup
        self._weights_type = weights_type
        self._own_models = own_models
        self.metrics = MetricSet(
            corpus.task,
            setup.model.variational,
            config.eval_metrics,
            setup.metrics.objective.for_evaluation(),
            setup.model,
        )
        self._splits: dict[str, Split] = {
            name: split
            for name, part in _SPLITS.items()
            if (split := getattr(corpus, part)) is not None
        }
        if not config.finetune_epochs:
            del self._splits["personalized"]
        self.windows = {name: ClientWindows(config.min_window, share=True) for name in self._splits}
        self._numbers_in_training: dict[str, np.ndarray] = {}
        self._passes = {name: self._plan_passes(split) for name, split in self._splits.items()}

    def evaluate(self, weights: tff.learning.models.ModelWeights) -> Outcome:
        """Runs every evaluation."""
        started = time.perf_counter()
        outcomes = [self._evaluate(name, weights) for name in self._splits]
        row = {column: value for outcome in outcomes for column, value in outcome.row.items()}
        row["window/shrinks"] = sum(outcome.row["window/shrinks"] for outcome in outcomes)
        row["time/eval_s"] = time.perf_counter() - started
        events = [event for outcome in outcomes for event in outcome.events]
        return Outcome(row, events, sum((outcome.clients for outcome in outcomes), ()))

    def calls(self) -> list[tuple[tff.Computation, SplitCohort]]:
        """Returns each computation that `evaluate` makes, with a cohort that it is given."""
        return [self._call(name, passes[0]) for name, passes in self._passes.items()]

    def _evaluate(self, name: str, weights: tff.learning.models.ModelWeights) -> Outcome:
        split = self._splits[name]
        scores = ClientScores(self.metrics)
        events = []
        num_shrinks = 0
        for clients in self._passes[name]:
            computation, cohort = self._call(name, clients)
            with self._own_metrics_blamed():
                scores.add(computation(weights, cohort))
            cohort.windows.finish()
            num_shrinks += len(cohort.windows.shrinks)
            events += cohort.events(name)
        if not len(scores.clients):
            raise NothingFitsError.of(self._config)
        for client in scores.non_finite_clients:
            events.append(ClientEvent(name, split.ids[client], "non_finite_score"))
        row: Row = {"window/shrinks": num_shrinks} | flatten({name: scores.summary()})
        if not self._config.record_clients:
            return Outcome(row, events)
        table = ClientTable(
            split="test" if name == "eval" else name,
            ids=[split.ids[client] for client in scores.clients.tolist()],
            num_examples=scores.by_client("num_examples"),
            scores={column: scores.by_client(column) for column in self.metrics.named},
        )
        return Outcome(row, events, (table,))

    def _plan_passes(self, split: Split) -> list[np.ndarray]:
        """Returns the clients of each call, so that what one call returns is of bounded size."""
        clients = np.flatnonzero(split.sizes)
        if not self.metrics.chosen:
            return [clients]
        values = np.full(len(clients), self.metrics.size)
        if self.metrics.streaming:
            values += split.sizes[clients] * math.prod(self._corpus.task.output_shape)
        if self.metrics.streaming and values.max(initial=0) > _MOST_VALUES_OF_A_CLIENT:
            raise InputError(
                f"The metric {next(iter(self.metrics.streaming))} needs all of a client's outputs, "
                f"and those of {split.ids[clients[values.argmax()]]!r} are over 1 GiB. Remove it, "
                "or write it as a fedsim.Metric."
            )
        number_of_pass = (values.cumsum() - values) // _VALUES_A_PASS
        return np.split(clients, np.flatnonzero(np.diff(number_of_pass)) + 1)

    @contextlib.contextmanager
    def _own_metrics_blamed(self) -> Iterator[None]:
        """Reports an operation that fails as it runs, if a user's metric may have made it."""
        try:
            yield
        except tf.errors.OpError as error:
            own = [name for name in self._config.eval_metrics if user_code.is_reference(name)]
            if not own or is_out_of_memory(error):
                raise
            cause = re.sub(r"\{\{.*?\}\}", "", error.message).strip().partition("\n")[0]
            raise InputError(
                f"Evaluation with --eval_metrics={','.join(own)} failed as it ran: {cause}"
            ) from error

    def _call(self, name: str, clients: np.ndarray) -> tuple[tff.Computation, SplitCohort]:
        extra_input = None
        if name == "personalized":
            computation = self._after_finetuning
            extra_input = ExtraInput(self._training_data, self._mean_client_bytes)
        elif self._own_models:
            computation = self._of_own_models
            states = self._own_models.client_states
            numbers = self._number_in_training(name)
            extra_input = ExtraInput(
                lambda members: Vectors(states.load, numbers[members]), states.bytes_a_client
            )
        else:
            computation = self._of_global_model
        split = self._splits[name]
        batching = Batching(self._config.eval_batch_size, self.windows[name])
        return computation, SplitCohort(split, self._corpus.task, clients, batching, extra_input)

    @functools.cached_property
    def _of_global_model(self) -> tff.Computation:
        return evaluation.of_global_model(self._setup.model, self.metrics, self._weights_type)

    @functools.cached_property
    def _of_own_models(self) -> tff.Computation:
        assert self._own_models
        algorithm, states = self._own_models
        with parts.blamed("algorithm", self._config.algorithm):
            return evaluation.of_own_models(
                algorithm, self.metrics, self._weights_type, states.size
            )

    @functools.cached_property
    def _after_finetuning(self) -> tff.Computation:
        return evaluation.after_finetuning(self._setup, self.metrics, self._weights_type)

    @property
    def _mean_client_bytes(self) -> int:
        return int(4 * np.prod(self._corpus.task.input_shape) * self._corpus.train.sizes.mean())

    def _number_in_training(self, name: str) -> np.ndarray:
        """Returns, for each client of an evaluation, its number in the training split, or -1."""
        if name not in self._numbers_in_training:
            numbers = {client: number for number, client in enumerate(self._corpus.train.ids)}
            found = [numbers.get(client, -1) for client in self._splits[name].ids]
            self._numbers_in_training[name] = np.array(found)
        return self._numbers_in_training[name]

    def _training_data(self, clients: np.ndarray) -> Examples:
        """Returns what these clients of the test split fine-tune on."""
        train = self._corpus.train
        numbers = self._number_in_training("personalized")[clients]
        mode = "whole" if self._setup.model.mixes_examples else "accumulate"
        batching = Batching(self._config.batch_size, self.windows["personalized"], mode)
        batches = batching.of(clients, np.where(numbers >= 0, train.sizes[numbers], 0))
        return Examples(train, numbers, clients, batches)
