"""The tables of metrics and of losses, and the options that choose among them."""

import dataclasses
import math
import re
from collections.abc import Sequence
from typing import Literal

from fedsim.base import user_code, user_objects
from fedsim.base.errors import InputError
from fedsim.base.options import KERAS_PREFIX, Config, option

Goal = Literal["max", "min"]

METRICS = {
    "accuracy": "fedsim.metrics.standard:Accuracy",
    "auc": "fedsim.metrics.ranking:AreaUnderRocCurve",
    "average_precision": "fedsim.metrics.ranking:AveragePrecision",
    "balanced_accuracy": "fedsim.metrics.confusion:BalancedAccuracy",
    "f1": "fedsim.metrics.confusion:F1",
    "perplexity": "fedsim.metrics.perplexity:Perplexity",
    "precision": "fedsim.metrics.confusion:Precision",
    "r2": "fedsim.metrics.r2:R2",
    "recall": "fedsim.metrics.confusion:Recall",
    "rmse": "fedsim.metrics.rmse:RootMeanSquaredError",
    "top_5_accuracy": "fedsim.metrics.top_5_accuracy:Top5Accuracy",
}


@dataclasses.dataclass(frozen=True)
class LossEntry:
    """A line of the table of losses: where the function is, and the kinds of task that it suits."""

    builder: str
    tasks: tuple[str, ...]


_OF_CLASSES = ("classification", "text", "multi_label")
LOSSES = {
    "cross_entropy": LossEntry("fedsim.metrics.loss_functions:cross_entropy", _OF_CLASSES),
    "focal": LossEntry("fedsim.metrics.loss_functions:focal", _OF_CLASSES),
    "huber": LossEntry("fedsim.metrics.loss_functions:huber", ("regression",)),
    "mae": LossEntry("fedsim.metrics.loss_functions:absolute_error", ("regression",)),
    "mse": LossEntry("fedsim.metrics.loss_functions:squared_error", ("regression",)),
}

BALANCED = "balanced"

# The words of a metric's name that tell which end is good. Those of `min` are looked for first.
_WORDS_OF_GOAL: dict[Goal, str] = {
    "min": "loss error errors perplexity bits reconstruction mse rmse mae mape msle kl divergence "
    "crossentropy entropy hinge brier deviance logcosh poisson false",
    "max": "accuracy acc auc precision recall f1 fbeta r2 sensitivity specificity iou jaccard "
    "correlation corrcoef similarity kappa mcc true",
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class MetricsConfig(Config):
    """The options of the loss, and of evaluation's metrics."""

    eval_metrics: tuple[str, ...] = option(
        (),
        "Metrics to evaluate besides the loss and the accuracy or absolute error, with commas "
        "between them. Each is over the examples of all clients together, and also by client.",
        choices=METRICS,
        or_code=True,
        or_keras=True,
    )
    loss: str | None = option(
        None,
        "What training minimises. By default a compiled Keras model's loss, or else mse for a "
        "regression and cross_entropy for the rest.",
        choices=LOSSES,
        or_code=True,
        or_keras=True,
    )
    class_weight: tuple[str, ...] = option(
        (),
        "Weighs each training example's loss by its class. balanced gives every class the same "
        "weight in all. sick=10,well=1 gives each a factor, and those that it leaves out have 1.",
        or_dict=True,
    )
    label_smoothing: float | None = option(
        None,
        "The share of each training label that cross_entropy spreads evenly over all classes.",
        at_least=0,
        below=1,
    )

    def check(self) -> None:
        super().check()
        if not self.balances_classes:
            self.given_class_weights()  # Parsing refuses weights that are written wrongly.
        if self.label_smoothing and self.loss not in (None, "cross_entropy"):
            raise InputError(
                f"--label_smoothing would be ignored by --loss={self.loss}. Remove one of them."
            )

    @property
    def balances_classes(self) -> bool:
        return [item.lower() for item in self.class_weight] == [BALANCED]

    def given_class_weights(self) -> dict[str, float]:
        """Returns the weights that were given by label."""
        weights: dict[str, float] = {}
        for item in self.class_weight:
            label, _, text = (part.strip() for part in item.rpartition("="))
            try:
                weight = float(text)
            except ValueError:
                weight = math.nan
            if not label or label in weights or not 0 <= weight < math.inf:
                raise InputError(
                    f"--class_weight must be {BALANCED}, or give each label once with a weight of "
                    f'at least 0, as in sick=10,well=1. It cannot have "{item}".'
                )
            weights[label] = weight
        return weights


def column_names(metrics: Sequence[str]) -> list[str]:
    """Returns the names under which these metrics are recorded.

    `mine.py:BrierScore` has `brier_score`. `keras:AUC` has `auc`, or `keras_auc` beside `auc`.
    """
    names = []
    for metric in metrics:
        name = snake_case(user_code.name_of(metric))
        is_taken = name in metrics and _is_of_keras(metric)
        names.append(f"keras_{name}" if is_taken else name)
    return names


def _is_of_keras(metric: str) -> bool:
    if isinstance(metric, user_code.ObjectReference):
        return user_objects.is_keras_own(metric.target)
    return metric.startswith(KERAS_PREFIX)


def snake_case(name: str) -> str:
    """Returns "mean_iou" for "MeanIoU", and "top_k_accuracy" for "TopKAccuracy"."""
    starts_of_words = r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])"
    return re.sub(starts_of_words, "_", name.replace("IoU", "Iou")).lower()


def goal_of(metric: str) -> Goal | None:
    """Returns which end of a metric, such as "auc" or "age/rmse", is good, if its name tells."""
    words = set(metric.rpartition("/")[2].lower().split("_"))
    for goal, known in _WORDS_OF_GOAL.items():
        if words.intersection(known.split()):
            return goal
    return None
