"""A column of the results: what to call it, which end is good, and how to write its values."""

import dataclasses
import math
import re
from collections.abc import Sequence

import numpy as np

from fedsim.base.errors import InputError, did_you_mean
from fedsim.metrics.columns import SCORES, Column, monitored
from fedsim.metrics.config import goal_of
from fedsim.reporting import personal_scores
from fedsim.reporting.runs import Run
from fedsim.reporting.statistics import Estimate

_MAX_DEFAULT_METRICS = 5
# Lower is better in these, though they are no metrics or do not have the word by itself.
_COSTS = re.compile(
    r"loss|error|epsilon|shrinks|^(bytes|time|clock|staleness)/|^clients/(?!trained)", re.IGNORECASE
)
_SPLIT_NAMES = {
    "eval": "Test",
    "train": "Training",
    "validation": "Validation",
    "unseen_test": "Unseen clients' test",
    "unseen_validation": "Unseen clients' validation",
    "personalized": "Personalized test",
    "personalized_validation": "Personalized validation",
    "personalized_unseen_test": "Unseen clients' personalized test",
    "personalized_unseen_validation": "Unseen clients' personalized validation",
}
# For each split, those on which to choose in its place, the most suitable first.
_VALIDATION_SPLITS = {
    "eval": ("validation", "unseen_validation"),
    "unseen_test": ("unseen_validation", "validation"),
    "personalized": ("personalized_validation", "personalized_unseen_validation"),
    "personalized_unseen_test": ("personalized_unseen_validation", "personalized_validation"),
    **{split: (split,) for split in _SPLIT_NAMES if split.endswith("validation")},
}
# Any other metric is written with spaces between its words.
_METRIC_NAMES = {
    "sparse_categorical_accuracy": "accuracy",
    "binary_accuracy": "accuracy",
    "top_5_accuracy": "top-5 accuracy",
    "auc": "AUC",
    "f1": "F1",
    "r2": "R²",
    "rmse": "RMSE",
    "kl": "KL divergence",
}
_STATISTIC_NAMES = {
    "mean": "mean client",
    "p10": "worst tenth",
    "worst": "worst client",
    "min": "lowest client",
    "max": "highest client",
}
_SIGNIFICANT_DIGITS = 4
# Numbers of these orders of magnitude are written out in full, and others with an exponent.
_PLAIN_MAGNITUDES = range(-4, 12)


@dataclasses.dataclass(frozen=True)
class Metric:
    """How a column of the results is named, ranked and written."""

    column: str
    name: str
    maximize: bool = True
    percent: bool = False  # Whether its values are fractions that are shown as percentages.
    is_goal_assumed: bool = False  # Whether nothing told which end is good.
    is_renamed: bool = False  # Whether the name is the user's own.

    @property
    def in_sentence(self) -> str:
        """The name, as it is written after a sentence's first word."""
        if self.is_renamed or self.name == self.column:
            return self.name
        return self.name[0].lower() + self.name[1:]

    @property
    def label(self) -> str:
        """The name, with its unit."""
        return f"{self.name} (%)" if self.percent else self.name

    @property
    def scale(self) -> int:
        """The factor from a stored value to a shown one."""
        return 100 if self.percent else 1

    def text(self, value: Estimate) -> str:
        """Writes a mean, and its margin if it has one, as in "97.10 ± 0.25"."""
        if not value.n:
            return ""
        mean = value.mean * self.scale
        margin = value.margin * self.scale
        if value.n == 1:
            return format(mean, self._format_spec(abs(mean), has_margin=False))
        spec = self._format_spec(max(abs(mean), margin), has_margin=True)
        return f"{mean:{spec}} ± {margin:{spec}}"

    def _format_spec(self, size: float, has_margin: bool) -> str:
        if self is ROUNDS:
            return ",.1f" if has_margin else ",.0f"
        if self.percent:
            return ".2f"
        if not 0 < size < math.inf:
            return ",.0f"
        magnitude = math.floor(math.log10(size))
        if magnitude not in _PLAIN_MAGNITUDES:
            return ".3g"
        decimals = max(_SIGNIFICANT_DIGITS - 1 - magnitude, 0)
        return f",.{decimals}f"


ROUNDS = Metric("rounds_to_target", "Rounds", maximize=False)
SECONDS = Metric("seconds_to_target", "Simulated seconds", maximize=False)


def numeric_columns(runs: Sequence[Run]) -> list[str]:
    """Returns the columns in which some run has a finite number."""
    return [column for column in _columns_of(runs) if has_numbers(column, runs)]


def _columns_of(runs: Sequence[Run]) -> list[str]:
    return list(dict.fromkeys(name for run in runs for name in run.results.columns.tolist()))


