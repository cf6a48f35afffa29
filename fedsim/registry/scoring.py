"""Scores a published model on clients, as a run's own evaluation does."""

import json
import logging

import numpy as np
import tensorflow_federated as tff

from fedsim.algorithms import evaluation
from fedsim.base import user_code
from fedsim.base.errors import InputError
from fedsim.base.model import Model
from fedsim.data.corpus import Split
from fedsim.metrics.choosing_loss import choose_objective
from fedsim.metrics.client_scores import ClientScores
from fedsim.metrics.metric_set import MetricSet
from fedsim.training.cohorts import SplitCohort
from fedsim.training.outputs.generations import Generation
from fedsim.training.prediction.rebuilding import model_of
from fedsim.windows.by_client import ClientWindows
from fedsim.windows.cohort import Batching

_log = logging.getLogger(__name__)

ModelWeights = tff.learning.models.ModelWeights

_VALUES_A_PASS = 2**22


class Scorer:
    """Works in the current TFF context, and traces once for all the generations of a run."""

    def __init__(self, as_in_run: bool = False) -> None:
        """By default it uses the task's own loss, which all models share, and not the run's."""
        self._as_in_run = as_in_run
        self._traced: dict[str, tuple[MetricSet, tff.Computation]] = {}

    def __call__(self, generation: Generation, split: Split, clients: np.ndarray) -> ClientScores:
        """Returns the generation's metrics on these clients of the split."""
        metrics, evaluate = self._trace(generation)
        batching = Batching(generation.config.eval_batch_size, ClientWindows(1, share=True))
        weights = ModelWeights(*generation.weights())
        scores = ClientScores(metrics)
        clients_a_pass = max(1, _VALUES_A_PASS // metrics.size)
        for start in range(0, len(clients), clients_a_pass):
            some = clients[start : start + clients_a_pass]
            cohort = SplitCohort(split, generation.task, some, batching)
            rows = evaluate(weights, cohort)
            if skipped := cohort.windows.skipped:
                raise InputError(
                    f"Out of memory: the client {split.ids[skipped[0]]!r} does not fit, even "
                    "one example at a time. Use a machine with more."
                )
            scores.add(rows)
        return scores

    def _trace(self, generation: Generation) -> tuple[MetricSet, tff.Computation]:
        facts = generation.facts
        key = json.dumps({name: facts[name] for name in facts if name.endswith("_digest")})
        if key not in self._traced:
            model = model_of(generation)
            if self._as_in_run:
                metrics = _metrics_of_run(generation, model)
            else:
                metrics = MetricSet(generation.task, model.variational)
            types = [
                [tff.TensorType(weight.dtype, weight.shape) for weight in part]
                for part in generation.weights()
            ]
            weights_type = tff.to_type(ModelWeights(*types))
            self._traced[key] = metrics, evaluation.of_global_model(model, metrics, weights_type)
        return self._traced[key]


def _metrics_of_run(generation: Generation, model: Model) -> MetricSet:
    config = generation.config
    task = generation.task
    if not generation.facts.get("uses_compile"):
        model.compiled = ()
    if config.loss and not _is_at_hand("loss", config.loss, generation):
        raise InputError(
            f"The loss {config.loss} is not at hand as it was when it trained {generation}. "
            "It must be in a file, as --loss=path.py:name, and unchanged."
        )
    chosen = []
    for metric in config.eval_metrics:
        if _is_at_hand("eval_metrics", metric, generation):
            chosen.append(metric)
        else:
            _log.warning("%s is left out, since its code is not at hand as it was.", metric)
    # Evaluation is not weighted, so any counts of the classes will do.
    counts = np.ones((2, task.num_outputs) if task.kind == "multi_label" else task.num_outputs)
    objective = choose_objective(config, task, model, counts).for_evaluation()
    return MetricSet(task, model.variational, chosen, objective, model)


def _is_at_hand(flag: str, value: str, generation: Generation) -> bool:
    """Returns whether a part is built in, or in a file that has not changed."""
    if not user_code.is_reference(value):
        return True
    try:
        digests = user_code.digests(flag, value)
    except InputError:
        return False
    return all(digest in generation.facts.get(name, "") for name, digest in digests.items())
