"""Perplexity: the number of equally likely choices that would give the same loss."""

import numpy as np

from fedsim.metrics.metric import Metric, Sums


class Perplexity(Metric):
    """The exponential of the mean loss. For a variational model, it is an upper bound."""

    tasks = ("classification", "text")

    def result(self, sums: Sums) -> float:
        return np.exp((sums["loss"] + sums.get("kl", 0)) / sums["num_labels"])
