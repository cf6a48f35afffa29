"""Perplexity: the number of equally likely choices that would give the same loss."""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from fedsim.metrics.metric import Metric, Predictions, Sums


class Perplexity(Metric):
    """The exponential of the mean cross-entropy. For a variational model, it is an upper bound."""

    tasks = ("classification", "text")

    def measure(self, predictions: Predictions) -> Mapping[str, tf.Tensor]:
        return {"cross_entropy": predictions.cross_entropy}

    def result(self, sums: Sums) -> float:
        return np.exp((sums["cross_entropy"] + sums.get("kl", 0)) / sums["num_labels"])
