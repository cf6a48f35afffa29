"""The metrics that every run reports, in training and in evaluation."""

import math
from collections.abc import Mapping

import tensorflow as tf

from fedsim.base.task import Task
from fedsim.metrics.metric import Metric, Predictions, Sums


def for_task(task: Task, variational: bool) -> dict[str, Metric]:
    """Returns the metrics by the names of their columns."""
    metrics: dict[str, Metric] = {"loss": Loss(task)}
    if task.kind != "multi_output":  # Whose targets each have the metrics of their own kind.
        score = MeanAbsoluteError if task.kind == "regression" else Accuracy
        metrics[task.score_name] = score(task)
    if task.kind == "text":
        metrics["bits_per_character"] = BitsPerCharacter(task)
    if variational:
        metrics["reconstruction"] = Reconstruction(task)
        metrics["kl"] = KlDivergence(task)
    return metrics


class Loss(Metric):
    """The mean loss of a label, which for a variational model includes the KL divergence."""

    def result(self, sums: Sums) -> tf.Tensor:
        return _whole_loss(sums) / sums["num_labels"]


class Accuracy(Metric):
    """The share of labels that have the largest logit, or of several, a logit of the right sign."""

    tasks = ("classification", "text", "multi_label")

    def measure(self, predictions: Predictions) -> Mapping[str, tf.Tensor]:
        if self.task.kind == "multi_label":
            is_right = tf.equal(predictions.outputs > 0, predictions.labels > 0)
            return {"correct": tf.reduce_mean(tf.cast(is_right, tf.float32), 1)}
        predicted = tf.argmax(predictions.outputs, 1, tf.int32)
        return {"correct": tf.equal(predicted, predictions.labels)}

    def result(self, sums: Sums) -> tf.Tensor:
        return sums["correct"] / sums["num_labels"]


class MeanAbsoluteError(Metric):
    """The mean distance of a prediction from its target, in the data's own unit."""

    tasks = ("regression",)

    def measure(self, predictions: Predictions) -> Mapping[str, tf.Tensor]:
        return {"error": tf.abs(predictions.standardised_errors)}

    def result(self, sums: Sums) -> tf.Tensor:
        return sums["error"] / sums["num_labels"] * self.task.target_scale


class BitsPerCharacter(Metric):
    """The cross-entropy in a unit that can be compared between vocabularies."""

    tasks = ("text",)

    def measure(self, predictions: Predictions) -> Mapping[str, tf.Tensor]:
        lengths = tf.constant(self.task.token_lengths or [1] * self.task.num_outputs, tf.float32)
        terms = {"characters": tf.gather(lengths, predictions.labels)}
        if (cross_entropy := predictions.cross_entropy) is not predictions.losses:
            terms["loss"] = cross_entropy  # For this metric, it takes the place of the run's loss.
        return terms

    def result(self, sums: Sums) -> tf.Tensor:
        return _whole_loss(sums) / sums["characters"] / math.log(2)


class Reconstruction(Metric):
    """A variational model's loss without the KL divergence."""

    def result(self, sums: Sums) -> tf.Tensor:
        return sums["loss"] / sums["num_labels"]


class KlDivergence(Metric):
    """A variational model's KL divergence, for each label."""

    def result(self, sums: Sums) -> tf.Tensor:
        return sums["kl"] / sums["num_labels"]


def _whole_loss(sums: Sums) -> tf.Tensor:
    return sums["loss"] + sums["kl"] if "kl" in sums else sums["loss"]
