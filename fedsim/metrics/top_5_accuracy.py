"""Top-5 accuracy, as it is reported for CIFAR-100 and ImageNet."""

from collections.abc import Mapping

import tensorflow as tf

from fedsim.base.errors import InputError
from fedsim.base.task import Task
from fedsim.metrics.metric import Metric, Predictions, Sums


class Top5Accuracy(Metric):
    """The share of labels that are among the five largest logits."""

    tasks = ("classification", "text")

    def __init__(self, task: Task):
        super().__init__(task)
        if task.num_outputs <= 5 and task.kind in self.tasks:
            raise InputError(
                f"--eval_metrics=top_5_accuracy would always be 1, since there are only "
                f"{task.num_outputs} classes. Remove it."
            )

    def measure(self, predictions: Predictions) -> Mapping[str, tf.Tensor]:
        logits = predictions.outputs
        labels = predictions.labels[:, None]
        classes = tf.range(self.task.num_outputs)
        of_label = tf.reduce_sum(tf.where(classes == labels, logits, 0.0), 1, keepdims=True)
        # As for accuracy, a tie goes to the earlier class.
        is_ahead = (logits > of_label) | ((logits == of_label) & (classes < labels))
        rank = tf.reduce_sum(tf.cast(is_ahead, tf.int32), 1)
        return {"correct": (rank < 5) & tf.math.is_finite(predictions.losses)}

    def result(self, sums: Sums) -> float:
        return sums["correct"] / sums["num_labels"]
