"""Makes a loss in Keras's style, the user's or Keras's own, into a `LossFunction`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from fedsim.base import tf_internals, user_objects
from fedsim.base.model import OutputForm
from fedsim.base.task import Task
from fedsim.metrics import forms, keras_parts, losses
from fedsim.metrics.forms import Form
from fedsim.metrics.losses import LossFunction

_DEFAULTS_OF_KERAS = {
    "classification": ("sparse_categorical_crossentropy", "categorical_crossentropy"),
    "text": ("sparse_categorical_crossentropy", "categorical_crossentropy"),
    "multi_label": ("binary_crossentropy",),
    "regression": ("mean_squared_error",),
}
_NEED_THE_DATAS_UNIT = ("logarithmic", "percentage", "poisson")


class OwnLoss(NamedTuple):
    """A loss that has been tried on made-up rows."""

    function: LossFunction
    form: Form
    is_batch_mean: bool  # Whether it returns one number, so that no example can be weighted.


def is_default(loss: object, task: Task) -> bool:
    """Whether one of Keras's losses is the task's default, which fedsim computes sooner."""
    if not user_objects.is_keras_own(loss):
        return False
    settings = keras_parts.settings(loss)
    if settings.get("label_smoothing") or settings.get("ignore_class") is not None:
        return False
    name = keras_parts.kind_of(loss)
    return name in _DEFAULTS_OF_KERAS[task.kind] or (
        task.is_binary and name == "binary_crossentropy"
    )


def adapt(loss: Any, task: Task, returned: OutputForm, is_compiled: bool) -> OwnLoss:
    """Finds the form in which the loss works, or raises the error of the likeliest one."""
    if user_objects.is_keras_own(loss):
        _refuse_unsuitable(keras_parts.kind_of(loss), task)
    call = loss.call if keras_parts.is_a("Loss", loss) else loss  # `call` does not reduce.
    errors = []
    for form in forms.candidates(loss, task, returned, is_compiled):
        function = _in_form(call, form)
        try:
            return OwnLoss(function, form, _try_out(function, task))
        except Exception as error:
            errors.append(error)
    raise errors[0]


def _refuse_unsuitable(name: str, task: Task) -> None:
    if task.kind != "regression":
        return
    if "categorical" in name:
        raise ValueError("it is for classes, and this is a regression")
    is_standardised = (task.target_mean, task.target_scale) != (0, 1)
    if is_standardised and any(word in name for word in (*_NEED_THE_DATAS_UNIT, "binary")):
        raise ValueError("it makes no sense on standardised targets. Pass --scaling=none")


def _in_form(call: Callable[..., tf.Tensor], form: Form) -> LossFunction:
    return lambda labels, outputs: call(*form.present(labels, outputs))


def _try_out(function: LossFunction, task: Task) -> bool:
    """Raises if the function is no loss of each example. Returns whether it gives their mean."""
    labels, outputs = map(tf.constant, forms.made_up_rows(task))
    whole = np.asarray(function(labels, outputs))
    count = len(outputs)
    if whole.shape not in [(), (count,), (count, 1), tuple(outputs.shape)]:
        raise ValueError(
            f"it returned the shape {list(whole.shape)} for {count} examples. Return a loss for "
            "each example"
        )
    # Otherwise the result would depend on the windows into which memory cuts a batch.
    first = np.mean(function(labels[:4], outputs[:4]))
    rest = np.mean(function(labels[4:], outputs[4:]))
    of_parts = (4 * first + (count - 4) * rest) / count
    if not np.isclose(whole.mean(), of_parts, rtol=1e-4, atol=1e-6, equal_nan=True):
        raise ValueError(
            "its value depends on how the examples are batched. Return a loss for each example, "
            "from that example alone"
        )

    def trace(labels: tf.Tensor, outputs: tf.Tensor) -> None:
        losses.of_rows(task, outputs, labels, function)

    specs = [tf.TensorSpec([None, *part.shape[1:]], part.dtype) for part in (labels, outputs)]
    tf_internals.wrap_function(trace, specs)
    return whole.ndim == 0
