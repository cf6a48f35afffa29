"""The metrics that follow from counting each class: precision, recall, F1 and balanced accuracy.

With two classes, the first three are about the positive one. With more, or with several labels,
they are the mean over the classes. As in scikit-learn, a share of no examples counts as 0.
"""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from fedsim.metrics.metric import Metric, Predictions, Sums


class _CountsByClass(Metric):
    """Counts how often each class is the actual one, the predicted one, and both."""

    tasks: tuple[str, ...] = ("classification", "text", "multi_label")

    def measure(self, predictions: Predictions) -> Mapping[str, tf.Tensor]:
        if self.task.kind == "multi_label":
            actual = predictions.labels
            predicted = tf.cast(predictions.outputs > 0, tf.float32)
        else:
            actual = tf.one_hot(predictions.labels, self.task.num_outputs)
            largest = tf.argmax(predictions.outputs, 1, tf.int32)
            predicted = tf.one_hot(largest, self.task.num_outputs)
        return {"actual": actual, "predicted": predicted, "both": actual * predicted}

    def _average(self, sums: Sums, part: np.ndarray, whole: np.ndarray) -> float:
        shares = part / np.maximum(whole, 1)
        if self.task.is_binary:
            return shares[self.task.positive_class]
        if self.task.kind == "multi_label":
            return shares.mean()
        return shares.sum() / np.count_nonzero(sums["actual"] + sums["predicted"])


class Precision(_CountsByClass):
    """The share of a class's predictions that are right."""

    def result(self, sums: Sums) -> float:
        return self._average(sums, sums["both"], sums["predicted"])


class Recall(_CountsByClass):
    """The share of a class's examples that are found."""

    def result(self, sums: Sums) -> float:
        return self._average(sums, sums["both"], sums["actual"])


class F1(_CountsByClass):
    """The harmonic mean of a class's precision and its recall."""

    def result(self, sums: Sums) -> float:
        return self._average(sums, 2 * sums["both"], sums["actual"] + sums["predicted"])


class BalancedAccuracy(_CountsByClass):
    """The mean recall of the classes that occur."""

    tasks = ("classification", "text")

    def result(self, sums: Sums) -> float:
        recalls = sums["both"] / np.maximum(sums["actual"], 1)
        return recalls.sum() / np.count_nonzero(sums["actual"])
