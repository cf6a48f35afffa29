"""What an evaluation finds on each client, and its summary over all of them."""

import numpy as np
from numpy.typing import ArrayLike

from fedsim.metrics.metric_set import MetricSet


class ClientScores:
    """The metrics' sums for each client that was evaluated."""

    def __init__(self, metrics: MetricSet, rows: ArrayLike):
        """Takes what an evaluation returns: a row a client, of packed sums and then its number."""
        table = np.asarray(rows)
        self._metrics = metrics
        self._clients = table[:, -1].astype(int)
        self._sums = table[:, :-1].T  # A column a client.
        self._is_finite = np.isfinite([*metrics.sums(self._sums).values()]).all(axis=0)

    def by_client(self, metric: str) -> np.ndarray:
        """Returns a standard metric's value on each client, in the order of their numbers."""
        with np.errstate(all="ignore"):
            return self._metrics.result(self._sums, metric)[self._clients.argsort()]

    @property
    def non_finite_clients(self) -> list[int]:
        """The numbers of the clients whose loss is not finite."""
        return sorted(self._clients[~self._is_finite].tolist())

    def summary(self) -> dict[str, object]:
        """Returns each metric over all examples, and the spread of the clients' own scores.

        Clients whose loss is not finite are counted and left out, unless there are no others.
        """
        metrics = self._metrics
        counted = self._is_finite if self._is_finite.any() else ~self._is_finite
        sums = np.ascontiguousarray(self._sums[:, counted])
        with np.errstate(all="ignore"):
            total = sums.sum(axis=1)
            summary: dict[str, object] = metrics.results(total)
            summary["num_examples"] = int(metrics.sums(total)["num_examples"])
            summary["by_client"] = self._spread(sums)
        if self.non_finite_clients:
            summary["non_finite_clients"] = len(self.non_finite_clients)
        return summary

    def _spread(self, sums: np.ndarray) -> dict[str, float]:
        task = self._metrics.task
        has_labels = self._metrics.sums(sums)["num_labels"] > 0
        scores = self._metrics.result(sums[:, has_labels], task.score_name)
        # A regression's score is an error, so its worst clients are those at the top.
        worst, tenth = np.quantile(scores, (1, 0.9) if task.kind == "regression" else (0, 0.1))
        return {"mean": scores.mean(), "p10": tenth, "worst": worst}