def default_columns(runs: Sequence[Run], columns: Sequence[str]) -> list[str]:
    """Returns the columns to report if the user names none. The first ranks the settings."""
    if not columns:
        raise InputError("The results hold no numbers yet. Wait for a round that records some.")
    test_columns = [column for column in columns if column.startswith("eval/")]
    usual = [*(f"eval/{score}" for score in SCORES), "eval/accuracy", "eval/loss"]
    found = [next(column for column in (*usual, *test_columns, *columns) if column in columns)]
    monitors = {run.monitor for run in runs if run.has_results}
    if len(monitors) == 1 and None not in monitors:
        found.insert(0, monitored("eval", monitors.pop(), columns))
    if any(personal_scores.has_both(run, found[0]) for run in runs):
        found.append(str(personal_scores.personal_column(found[0])))
    found.append("eval/attack_success_rate")
    for name in test_columns:
        column = Column.of(name)
        is_chosen = any(f"eval/by_client/{column.monitor}/mean" in run.results for run in runs)
        is_score_of_target = column.target and column.metric in SCORES
        if column.is_pooled_metric and (is_chosen or is_score_of_target):
            found.append(name)
    return [column for column in dict.fromkeys(found) if column in columns][:_MAX_DEFAULT_METRICS]


def column_named(name: str, columns: Sequence[str]) -> str:
    """Returns the column that a user means: without a split, it is that of the test data."""
    of_test = monitored("eval", name, columns)
    return of_test if name not in columns and of_test in columns else name


def describe(column: str, runs: Sequence[Run], goal: str | None = None) -> Metric:
    """Returns a column's metric. Unless `goal` is "max" or "min", its name says what is good."""
    if not has_numbers(column, runs):
        columns = numeric_columns(runs)
        raise InputError(
            f'--metrics: no run has numbers in "{column}". Choose from: {", ".join(columns)}.'
            + did_you_mean(column, columns)
        )
    parts = Column.of(column)
    name = quantity = column
    is_by_client = parts.split in _SPLIT_NAMES and parts.statistic in _STATISTIC_NAMES
    if parts.is_pooled_metric or is_by_client:
        quantity = parts.metric or _score(runs)
        name = _readable_name(parts, quantity)
        goal = goal or _monitor_goal(parts, runs) or goal_of(quantity)
    # A user's own loop names its columns as it likes, as in val_loss or accuracy/test.
    goal = goal or ("min" if _COSTS.search(quantity) else goal_of(re.sub(r"\W", "_", quantity)))
    is_share = "accuracy" in quantity or quantity == "attack_success_rate"
    percent = is_share and all(_are_fractions(run.numbers(column)) for run in runs)
    return Metric(column, name, goal != "min", percent, is_goal_assumed=goal is None)


def on_validation(metric: Metric, runs: Sequence[Run]) -> Metric | None:
    """Returns the same metric on validation data, if every run that has the one has the other."""
    split, _, rest = metric.column.partition("/")
    candidates = [f"{each}/{rest}" for each in _VALIDATION_SPLITS.get(split, ())]
    scored = [run for run in runs if len(run.series(metric.column))]
    # A user's own loop may have a column such as "accuracy", with no split.
    for column in candidates or [f"validation/{metric.column}"]:
        if scored and all(len(run.series(column)) for run in scored):
            return describe(column, scored, "max" if metric.maximize else "min")
    return None


def has_numbers(column: str, runs: Sequence[Run]) -> bool:
    """Says whether some run has a finite number in the column."""
    return any(len(run.series(column)) for run in runs)


def _are_fractions(values: np.ndarray) -> bool:
    return not ((values < 0) | (values > 1))[np.isfinite(values)].any()


def _score(runs: Sequence[Run]) -> str:
    """Returns what the columns by client hold, where they name no metric."""
    columns = _columns_of(runs)
    if "eval/mean_absolute_error" in columns:
        return "error"
    has_targets = any(re.fullmatch("eval/.+/loss", name) for name in columns)
    return "loss" if has_targets else "accuracy"


def _monitor_goal(column: Column, runs: Sequence[Run]) -> str | None:
    """Returns the --monitor_goal that runs were given for this metric, if they agree on one."""
    goals = {run.hparams.get("monitor_goal") for run in runs if run.monitor == column.monitor}
    goals &= {"max", "min"}
    return str(goals.pop()) if len(goals) == 1 else None


def _readable_name(column: Column, metric: str) -> str:
    name = f"{_SPLIT_NAMES[column.split]} {_METRIC_NAMES.get(metric, metric.replace('_', ' '))}"
    if column.target:
        name += f" of {column.target}"
    if column.statistic:
        name += f", {_STATISTIC_NAMES[column.statistic]}"
    return name
