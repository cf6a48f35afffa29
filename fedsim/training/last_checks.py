"""Notices a finished run whose figures would pass for a result, though it learnt nothing."""

import math
from typing import Any

import numpy as np
import tensorflow as tf

from fedsim.base.model import Model
from fedsim.data import inspection
from fedsim.data.corpus import Corpus
from fedsim.training.outputs.results import Row
from fedsim.windows.out_of_memory import if_it_fits

_BLOWN_UP = 10  # Times the loss before training.


def doubts(corpus: Corpus, model: Model, weights: Any, rows: list[Row], window: int) -> list[str]:
    """`weights` is None if there is no global model."""
    found = [_grown_loss(rows[0]["eval/loss"], rows[-1]["eval/loss"])]
    if corpus.task.kind == "classification" and weights is not None:
        found.append(_one_class(corpus, model, weights, rows[-1], window))
    return [doubt for doubt in found if doubt]


def _grown_loss(first: float, last: float) -> str | None:
    if last <= _BLOWN_UP * first or not math.isfinite(first):
        return None
    return (
        f"The test loss grew from {first:.4g} to {last:.4g}, so training is diverging. Lower "
        "--client_learning_rate or --server_learning_rate."
    )


def _one_class(corpus: Corpus, model: Model, weights: Any, row: Row, window: int) -> str | None:
    values = math.prod(corpus.task.input_shape)
    counts = np.zeros(corpus.task.num_outputs, np.int64)
    for _, y in inspection.chunks(corpus.test, values):
        counts += np.bincount(y, minlength=len(counts))
    # Such a model is right on just the examples of its class, so few runs need a closer look.
    right = round(row[f"eval/{corpus.task.score_name}"] * row["eval/num_examples"])
    if right not in counts and row["eval/num_examples"] == counts.sum():
        return None

    @tf.function(autograph=False, reduce_retracing=True)
    def predict(trainable: Any, non_trainable: Any, x: tf.Tensor) -> tf.Tensor:
        return tf.argmax(model.forward(trainable, non_trainable, x, None).outputs, 1)

    tensors = [[tf.constant(weight) for weight in part] for part in weights]

    def the_only_class() -> int | None:
        predicted: set[int] = set()
        for x, _ in inspection.chunks(corpus.test, values):
            for start in range(0, len(x), window):
                predicted.update(predict(*tensors, x[start : start + window]).numpy().tolist())
                if len(predicted) > 1:
                    return None
        return predicted.pop()

    only = if_it_fits(the_only_class)
    if only is None:
        return None
    return (
        f'The model predicts one class, "{corpus.classes[only]}", for every test example, so its '
        f"accuracy is only that class's share, {counts[only] / counts.sum():.1%}. Train for longer "
        "or at another rate, and check the inputs' scale and the balance of the classes."
    )
