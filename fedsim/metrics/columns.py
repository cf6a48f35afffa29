"""What the name of a column of the results says. It needs no TensorFlow."""

from collections.abc import Collection
from typing import NamedTuple

from fedsim.metrics.config import Goal, goal_of

# For each evaluation of the global model, that of the clients' personal models.
PERSONALIZED = {
    "eval": "personalized",
    "validation": "personalized_validation",
    "unseen_test": "personalized_unseen_test",
    "unseen_validation": "personalized_unseen_validation",
}
HELD_OUT = ("validation", "unseen_validation", "unseen_test", "eval", *PERSONALIZED.values())
OF_SCORE = ("mean", "p10", "worst")  # As in eval/by_client/p10.
OF_CHOSEN_METRIC = ("mean", "min", "max")  # As in eval/by_client/auc/min.
SCORES = ("sparse_categorical_accuracy", "binary_accuracy", "mean_absolute_error")

COUNTS = ("num_examples", "num_clients", "non_finite_clients")


class Column(NamedTuple):
    """The parts of a name such as eval/auc, eval/age/rmse or eval/by_client/auc/min."""

    split: str
    target: str  # It is empty unless the task has several.
    metric: str  # It is empty for the task's own score by client.
    statistic: str  # Over the clients. It is empty for a value over all examples.

    @classmethod
    def of(cls, name: str) -> "Column":
        split, _, rest = name.partition("/")
        statistic = ""
        if rest.startswith("by_client/"):
            rest, _, statistic = rest.removeprefix("by_client/").rpartition("/")
        target, _, metric = rest.rpartition("/")
        return cls(split, target, metric, statistic)

    @property
    def is_pooled_metric(self) -> bool:
        """Whether it holds a metric over all the examples of a split."""
        is_of_split = self.split in (*HELD_OUT, "train")
        return is_of_split and not self.statistic and self.metric not in ("", *COUNTS)

    @property
    def monitor(self) -> str:
        """The metric's name as `--monitor` takes it."""
        return f"{self.target}/{self.metric}" if self.target else self.metric

    def goal(self, score: str) -> Goal | None:
        """Returns which end is good, if the name tells. `score` is the task's own."""
        return goal_of(self.metric or score)


def monitored(split: str, monitor: str | None, columns: Collection[str]) -> str:
    """Returns the column of a split that a run's `--monitor` stands for."""
    names = [monitor or "loss"]
    if monitor == "accuracy":
        names += [score for score in SCORES if "accuracy" in score]
    candidates = [f"{split}/{name}" for name in names]
    return next((column for column in candidates if column in columns), candidates[0])


def stopping_column(monitor: str | None, columns: Collection[str]) -> str:
    """Returns the column that a run with these columns stopped early by."""
    split = "validation" if "validation/loss" in columns else "unseen_validation"
    return monitored(split, monitor, columns)
