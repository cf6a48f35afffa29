"""Decides what a classifier's outputs are, and turns them into the logits that the loss takes."""

import enum
import logging
import math
from typing import NamedTuple

import tensorflow as tf

from fedsim.base.errors import InputError
from fedsim.base.model import Compiled, OutputForm
from fedsim.models.keras import compiling
from fedsim.models.keras.output_range import OutputRange

_log = logging.getLogger(__name__)

_SMALLEST_PROBABILITY = 1e-30
_EPSILON = 1e-7  # How far from 0 and 1 Keras's losses keep a probability.
_SQUASHED = 1.8  # Outputs that stay this close to zero have been through something like tanh.


class Form(enum.Enum):
    """What the outputs of a trace are. Each value describes the model's outputs to the user."""

    LOGITS = "logits"
    LOG_PROBABILITIES = "log-probabilities"
    BEFORE_SOFTMAX = "probabilities, by a softmax"
    BEFORE_SIGMOID = "probabilities, by a sigmoid"
    DISTRIBUTION = "probabilities"
    SEPARATE_PROBABILITIES = "probabilities, each on its own"

    @property
    def is_of_probabilities(self) -> bool:
        """Whether the Keras model itself returns probabilities."""
        return self not in (Form.LOGITS, Form.LOG_PROBABILITIES)


class Observed(NamedTuple):
    """What was seen of a trace's outputs."""

    activation: str | None  # The softmax or sigmoid that they come before, if any.
    values: OutputRange
    width: int
    is_of_labels: bool  # Whether each output is for a label of its own.

    @property
    def form(self) -> Form:
        """The form that the outputs seem to have, whatever the user has declared."""
        values = self.values
        if self.activation:
            return Form.BEFORE_SOFTMAX if self.activation == "Softmax" else Form.BEFORE_SIGMOID
        if self.width > 1 and values.has_fixed_sum and values.lies_within(0, math.inf):
            return Form.DISTRIBUTION
        if values.lies_within(0, 1):
            return Form.SEPARATE_PROBABILITIES
        is_negative = values.lies_within(-math.inf, 0) and values.low < -1
        if (
            is_negative and (self.width == 1 or self.is_of_labels)
        ) or values.is_log_of_distribution:
            return Form.LOG_PROBABILITIES
        return Form.LOGITS

    @property
    def is_ambiguous(self) -> bool:
        """Whether they are like ReLU's, which are poor logits and may be meant as probabilities."""
        return self.form is Form.LOGITS and self.values.lies_within(0, math.inf)


