"""Notices a finished run whose figures would pass for a result, though it learnt nothing."""

import math
from collections.abc import Iterator

import numpy as np
import tensorflow as tf
import tensorflow_federated as tff

from fedsim.algorithms.vectors import Weights
from fedsim.base.model import Model
from fedsim.data import inspection
from fedsim.data.corpus import Corpus
from fedsim.training.rows import Row
from fedsim.windows.out_of_memory import if_it_fits

_MOST_RISE = 9  # Times the size of the loss before training, which may be negative.


def warnings(
    corpus: Corpus,
    model: Model,
    weights: tff.learning.models.ModelWeights | None,
    rows: list[Row],
    window: int,
) -> list[str]:
    """Returns a few sentences on each fault. `weights` is None if there is no global model."""
    found = [_nobody_trained(rows[1:]), _grown_loss(rows[0]["eval/loss"], rows[-1]["eval/loss"])]
    if corpus.task.kind == "classification" and weights is not None:
        found.append(_one_class(corpus, model, weights, rows[-1], window))
    return [warning for warning in found if warning]


def _nobody_trained(rows: list[Row]) -> str | None:
    if any(row["clients/trained"] for row in rows):
        return None
    if "clock/seconds" not in rows[0]:
        return (
            "No client trained in any round, so the model is untrained. Raise --clients_per_round "
            "or --total_rounds, or lower --client_dropout_rate."
        )
    late, lost = (sum(row[f"clients/{fate}"] for row in rows) for fate in ("late", "lost"))
    return (
        f"No update arrived in any round, so the model is untrained: {late:,} clients were late, "
        f"and {lost:,} went offline. Check --round_deadline_s, --availability and --selection."
    )


def _grown_loss(first: float, last: float) -> str | None:
    if last - first <= _MOST_RISE * abs(first) or not math.isfinite(first):
        return None
    return (
        f"The test loss grew from {first:.4g} to {last:.4g}, so training is diverging. Lower "
        "--client_learning_rate or --server_learning_rate."
    )


def _one_class(
    corpus: Corpus, model: Model, weights: tff.learning.models.ModelWeights, row: Row, window: int
) -> str | None:
    counts = np.zeros(corpus.task.num_outputs, np.int64)
    for _, y in _test_chunks(corpus):
        counts += np.bincount(y, minlength=len(counts))
    # Such a model is right on just the examples of its class, so few runs need a closer look.
    num_right = round(row[f"eval/{corpus.task.score_name}"] * row["eval/num_examples"])
    if num_right not in counts and row["eval/num_examples"] == counts.sum():
        return None
    only = if_it_fits(lambda: _only_class_predicted(corpus, model, weights, window))
    if only is None:
        return None
    name = corpus.task.classes[only]
    return (
        f'The model predicts one class, "{name}", for every test example, so its '
        f"accuracy is only that class's share, {counts[only] / counts.sum():.1%}. Train for longer "
        "or at another rate, and check the inputs' scale and the balance of the classes. For rare "
        "classes, try --class_weight=balanced, and judge by --eval_metrics=auc,f1."
    )


def _only_class_predicted(
    corpus: Corpus, model: Model, weights: tff.learning.models.ModelWeights, window: int
) -> int | None:
    """Returns None as soon as a second class is predicted."""

    @tf.function(autograph=False, reduce_retracing=True)
    def predict(trainable: Weights, non_trainable: Weights, x: tf.Tensor) -> tf.Tensor:
        return tf.argmax(model.forward(trainable, non_trainable, x, None).outputs, 1)

    trainable = [tf.constant(weight) for weight in weights.trainable]
    non_trainable = [tf.constant(weight) for weight in weights.non_trainable]
    predicted: set[int] = set()
    for x, _ in _test_chunks(corpus):
        for start in range(0, len(x), window):
            classes = predict(trainable, non_trainable, x[start : start + window])
            predicted.update(classes.numpy().tolist())
            if len(predicted) > 1:
                return None
    return predicted.pop()


def _test_chunks(corpus: Corpus) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    return inspection.chunks(corpus.test, math.prod(corpus.task.input_shape))
