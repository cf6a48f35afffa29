"""Scores a published model on clients, as a run's own evaluation does."""

import json

import numpy as np
import tensorflow_federated as tff

from fedsim.algorithms import evaluation
from fedsim.base.errors import InputError
from fedsim.data.corpus import Split
from fedsim.metrics.client_scores import ClientScores
from fedsim.metrics.metric_set import MetricSet
from fedsim.registry.loading import model_of
from fedsim.training.cohorts import SplitCohort
from fedsim.training.outputs.generations import Generation
from fedsim.windows.by_client import ClientWindows
from fedsim.windows.cohort import Batching

ModelWeights = tff.learning.models.ModelWeights


class Scorer:
    """Works in the current TFF context, and traces once for all the generations of a run."""

    def __init__(self) -> None:
        self._traced: dict[str, tuple[MetricSet, tff.Computation]] = {}

    def __call__(self, generation: Generation, split: Split, clients: np.ndarray) -> ClientScores:
        """Returns the generation's standard metrics on these clients of the split."""
        metrics, evaluate = self._trace(generation)
        batching = Batching(generation.config.eval_batch_size, ClientWindows(1, share=True))
        cohort = SplitCohort(split, generation.task, clients, batching)
        rows = evaluate(ModelWeights(*generation.weights()), cohort)
        if skipped := cohort.windows.skipped:
            raise InputError(
                f"Out of memory: the client {split.ids[skipped[0]]!r} does not fit, even "
                "one example at a time. Use a machine with more."
            )
        return ClientScores(metrics, rows)

    def _trace(self, generation: Generation) -> tuple[MetricSet, tff.Computation]:
        facts = generation.facts
        key = json.dumps({name: facts[name] for name in facts if name.endswith("_digest")})
        if key not in self._traced:
            model = model_of(generation)
            metrics = MetricSet(generation.task, model.variational)
            types = [
                [tff.TensorType(weight.dtype, weight.shape) for weight in part]
                for part in generation.weights()
            ]
            weights_type = tff.to_type(ModelWeights(*types))
            self._traced[key] = metrics, evaluation.of_global_model(model, metrics, weights_type)
        return self._traced[key]
