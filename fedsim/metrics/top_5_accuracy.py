"""Top-5 accuracy, as it is reported for CIFAR-100 and ImageNet."""

from collections.abc import Mapping

import tensorflow as tf

from fedsim.metrics.metric import Metric, Predictions, Sums


class Top5Accuracy(Metric):
    """The share of labels that are among the five largest logits."""

    tasks = ("classification", "text")

    def measure(self, predictions: Predictions) -> Mapping[str, tf.Tensor]:
        logits = predictions.outputs
        labels = predictions.labels[:, None]
        classes = tf.range(self.task.num_outputs)
        of_label = tf.reduce_sum(tf.where(classes == labels, logits, 0.0), 1, keepdims=True)
        # As for accuracy, a tie goes to the earlier class.
        is_ahead = (logits > of_label) | ((logits == of_label) & (classes < labels))
        return {"correct": tf.reduce_sum(tf.cast(is_ahead, tf.int32), 1) < 5}

    def result(self, sums: Sums) -> float:
        return sums["correct"] / sums["num_labels"]
