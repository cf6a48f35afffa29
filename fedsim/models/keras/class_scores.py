"""Decides what a classifier's outputs are, and turns them into the logits that the loss takes."""

import enum
import logging
import math
from typing import NamedTuple

import tensorflow as tf

from fedsim.base.errors import InputError
from fedsim.models.keras.output_range import OutputRange

_log = logging.getLogger(__name__)

_SMALLEST_PROBABILITY = 1e-30
_EPSILON = 1e-7  # How far from 0 and 1 Keras's losses keep a probability.


class Form(enum.Enum):
    """What the outputs of a trace are. A value is the model's outputs, in a note's words."""

    LOGITS = "logits"
    LOG_PROBABILITIES = "log-probabilities"
    BEFORE_SOFTMAX = "probabilities, by a softmax"
    BEFORE_SIGMOID = "probabilities, by a sigmoid"
    DISTRIBUTION = "probabilities"
    CHANCES = "probabilities, each on its own"

    @property
    def is_of_probabilities(self) -> bool:
        return self not in (Form.LOGITS, Form.LOG_PROBABILITIES)


class Observed(NamedTuple):
    """What was seen of a trace's outputs."""

    activation: str | None  # The softmax or sigmoid that they come before, if any.
    values: OutputRange
    width: int

    @property
    def form(self) -> Form:
        values = self.values
        if self.activation:
            return Form.BEFORE_SOFTMAX if self.activation == "Softmax" else Form.BEFORE_SIGMOID
        if self.width > 1 and values.has_fixed_sum and values.lies_within(0, math.inf):
            return Form.DISTRIBUTION
        if values.lies_within(0, 1):
            return Form.CHANCES
        is_log_of_one = self.width == 1 and values.lies_within(-math.inf, 0) and values.low < -1
        if is_log_of_one or values.is_log_of_distribution:
            return Form.LOG_PROBABILITIES
        return Form.LOGITS

    @property
    def is_ambiguous(self) -> bool:
        """Outputs such as ReLU's make poor logits, and may be meant as probabilities."""
        return self.form is Form.LOGITS and self.values.lies_within(0, math.inf)


class ClassScores:
    """A model may treat its outputs differently in training, as with dropout after a softmax."""

    def __init__(
        self,
        evaluation: Observed,
        training: Observed,
        declared: str | None,
        from_logits: bool | None,
        flag: str,
    ):
        """`declared` is --model_outputs, and `from_logits` is that of a compiled loss."""
        self._seen = evaluation
        self._flag = flag
        self._evaluation = evaluation.form
        is_meant_so = declared == "probabilities" or (not declared and from_logits is False)
        if evaluation.is_ambiguous and is_meant_so:
            self._evaluation = Form.CHANCES
        self._training = training.form
        # Dropout or noise takes probabilities out of their range, but not out of all bounds.
        is_disturbed = self._training is Form.LOGITS and math.isfinite(training.values.low)
        if self._evaluation.is_of_probabilities and is_disturbed:
            self._training = Form.CHANCES
        self._check(declared)
        self._warn(declared, from_logits)

    @property
    def note(self) -> str:
        form = self._evaluation
        if self._seen.width > 1:
            return f"It returns {form.value}."
        if form is Form.LOGITS:
            return "It returns the logit of the second class."
        if form.is_of_probabilities:
            return "It returns the probability of the second class."
        return "It returns the log-probability of the second class."

    @property
    def kind(self) -> str:
        """What the Keras model itself returns, outside of training."""
        return "probabilities" if self._evaluation.is_of_probabilities else self._evaluation.value

    def logits(self, outputs: tf.Tensor, training: bool) -> tf.Tensor:
        form = self._training if training else self._evaluation
        if self._seen.width == 1:
            return _of_two_classes(outputs, form)
        if form is Form.DISTRIBUTION:
            return tf.math.log(tf.maximum(outputs, _SMALLEST_PROBABILITY))
        if form is Form.CHANCES:
            return tf.math.log(_clipped(outputs))
        if form is Form.BEFORE_SIGMOID and self._training is Form.CHANCES:
            return tf.math.log(_clipped(tf.sigmoid(outputs)))  # The loss that it is trained on.
        return outputs

    def _check(self, declared: str | None) -> None:
        # Log-probabilities are logits too, but only if every class has one.
        are_logits = self._seen.width > 1 or self._evaluation is Form.LOGITS
        if self._evaluation.is_of_probabilities:
            is_contradicted = declared == "logits"
        else:
            is_contradicted = declared == "probabilities" or (
                declared == "logits" and not are_logits
            )
        if is_contradicted:
            values = f", which are {self._seen.values}" * (not self._seen.activation)
            raise InputError(
                f"--model_outputs={declared}, but {self._flag} returns {self.kind}{values}. "
                "Remove the flag, or change the model's last activation."
            )

    def _warn(self, declared: str | None, from_logits: bool | None) -> None:
        seen = self._seen
        is_squashed = seen.values.lies_within(0, math.inf) or seen.values.lies_within(-1.8, 1.8)
        if seen.activation == "Softmax" and seen.width == 1:
            _log.warning(
                "%s ends in a softmax over one value, which is always 1. It is trained as a "
                "sigmoid, but a Keras export would return 1. Use a sigmoid.",
                self._flag,
            )
        elif seen.activation and is_squashed:
            _log.warning(
                "The values that %s puts into its last %s are %s, which hinders training. Remove "
                "the activation before it.",
                *(self._flag, seen.activation.lower(), seen.values),
            )
        elif self._evaluation is Form.LOGITS and is_squashed and not declared:
            _log.warning(
                "The outputs of %s are %s, as after ReLU or tanh, and are taken for logits, which "
                "hinders training. Remove the last activation, or declare --model_outputs.",
                *(self._flag, seen.values),
            )
        elif seen.is_ambiguous and self._evaluation is Form.CHANCES:
            _log.warning(
                "The outputs of %s can exceed 1, and are clipped, as Keras's loss clips "
                "probabilities. End the model with a softmax or a sigmoid.",
                self._flag,
            )
        if from_logits == self._training.is_of_probabilities:
            _log.warning(
                "%s is compiled with from_logits=%s, which its outputs contradict. fedsim goes by "
                "the outputs.",
                *(self._flag, from_logits),
            )


def _clipped(probabilities: tf.Tensor) -> tf.Tensor:
    return tf.maximum(tf.minimum(probabilities, 1 - _EPSILON), _EPSILON)


def _of_two_classes(outputs: tf.Tensor, form: Form) -> tf.Tensor:
    """The one output is that of the second class."""
    if form not in (Form.CHANCES, Form.LOG_PROBABILITIES):
        return tf.pad(outputs, [[0, 0], [1, 0]])
    chance = _clipped(outputs if form is Form.CHANCES else tf.exp(outputs))
    return tf.math.log(tf.concat([1 - chance, chance], 1))
