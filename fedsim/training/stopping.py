"""When a run ends before its last round, and which of its rounds is the best."""

import math
from collections.abc import Collection
from typing import NamedTuple

from fedsim.base.errors import InputError, did_you_mean
from fedsim.data.corpus import Corpus
from fedsim.metrics.config import goal_of
from fedsim.training.config import RunConfig, validation_split
from fedsim.training.rows import Row


class Best(NamedTuple):
    """The round with the best `--monitor` on validation data. Of equals, it is the first."""

    round_num: int
    value: float


class Stopping:
    """It looks only at rows of results, so a resumed run decides as the original would have.

    Attributes:
      column: The column by which rounds are compared, or None if they are not.
    """

    def __init__(self, config: RunConfig, corpus: Corpus, metrics: Collection[str]):
        """`metrics` are the names of those that evaluation reports."""
        self._config = config
        self._score = corpus.task.score_name
        self._monitor = config.monitor or "loss"
        if self._monitor == "accuracy" and "accuracy" not in metrics and "accuracy" in self._score:
            self._monitor = self._score
        if self._monitor not in metrics:
            raise InputError(
                f'--monitor cannot be "{self._monitor}". Choose from {", ".join(metrics)}, or add '
                f"it to --eval_metrics.{did_you_mean(self._monitor, metrics)}"
            )
        goal = config.monitor_goal or goal_of(self._monitor)
        if goal is None:
            raise InputError(
                f"The name of --monitor={self._monitor} does not tell which end is good. Add "
                "--monitor_goal=max or --monitor_goal=min."
            )
        self._sign = 1 if goal == "max" else -1
        # No noise would cover the choice of a private run's best round.
        split = None if config.is_private else validation_split(corpus)
        self.column = f"{split}/{self._monitor}" if split else None

    def best_after(self, best: Best | None, row: Row) -> Best | None:
        """Returns the best round, given the best before this row."""
        value = row.get(self.column, math.nan) if self.column else math.nan
        if math.isfinite(value) and (best is None or self._sign * (value - best.value) > 0):
            return Best(row["round_num"], value)
        return best

    def reason(self, row: Row, best: Best | None) -> str | None:
        """Returns why the run ends with this row, unless it is only for `--total_rounds`."""
        config = self._config
        round_num = row["round_num"]
        if config.target_accuracy and row.get(f"eval/{self._score}", 0) >= config.target_accuracy:
            return f"Reached an accuracy of {config.target_accuracy} in round {round_num}."
        if config.target_value is not None:
            value = row.get(f"eval/{self._monitor}", math.nan)
            if self._sign * (value - config.target_value) >= 0:
                return f"Reached {config.target_value:g} in {self._monitor} in round {round_num}."
        if config.early_stopping_rounds and self.column in row:
            since = best.round_num if best else 0
            if round_num - since >= config.early_stopping_rounds:
                return (
                    f"Stopped in round {round_num}, since {self.column} had not improved after "
                    f"round {since}."
                )
        return None
