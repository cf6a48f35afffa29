"""Scores the model on each held-out split, by example and by client."""

import functools
import time
from typing import Any

import numpy as np

from fedsim.algorithms import evaluation, objective
from fedsim.algorithms.setup import Setup
from fedsim.base.model import Model
from fedsim.data.corpus import Corpus, Split
from fedsim.runtime.clients import Examples, Vectors
from fedsim.training.client_state import Memories
from fedsim.training.cohorts import Companion, SplitCohort
from fedsim.training.config import RunConfig, nothing_fits
from fedsim.training.outputs.client_log import Event
from fedsim.training.outputs.results import Row, flatten
from fedsim.windows.by_client import ClientWindows
from fedsim.windows.cohort import Batching

# The first part of a column's name, and the split that it is about.
SPLITS = {
    "eval": "test",
    "validation": "validation",
    "unseen_test": "unseen_test",
    "unseen_validation": "unseen_validation",
    "personalized": "test",
}


def non_finite_clients(rows: np.ndarray) -> list[int]:
    return sorted(rows[~np.isfinite(rows).all(axis=1), -1].astype(int).tolist())


def summarise(corpus: Corpus, model: Model, rows: np.ndarray) -> dict[str, Any]:
    """From what an evaluation returns for each client.

    Clients whose loss is not finite are counted and left out, unless there are no others.
    """
    is_finite = np.isfinite(rows).all(axis=1)
    if is_finite.all():
        return _summary(corpus, model, rows)
    with np.errstate(invalid="ignore"):
        summary = _summary(corpus, model, rows[is_finite] if is_finite.any() else rows)
    return summary | {"non_finite_clients": int(np.count_nonzero(~is_finite))}


def _summary(corpus: Corpus, model: Model, rows: np.ndarray) -> dict[str, Any]:
    task, totals = corpus.task, rows.T.copy()
    scores, labels, examples = totals[1:4]
    scores *= corpus.task.target_scale
    by_client = scores[labels > 0] / labels[labels > 0]
    worst, tenth = np.quantile(by_client, (1, 0.9) if task.kind == "regression" else (0, 0.1))
    return objective.means(task, totals.sum(axis=1), model.variational) | {
        "num_examples": int(examples.sum()),
        "by_client": {"mean": by_client.mean(), "p10": tenth, "worst": worst},
    }


class Evaluator:
    """With `own_models`, each client is scored on the model that it keeps."""

    def __init__(
        self,
        config: RunConfig,
        corpus: Corpus,
        setup: Setup,
        weights_type: Any,
        own_models: Memories | None,
    ):
        self._config, self._corpus, self._own_models = config, corpus, own_models
        self._arguments = setup, weights_type
        splits = {name: getattr(corpus, split) for name, split in SPLITS.items()}
        splits["personalized"] = splits["personalized"] if config.finetune_epochs else None
        self._splits = {name: split for name, split in splits.items() if split is not None}
        self.windows = {name: ClientWindows(config.min_window, share=True) for name in self._splits}
        self._in_train: dict[str, np.ndarray] = {}

    def __call__(self, weights: Any) -> tuple[Row, list[Event]]:
        started, events = time.perf_counter(), []
        row: Row = {"window/shrinks": 0}
        for name, split in self._splits.items():
            compute, cohort = self._call(name)
            totals = np.asarray(compute(weights, cohort))
            if len(cohort.windows.skipped) == np.count_nonzero(split.sizes):
                raise nothing_fits(self._config)
            cohort.windows.finish()
            row |= flatten({name: summarise(self._corpus, self._arguments[0].model, totals)})
            row["window/shrinks"] += len(cohort.windows.shrinks)
            events += cohort.events(name)
            left_out = non_finite_clients(totals)
            events += [Event(name, split.ids[client], "non_finite_score") for client in left_out]
        return row | {"time/eval_s": time.perf_counter() - started}, events

    def calls(self) -> list[tuple[Any, SplitCohort]]:
        """Returns each computation that an evaluation makes, with its cohort."""
        return [self._call(name) for name in self._splits]

    def _call(self, name: str) -> tuple[Any, SplitCohort]:
        split = self._splits[name]
        clients = np.flatnonzero(split.sizes)
        batching = Batching(self._config.eval_batch_size, self.windows[name])
        compute, companion = self._method(name)
        return compute, SplitCohort(split, self._corpus.task, clients, batching, companion)

    def _method(self, name: str) -> tuple[Any, Companion | None]:
        if name == "personalized":
            return self._after_finetuning, Companion(self._training_data, self._mean_client_bytes)
        if memories := self._own_models:
            own = Companion(
                lambda c: Vectors(memories.load, self._places(name)[c]), 4 * memories.size
            )
            return self._of_own_models, own
        return self._of_global_model, None

    @functools.cached_property
    def _of_global_model(self) -> Any:
        return evaluation.of_global_model(*self._arguments)

    @functools.cached_property
    def _of_own_models(self) -> Any:
        assert self._own_models
        return evaluation.of_own_models(*self._arguments, self._own_models.size)

    @functools.cached_property
    def _after_finetuning(self) -> Any:
        return evaluation.after_finetuning(*self._arguments)

    @property
    def _mean_client_bytes(self) -> int:
        return int(4 * np.prod(self._corpus.task.input_shape) * self._corpus.train.sizes.mean())

    def _places(self, name: str) -> np.ndarray:
        """The number of each client of a split among those that train, or -1."""
        if name not in self._in_train:
            numbers = {client: i for i, client in enumerate(self._corpus.train.ids)}
            self._in_train[name] = np.array([numbers.get(c, -1) for c in self._splits[name].ids])
        return self._in_train[name]

    def _training_data(self, clients: np.ndarray) -> Examples:
        train: Split = self._corpus.train
        places = self._places("personalized")[clients]
        mode = "whole" if self._arguments[0].model.mixes_examples else "accumulate"
        batching = Batching(self._config.batch_size, self.windows["personalized"], mode)
        batches = batching.of(clients, np.where(places >= 0, train.sizes[places], 0))
        return Examples(train, places, clients, batches)
