"""What an evaluation finds on each client, and its summary over all of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fedsim.metrics.config import goal_of
from fedsim.metrics.metric_set import MetricSet
from fedsim.metrics.streaming import Scored


class _Clients(NamedTuple):
    """An entry for each client, in the order in which they were evaluated."""

    numbers: np.ndarray
    num_examples: np.ndarray
    has_labels: np.ndarray
    is_finite: np.ndarray


class ClientScores:
    """Each client's value of each metric, and what it takes to compute them over all examples."""

    def __init__(
        self, metrics: MetricSet, evaluated: ArrayLike | Sequence[ArrayLike] | None = None
    ):
        self._metrics = metrics
        self._parts: list[_Clients] = []
        self._values: dict[str, list[np.ndarray]] = {column: [] for column in metrics.named}
        # The sums of the clients whose loss is finite, and those of the others.
        self._totals = {True: np.zeros(metrics.size), False: np.zeros(metrics.size)}
        self._tallies = {column: metric.start() for column, metric in metrics.streaming.items()}
        self._tallied: set[str] = set()
        if evaluated is not None:
            self.add(evaluated)

    def add(self, evaluated: ArrayLike | Sequence[ArrayLike]) -> None:
        """Takes what a computation of `algorithms/evaluation.py` returns for some more clients."""
        metrics = self._metrics
        examples: list[np.ndarray] = []
        if metrics.streaming:
            assert isinstance(evaluated, Sequence)
            table, *examples = map(np.asarray, evaluated)
        else:
            table = np.asarray(evaluated)
        sums = table[:, :-1].T  # A column a client.
        common = metrics.sums(sums)
        clients = _Clients(
            numbers=table[:, -1].astype(int),
            num_examples=common["num_examples"].astype(int),
            has_labels=common["num_labels"] > 0,
            is_finite=np.isfinite(sum(common.values())),
        )
        self._parts.append(clients)
        with np.errstate(all="ignore"):
            for is_finite, total in self._totals.items():
                total += np.ascontiguousarray(sums[:, clients.is_finite == is_finite]).sum(axis=1)
            for column, values in metrics.results_by_client(sums).items():
                self._values[column].append(values)
            if examples:
                self._add_examples(clients, *examples)

    @property
    def clients(self) -> np.ndarray:
        """The numbers of the clients that were evaluated, in order."""
        return np.sort(self._clients.numbers)

    def by_client(self, column: str) -> np.ndarray:
        """Returns a metric's value on each of `clients`, or for "num_examples", their number."""
        clients = self._clients
        values = clients.num_examples if column == "num_examples" else self._values_of(column)
        return values[clients.numbers.argsort()]

    @property
    def non_finite_clients(self) -> list[int]:
        """The numbers of the clients whose loss is not finite."""
        clients = self._clients
        return sorted(clients.numbers[~clients.is_finite].tolist())

    def summary(self) -> dict[str, object]:
        """Returns each metric over all examples, and the spread of the clients' own scores.

        Clients whose loss is not finite are counted and left out, unless there are no others.
        """
        metrics = self._metrics
        clients = self._clients
        any_is_finite = bool(clients.is_finite.any())
        total = self._totals[any_is_finite]
        with np.errstate(all="ignore"):
            summary: dict[str, object] = metrics.results(total)
            for column, tally in self._tallies.items():
                with metrics.named[column].blamed():
                    summary[column] = tally.result() if column in self._tallied else np.nan
            summary["num_examples"] = int(metrics.sums(total)["num_examples"])
            is_counted = (clients.is_finite == any_is_finite) & clients.has_labels
            summary["by_client"] = self._spread(is_counted)
        if self.non_finite_clients:
            summary["non_finite_clients"] = len(self.non_finite_clients)
        return summary

    @property
    def _clients(self) -> _Clients:
        return _Clients(*map(np.concatenate, zip(*self._parts, strict=True)))

    def _values_of(self, column: str) -> np.ndarray:
        return np.concatenate(self._values[column])

    def _add_examples(self, clients: _Clients, labels: np.ndarray, outputs: np.ndarray) -> None:
        metrics = self._metrics
        num_clients = len(clients.numbers)
        # NumPy sorts small integers by their digits, which is several times as fast.
        positions = np.arange(num_clients, dtype=np.min_scalar_type(num_clients))
        examples = Scored(labels, outputs, positions.repeat(clients.num_examples))
        if not clients.is_finite.all():
            examples = examples.take(clients.is_finite[examples.owners])
        for column, metric in metrics.streaming.items():
            named = metrics.named[column]
            scored = examples.of_target(metrics.task, named.head)
            values = np.full(num_clients, np.nan)
            if len(scored.labels):
                with named.blamed():
                    values = metric.by_client(scored, num_clients)
                    self._tallies[column].add(scored)
                self._tallied.add(column)
            self._values[column].append(values)

    def _spread(self, is_counted: np.ndarray) -> dict[str, object]:
        score_name = self._metrics.task.score_name
        scores = self._values_of(score_name)[is_counted]
        # Where the score is an error, the worst clients are those at the top.
        worst, tenth = np.quantile(scores, (1, 0.9) if goal_of(score_name) == "min" else (0, 0.1))
        spread: dict[str, object] = {"mean": scores.mean(), "p10": tenth, "worst": worst}
        for named in self._metrics.chosen:
            values = self._values_of(named.column)[is_counted]
            defined = values[~np.isnan(values)]
            if not len(defined):
                defined = np.array([np.nan])
            spread[named.column] = {
                "mean": defined.mean(),
                "min": defined.min(),
                "max": defined.max(),
            }
        return spread
