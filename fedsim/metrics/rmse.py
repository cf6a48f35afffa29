"""The root mean squared error of a regression."""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from fedsim.metrics.metric import Metric, Predictions, Sums


class RootMeanSquaredError(Metric):
    """The root of the mean squared error over all targets, in the data's own unit."""

    tasks = ("regression",)

    def measure(self, predictions: Predictions) -> Mapping[str, tf.Tensor]:
        return {"squared_error": tf.square(predictions.outputs - predictions.labels)}

    def result(self, sums: Sums) -> float:
        return np.sqrt(sums["squared_error"] / sums["num_labels"])
