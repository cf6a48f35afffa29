"""Scores the model on each held-out split, by example and by client."""

import contextlib
import functools
import math
import re
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_federated as tff

from fedsim.algorithms import evaluation
from fedsim.algorithms.aggregation.attack import is_attacker
from fedsim.algorithms.aggregation.attack_success import AttackSuccess, SuccessTally
from fedsim.algorithms.setup import Setup
from fedsim.base import parts, user_code
from fedsim.base.errors import InputError
from fedsim.data.corpus import Corpus, Split
from fedsim.metrics.client_scores import ClientScores
from fedsim.metrics.columns import PERSONALIZED
from fedsim.metrics.metric_set import MetricSet
from fedsim.runtime.clients import Examples, Vectors
from fedsim.training.cohorts import ExtraInput, SplitCohort
from fedsim.training.config import RunConfig
from fedsim.training.health import NothingFitsError
from fedsim.training.personal_models import OwnModels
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
}
_SPLITS |= {PERSONALIZED[name]: split for name, split in _SPLITS.items()}
_VALUES_A_PASS = 2**22
_MOST_VALUES_OF_A_CLIENT = 2**28


def is_evaluation(column: str) -> bool:
    """Whether only the rounds that evaluate have this column."""
    return column.partition("/")[0] in _SPLITS or column == "time/eval_s"


