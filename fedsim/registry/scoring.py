"""Scores a published model on clients, as a run's own evaluation does."""

import json
from typing import Any

import numpy as np
import tensorflow_federated as tff

from fedsim.algorithms import evaluation
from fedsim.algorithms.setup import Setup
from fedsim.base.errors import InputError
from fedsim.base.model import Model
from fedsim.data.corpus import Split
from fedsim.registry.loading import model_of
from fedsim.training.cohorts import SplitCohort
from fedsim.training.outputs.generations import Generation
from fedsim.windows.by_client import ClientWindows
from fedsim.windows.cohort import Batching

ModelWeights = tff.learning.models.ModelWeights


class Scorer:
    """It works in the current TFF context, and traces once for all the generations of a run."""

    def __init__(self) -> None:
        self._traced: dict[str, tuple[Model, Any]] = {}

    def model(self, generation: Generation) -> Model:
        return self._trace(generation)[0]

    def __call__(self, generation: Generation, split: Split, clients: np.ndarray) -> np.ndarray:
        """Returns a row of totals for each of `clients`, which rise."""
        batching = Batching(generation.config.eval_batch_size, ClientWindows(1, share=True))
        cohort = SplitCohort(split, generation.task, clients, batching)
        rows = np.asarray(self._trace(generation)[1](ModelWeights(*generation.weights()), cohort))
        if skipped := cohort.windows.skipped:
            raise InputError(
                f"Out of memory: the client {split.ids[skipped[0]]!r} does not fit, even "
                "one example at a time. Use a machine with more."
            )
        return rows[rows[:, -1].argsort()]

    def _trace(self, generation: Generation) -> tuple[Model, Any]:
        key = json.dumps({n: v for n, v in generation.facts.items() if n.endswith("_digest")})
        if key not in self._traced:
            model = model_of(generation)
            types = ([tff.TensorType(w.dtype, w.shape) for w in p] for p in generation.weights())
            setup = Setup(generation.config, model, generation.task, 1, 1, 1)
            self._traced[key] = (
                model,
                evaluation.of_global_model(setup, tff.to_type(ModelWeights(*types))),
            )
        return self._traced[key]
