"""The form in which a loss or metric in Keras's style takes `y_true` and `y_pred`.

fedsim holds classes as integers, and outputs as a logit for each class. Keras's own losses and
metrics tell what they want by their names and settings. A user's own gets what the model returns.
"""

from typing import Literal, NamedTuple

import numpy as np
import tensorflow as tf

from fedsim.base import seeds, user_objects
from fedsim.base.model import OutputForm
from fedsim.base.task import Task
from fedsim.metrics import keras_parts

Labels = Literal["as they are", "float classes", "one-hot", "one column"]
Outputs = Literal["values", "logits", "probabilities", "classes"]


class Form(NamedTuple):
    """How to present one target's labels and outputs."""

    task: Task
    labels: Labels
    outputs: Outputs
    column_class: int = 1  # The class that "one column" is about.

    def present(self, labels: tf.Tensor, outputs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns `y_true` and `y_pred`, given labels and outputs with a row for each label."""
        if self.labels == "one column":
            labels = tf.cast(tf.equal(labels, self.column_class), tf.float32)[:, None]
            outputs = (outputs[:, self.column_class] - outputs[:, 1 - self.column_class])[:, None]
        elif self.labels == "one-hot":
            labels = tf.one_hot(labels, self.task.num_outputs)
        elif self.labels == "float classes":
            labels = tf.cast(labels, tf.float32)

        is_yes_or_no = self.labels == "one column" or self.task.kind == "multi_label"
        if self.outputs == "probabilities":
            outputs = tf.sigmoid(outputs) if is_yes_or_no else tf.nn.softmax(outputs)
        elif self.outputs == "classes":
            outputs = tf.cast(outputs > 0 if is_yes_or_no else tf.argmax(outputs, 1), labels.dtype)
        return labels, outputs

    def __str__(self) -> str:
        if self.task.kind == "regression":
            return "the targets and the predictions"
        outputs = (
            "the predicted ones" if self.outputs == "classes" else f"the model's {self.outputs}"
        )
        if self.task.kind == "multi_label":
            return f"the labels as 0 or 1, and {outputs}"
        if self.labels == "one column":
            name = self.task.classes[self.column_class] if self.task.classes else self.column_class
            return f'a column with 1 for "{name}" and 0 for the other class, and {outputs}'
        return (
            f"the classes {'one-hot' if self.labels == 'one-hot' else 'by number'}, and {outputs}"
        )


def candidates(part: object, task: Task, returned: OutputForm, is_compiled: bool) -> list[Form]:
    """Returns the forms that a loss or metric may want, with the likeliest first."""
    if task.kind == "regression":
        return [Form(task, "as they are", "values")]
    outputs: Outputs = "probabilities" if returned.probabilities else "logits"
    if user_objects.is_keras_own(part):
        return [_of_keras_own(part, task, returned, outputs if is_compiled else None)]
    if task.kind == "multi_label":
        return [Form(task, "as they are", outputs)]
    if returned.single_column:
        return [Form(task, "one column", outputs)]
    return [Form(task, labels, outputs) for labels in ("as they are", "float classes", "one-hot")]


def _of_keras_own(part: object, task: Task, returned: OutputForm, given: Outputs | None) -> Form:
    name = keras_parts.kind_of(part)
    settings = keras_parts.settings(part)
    outputs: Outputs = given or ("logits" if "hinge" in name else "probabilities")
    if "from_logits" in settings:
        outputs = "logits" if settings["from_logits"] else "probabilities"
    if name == "accuracy" or settings.get("sparse_y_pred"):
        outputs = "classes"

    if task.kind == "multi_label":
        return Form(task, "as they are", outputs)
    if "sparse" in name or outputs == "classes":
        return Form(task, "as they are", outputs)
    if "binary" in name and not task.is_binary:
        raise ValueError(f"it is for two classes, and there are {task.num_outputs}")
    takes_the_largest = "categorical" in name or "one_hot" in name
    takes_the_largest |= settings.get("threshold", 0) is None
    prefers_one_column = "binary" in name or returned.single_column or not given
    prefers_one_column |= keras_parts.is_a("Metric", part)
    if task.is_binary and prefers_one_column and not takes_the_largest:
        return Form(task, "one column", outputs, task.positive_class)
    return Form(task, "one-hot", outputs)


def made_up_rows(task: Task) -> tuple[np.ndarray, np.ndarray]:
    """Returns labels and outputs on which to try a user's function before the run begins."""
    rng = seeds.generator(0, "made-up rows")
    count = 13 if task.num_outputs != 13 else 17  # So that axes which are mixed up do not fit.
    outputs = rng.uniform(0.5, 2, (count, task.num_outputs)).astype(np.float32)
    if task.kind == "regression":
        return rng.permutation(outputs), outputs
    if task.kind == "multi_label":
        return np.indices(outputs.shape).sum(0).astype(np.float32) % 2, outputs - 1
    return np.arange(count, dtype=np.int32) % task.num_outputs, outputs