class Evaluator:
    """Scores the global model, and with `own_models` each client's personal one.

    Where there is no global model, the personal ones are scored once, under both names.
    """

    def __init__(
        self,
        config: RunConfig,
        corpus: Corpus,
        setup: Setup,
        weights_type: tff.Type,
        state_type: tff.Type,
        own_models: OwnModels | None,
    ):
        self._config = config
        self._corpus = corpus
        self._setup = setup
        self._weights_type = weights_type
        self._state_type = state_type
        self._own_models = own_models
        self._has_global_model = own_models is None or own_models.has_global_model
        self.metrics = MetricSet(
            corpus.task,
            setup.model.variational,
            config.eval_metrics,
            setup.metrics.objective.for_evaluation(),
            setup.model,
        )
        self._success = AttackSuccess.of(setup)
        names = list(PERSONALIZED)
        if own_models and own_models.has_global_model:
            names += PERSONALIZED.values()
        elif config.finetune_epochs:
            names.append("personalized")
        self._splits: dict[str, Split] = {
            name: split for name in names if (split := getattr(corpus, _SPLITS[name])) is not None
        }
        self.windows = {name: ClientWindows(config.min_window, share=True) for name in self._splits}
        self._numbers_in_training: dict[str, np.ndarray] = {}
        self._passes = {name: self._plan_passes(split) for name, split in self._splits.items()}

    def evaluate(self, weights: tff.learning.models.ModelWeights, state: Any) -> Outcome:
        """Runs every evaluation. `weights` are those that the server's `state` holds."""
        started = time.perf_counter()
        outcomes = [
            self._evaluate(name, self._at_server(name, weights, state)) for name in self._splits
        ]
        row = {column: value for outcome in outcomes for column, value in outcome.row.items()}
        row["window/shrinks"] = sum(outcome.row["window/shrinks"] for outcome in outcomes)
        row["time/eval_s"] = time.perf_counter() - started
        events = [event for outcome in outcomes for event in outcome.events]
        return Outcome(row, events, sum((outcome.clients for outcome in outcomes), ()))

    def calls(
        self, weights: tff.learning.models.ModelWeights, state: Any
    ) -> Iterator[tuple[tff.Computation, tuple[Any, SplitCohort]]]:
        """Yields each computation that `evaluate` makes, with arguments that it is given."""
        for name, passes in self._passes.items():
            computation, cohort = self._call(name, passes[0])
            yield computation, (self._at_server(name, weights, state), cohort)

    def _scores_own_models(self, name: str) -> bool:
        is_personal = name in PERSONALIZED.values() or not self._has_global_model
        return is_personal and self._own_models is not None

    def _at_server(self, name: str, weights: tff.learning.models.ModelWeights, state: Any) -> Any:
        return state if self._scores_own_models(name) else weights

    def _evaluate(self, name: str, at_server: Any) -> Outcome:
        split = self._splits[name]
        scores = ClientScores(self.metrics)
        successes = SuccessTally(self._possible_victims(name)) if self._success else None
        events = []
        num_shrinks = 0
        for clients in self._passes[name]:
            computation, cohort = self._call(name, clients)
            with self._own_metrics_blamed():
                evaluated = computation(at_server, cohort)
                scores.add(successes.take_from(evaluated) if successes else evaluated)
            cohort.windows.finish()
            num_shrinks += len(cohort.windows.shrinks)
            events += cohort.events(name)
        if not len(scores.clients):
            raise NothingFitsError.of(self._config)
        for client in scores.non_finite_clients:
            events.append(ClientEvent(name, split.ids[client], "non_finite_score"))
        names = [name] if self._has_global_model else [name, PERSONALIZED[name]]
        summary = {**scores.summary(), **(successes.summary() if successes else {})}
        row: Row = {"window/shrinks": num_shrinks} | flatten(dict.fromkeys(names, summary))
        if not self._config.record_clients:
            return Outcome(row, events)
        table = ClientTable(
            split="test" if name == "eval" else name,
            ids=[split.ids[client] for client in scores.clients.tolist()],
            num_examples=scores.by_client("num_examples"),
            scores={column: scores.by_client(column) for column in self.metrics.named},
        )
        copies = (table._replace(split=other) for other in names[1:])
        return Outcome(row, events, (table, *copies))

    def _possible_victims(self, name: str) -> np.ndarray:
        """Returns for each client whether an attack's success on it counts.

        It is no success that an attacker's own model does what the attacker wants.
        """
        numbers = self._number_in_training(name)
        if name in PERSONALIZED and self._has_global_model:
            return np.ones(len(numbers), bool)
        return (numbers < 0) | ~is_attacker(self._config, self._setup.num_clients)[numbers]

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
        if self._scores_own_models(name):
            computation = self._of_own_models
            extra_input = self._inputs_of_own_models(name)
        elif name == "personalized":
            computation = self._after_finetuning
            extra_input = ExtraInput(
                lambda members: self._training_data(name, members, members), self._mean_client_bytes
            )
        else:
            computation = self._of_global_model
        split = self._splits[name]
        batching = Batching(self._config.eval_batch_size, self.windows[name])
        return computation, SplitCohort(split, self._corpus.task, clients, batching, extra_input)

    def _inputs_of_own_models(self, name: str) -> ExtraInput | None:
        own = self._own_models
        assert own
        if not own.graphs.input_types:
            return None

        def describe(clients: np.ndarray) -> list[Examples | Vectors]:
            numbers = self._number_in_training(name)[clients]
            return own.inputs(numbers, lambda: self._training_data(name, clients, numbers))

        examples_bytes = self._mean_client_bytes if own.graphs.needs_examples else 0
        return ExtraInput(describe, own.bytes_a_client + examples_bytes)

    @functools.cached_property
    def _of_global_model(self) -> tff.Computation:
        return evaluation.of_global_model(
            self._setup.model, self.metrics, self._weights_type, self._success
        )

    @functools.cached_property
    def _of_own_models(self) -> tff.Computation:
        assert self._own_models
        with parts.blamed("algorithm", self._config.algorithm):
            return evaluation.of_personal_models(
                self._own_models.graphs, self.metrics, self._state_type, self._success
            )

    @functools.cached_property
    def _after_finetuning(self) -> tff.Computation:
        return evaluation.after_finetuning(
            self._setup, self.metrics, self._weights_type, self._success
        )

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

    def _training_data(self, name: str, clients: np.ndarray, known_as: np.ndarray) -> Examples:
        """Returns the training examples of an evaluation's clients, under these numbers."""
        train = self._corpus.train
        numbers = self._number_in_training(name)[clients]
        mode = "whole" if self._setup.model.mixes_examples else "accumulate"
        batching = Batching(self._config.batch_size, self.windows[name], mode)
        batches = batching.of(clients, np.where(numbers >= 0, train.sizes[numbers], 0))
        return Examples(train, numbers, known_as, batches)
