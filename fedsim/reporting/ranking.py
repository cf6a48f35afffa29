"""Which of some settings is the best. Reports and `fedsim grid --tune` both choose here."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from fedsim.reporting import metrics
from fedsim.reporting.metrics import Metric
from fedsim.reporting.run_files import HparamValue
from fedsim.reporting.runs import Run
from fedsim.reporting.scoring import Scoring, Target
from fedsim.reporting.settings import Setting, number_on, numbers_on
from fedsim.reporting.statistics import estimate

Edge = Literal["lowest", "highest"]


class Rank(NamedTuple):
    """Sorts settings with the best first. Each field decides where those before it are equal."""

    share_missing_target: float
    time_to_target: float
    has_no_value: bool
    share_diverged: float
    has_no_finished_run: bool
    cost: float  # The metric, negated if higher is better.


class Criterion(NamedTuple):
    """What settings are ranked by: how soon they reach a target if there is one, or a metric."""

    metric: Metric
    scoring: Scoring
    target: Target | None = None

    @classmethod
    def usual(
        cls, runs: Sequence[Run], metric: Metric, scoring: Scoring, target: Target | None
    ) -> "Criterion":
        """Goes by a target in `metric`, or else by `metric` on validation data if there is any."""
        if target and target.metric == metric:
            return cls(metric, scoring, target)
        return cls(metrics.on_validation(metric, runs) or metric, scoring)

    def text(self, runs: Sequence[Run]) -> str:
        """Returns words that follow "chosen by"."""
        if not self.target:
            return f"{self.metric.in_sentence} {self.scoring.text(runs)}"
        least = "least simulated time" if self.target.is_timed else "fewest rounds"
        return f"the {least} to {self.target.text} {self.metric.in_sentence}"

    def rank(self, setting: Setting) -> Rank:
        runs = setting.runs
        reached = estimate(map(self.target.duration_of, runs) if self.target else [])
        value = self.scoring.mean(setting, self.metric)
        cost = -value.mean if self.metric.maximize else value.mean
        return Rank(
            share_missing_target=(len(runs) - reached.n) / len(runs),
            time_to_target=reached.mean if reached.n else 0,
            has_no_value=not value.n,
            share_diverged=sum(run.status == "diverged" for run in runs) / len(runs),
            has_no_finished_run=not any(run.finished for run in runs),
            cost=cost if value.n else 0,
        )


class Choice:
    """The best of some settings.

    They are compared on the seeds that all of them have. Otherwise a setting that was repeated
    after it had won would compete with its mean against the others' single runs.

    Attributes:
      seeds: Those seeds, or None if all runs count.
      best: The best setting, or the first of several that are equally good.
    """

    def __init__(self, settings: Sequence[Setting], criterion: Criterion):
        self.settings = settings
        self.criterion = criterion
        self.seeds = _shared_seeds(settings)
        self._ranks = {setting: criterion.rank(self.as_compared(setting)) for setting in settings}
        self.best = min(settings, key=self._ranks.__getitem__)

    @property
    def has_value(self) -> bool:
        """Whether even the best setting has a value, which it lacks if all runs diverged."""
        return not self._ranks[self.best].has_no_value

    def as_compared(self, setting: Setting) -> Setting:
        """Returns the setting with only the runs by which it was judged."""
        runs = [run for run in setting.runs if self.seeds is None or run.seed in self.seeds]
        return Setting(setting.values, runs or setting.runs)

    def edge(self, axis: str) -> Edge | None:
        """Says at which end of the axis the best setting lies, if one beyond it might be better."""
        numbers = numbers_on(axis, self.settings)
        value = number_on(axis, self.best)
        if value is None or len(numbers) < 2 or not self.has_value:
            return None
        others = [setting for setting in self.settings if number_on(axis, setting) != value]
        if any(self._ranks[setting] == self._ranks[self.best] for setting in others):
            return None  # Another value is as good.
        can_go_lower = value != 0 and not (isinstance(value, int) and value == 1)
        if value == min(numbers) and can_go_lower:
            return "lowest"
        if value == max(numbers) and value != math.inf:
            return "highest"
        return None


def _shared_seeds(settings: Sequence[Setting]) -> set[HparamValue] | None:
    """Returns the seeds with which all settings have ended, if some have others too."""
    ended = [{run.seed for run in setting.runs if run.has_ended} for setting in settings]
    ended = [seeds for seeds in ended if seeds]
    shared = set.intersection(*ended) if ended else set()
    has_others = any(run.seed not in shared for setting in settings for run in setting.runs)
    return shared if shared and has_others else None