class ClassScores:
    """The form of a classifier's outputs, in evaluation and in training.

    The two may differ, as when dropout follows a softmax.
    """

    def __init__(
        self,
        evaluation: Observed,
        training: Observed,
        declared: str | None,
        compiled: Compiled,
        flag: str,
    ):
        """Decides on the forms, and refuses or warns of whatever contradicts them.

        Args:
          evaluation: What was seen outside of training.
          training: What was seen in training.
          declared: The value of --model_outputs.
          compiled: What `compile` was given for these outputs.
          flag: Names the model in a message.
        """
        self._observed = evaluation
        self._flag = flag
        self.compiled = compiled  # Without a loss that the outputs contradict.
        from_logits = compiling.takes_logits(compiled.loss)

        self._evaluation_form = evaluation.form
        means_probabilities = declared == "probabilities" or (not declared and from_logits is False)
        if evaluation.is_ambiguous and means_probabilities:
            self._evaluation_form = Form.SEPARATE_PROBABILITIES

        self._training_form = training.form
        # Dropout or noise takes probabilities out of their range, but not out of all bounds.
        is_disturbed = training.form is Form.LOGITS and math.isfinite(training.values.low)
        if self._evaluation_form.is_of_probabilities and is_disturbed:
            self._training_form = Form.SEPARATE_PROBABILITIES

        self._check_declaration(declared)
        self._warn_of_last_activation(declared)
        self._check_compiled(from_logits)

    @property
    def note(self) -> str:
        """A sentence that tells the user what was decided."""
        form = self._evaluation_form
        if self._observed.width > 1:
            return f"It returns {form.value}."
        if form is Form.LOGITS:
            return "It returns the logit of the second class."
        if form.is_of_probabilities:
            return "It returns the probability of the second class."
        return "It returns the log-probability of the second class."

    @property
    def kind(self) -> str:
        """What the Keras model itself returns, outside of training."""
        form = self._evaluation_form
        return "probabilities" if form.is_of_probabilities else form.value

    @property
    def output_form(self) -> OutputForm:
        """What the model's own loss and metrics expect."""
        return OutputForm(self._evaluation_form.is_of_probabilities, self._observed.width == 1)

    def logits(self, outputs: tf.Tensor, training: bool) -> tf.Tensor:
        """Turns the outputs of a trace into a logit for each class."""
        form = self._training_form if training else self._evaluation_form
        if self._observed.width == 1:
            return _binary_logits(outputs, form)
        if form is Form.DISTRIBUTION:
            return tf.math.log(tf.maximum(outputs, _SMALLEST_PROBABILITY))
        if form is Form.SEPARATE_PROBABILITIES:
            return tf.math.log(_clipped(outputs))
        if form is Form.BEFORE_SIGMOID and self._training_form is Form.SEPARATE_PROBABILITIES:
            return tf.math.log(_clipped(tf.sigmoid(outputs)))  # The loss that it is trained on.
        return outputs

    def _check_declaration(self, declared: str | None) -> None:
        form = self._evaluation_form
        # Log-probabilities are logits too, but only if every class has one.
        are_logits = form is Form.LOGITS or (
            form is Form.LOG_PROBABILITIES and self._observed.width > 1
        )
        is_true = {"logits": are_logits, "probabilities": form.is_of_probabilities}
        if declared is None or is_true[declared]:
            return
        returned = self.kind
        if not self._observed.activation:
            returned += f", which are {self._observed.values}"
        raise InputError(
            f"--model_outputs={declared}, but {self._flag} returns {returned}. "
            "Remove the flag, or change the model's last activation."
        )

    def _warn_of_last_activation(self, declared: str | None) -> None:
        activation, values, width, _ = self._observed
        form = self._evaluation_form
        is_squashed = values.lies_within(0, math.inf) or values.lies_within(-_SQUASHED, _SQUASHED)
        if activation == "Softmax" and width == 1:
            _log.warning(
                "%s ends in a softmax over one value, which is always 1. It is trained as a "
                "sigmoid, but a Keras export would return 1. Use a sigmoid.",
                self._flag,
            )
        elif activation and is_squashed:
            _log.warning(
                "The values that %s puts into its last %s are %s, which hinders training. Remove "
                "the activation before it.",
                self._flag,
                activation.lower(),
                values,
            )
        elif form is Form.LOGITS and is_squashed and not declared:
            _log.warning(
                "The outputs of %s are %s, as after ReLU or tanh, and are taken for logits, which "
                "hinders training. Remove the last activation, or declare --model_outputs.",
                self._flag,
                values,
            )
        elif self._observed.is_ambiguous and form is Form.SEPARATE_PROBABILITIES:
            _log.warning(
                "The outputs of %s can exceed 1, and are clipped, as Keras's loss clips "
                "probabilities. End the model with a softmax or a sigmoid.",
                self._flag,
            )

    def _check_compiled(self, from_logits: bool | None) -> None:
        returns_logits = not self._training_form.is_of_probabilities
        if from_logits is not None and from_logits != returns_logits:
            _log.warning(
                "%s is compiled with from_logits=%s, which its outputs contradict. fedsim goes by "
                "the outputs, and leaves that loss out. Set from_logits=%s.",
                self._flag,
                from_logits,
                returns_logits,
            )
            self.compiled = self.compiled._replace(loss=None)
        if self.compiled != Compiled() and (substitute := self._substitute_for_outputs()):
            _log.warning(
                "%s returns %s, but its compiled loss and metrics get %s. End it with a softmax, "
                "with one sigmoid for two classes, or with no activation.",
                self._flag,
                self._evaluation_form.value,
                substitute,
            )

    def _substitute_for_outputs(self) -> str | None:
        """Says what stands in for outputs that no `OutputForm` describes."""
        form = self._evaluation_form
        if self._observed.width == 1:
            return "the logit" if form is Form.LOG_PROBABILITIES else None
        if form in (Form.BEFORE_SIGMOID, Form.SEPARATE_PROBABILITIES):
            return "probabilities that add up to 1"
        return None


class LabelScores(ClassScores):
    """The form of the outputs for a multi-label task, in which each label is a choice by itself."""

    @property
    def note(self) -> str:
        form = self._evaluation_form
        if form is Form.LOG_PROBABILITIES:
            return "It returns a log-probability for each label."
        return f"It returns a {'logit' if form is Form.LOGITS else 'probability'} for each label."

    @property
    def output_form(self) -> OutputForm:
        return OutputForm(self._evaluation_form.is_of_probabilities)

    def logits(self, outputs: tf.Tensor, training: bool) -> tf.Tensor:
        form = self._training_form if training else self._evaluation_form
        if form in (Form.LOGITS, Form.BEFORE_SIGMOID):
            return outputs
        probabilities = _clipped(tf.exp(outputs) if form is Form.LOG_PROBABILITIES else outputs)
        return tf.math.log(probabilities) - tf.math.log(1 - probabilities)

    def _check_declaration(self, declared: str | None) -> None:
        is_softmax = self._evaluation_form in (Form.BEFORE_SOFTMAX, Form.DISTRIBUTION)
        if is_softmax or self._observed.values.is_log_of_distribution:
            raise InputError(
                f"{self._flag} ends in a softmax, which chooses one label, but an example may "
                "have any number of them. End it with a sigmoid, or with no activation."
            )
        super()._check_declaration(declared)

    def _substitute_for_outputs(self) -> str | None:
        return "logits" if self._evaluation_form is Form.LOG_PROBABILITIES else None


def _clipped(probabilities: tf.Tensor) -> tf.Tensor:
    return tf.maximum(tf.minimum(probabilities, 1 - _EPSILON), _EPSILON)


def _binary_logits(outputs: tf.Tensor, form: Form) -> tf.Tensor:
    """Returns the logits of two classes from one output, which is that of the second class."""
    if form is Form.SEPARATE_PROBABILITIES:
        probability = _clipped(outputs)
    elif form is Form.LOG_PROBABILITIES:
        probability = _clipped(tf.exp(outputs))
    else:
        return tf.pad(outputs, [[0, 0], [1, 0]])  # The first class has the logit 0.
    return tf.math.log(tf.concat([1 - probability, probability], axis=1))
