"""A column of the results: what to call it, which end is good, and how to write its values."""

import dataclasses
import math
import re
from collections.abc import Sequence

from fedsim.base.errors import InputError, did_you_mean
from fedsim.reporting.runs import ACCURACY, Run
from fedsim.reporting.statistics import Estimate

_MEAN_ERROR = "eval/mean_absolute_error"
_LOWER_IS_BETTER = re.compile(
    r"loss|error|perplexity|bits|reconstruction|epsilon|\b(r?mse|mae|kl)\b|shrinks"
    r"|^(bytes|time)/|^clients/(?!trained)",
    re.IGNORECASE,
)
_SPLIT_NAMES = {
    "eval": "Test",
    "train": "Training",
    "validation": "Validation",
    "unseen_test": "Unseen clients' test",
    "unseen_validation": "Unseen clients' validation",
    "personalized": "Personalized test",
}
# A column by client holds the task's score, whose name takes the place of {}.
_SCORE_NAMES = {
    "sparse_categorical_accuracy": "accuracy",
    "accuracy": "accuracy",
    "loss": "loss",
    "bits_per_character": "bits per character",
    "mean_absolute_error": "mean absolute error",
    "by_client/mean": "{}, mean client",
    "by_client/p10": "{}, worst tenth",
    "by_client/worst": "{}, worst client",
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


def numeric_columns(runs: Sequence[Run]) -> list[str]:
    """Returns the columns in which some run has a finite number."""
    columns = dict.fromkeys(column for run in runs for column in run.results)
    return [column for column in columns if _has_numbers(column, runs)]


def default_column(columns: Sequence[str]) -> str:
    """Returns the column that ranks the settings if the user names none."""
    test_columns = [column for column in columns if column.startswith("eval/")]
    for column in (ACCURACY, _MEAN_ERROR, "eval/accuracy", "eval/loss", *test_columns, *columns):
        if column in columns:
            return column
    raise InputError("The results hold no numbers yet. Wait for a round that records some.")


def describe(column: str, runs: Sequence[Run], goal: str | None = None) -> Metric:
    """Returns a column's metric. Unless `goal` is "max" or "min", its name says what is good."""
    if not _has_numbers(column, runs):
        columns = numeric_columns(runs)
        raise InputError(
            f'--metrics: no run has numbers in "{column}". Choose from: {", ".join(columns)}.'
            + did_you_mean(column, columns)
        )
    name = _readable_name(column, runs)
    maximize = goal == "max" if goal else not _LOWER_IS_BETTER.search(name)
    percent = "accuracy" in name and all(run.series(column).between(0, 1).all() for run in runs)
    return Metric(column, name, maximize, percent)


def _has_numbers(column: str, runs: Sequence[Run]) -> bool:
    return any(len(run.series(column)) for run in runs)


def _readable_name(column: str, runs: Sequence[Run]) -> str:
    split, _, score = column.partition("/")
    if split not in _SPLIT_NAMES or score not in _SCORE_NAMES:
        return column
    is_regression = any(_MEAN_ERROR in run.results for run in runs)
    score_name = _SCORE_NAMES[score].format("error" if is_regression else "accuracy")
    return f"{_SPLIT_NAMES[split]} {score_name}"
