"""How often a model gives the answer that an attack with a trigger wants."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import tensorflow as tf

from fedsim.algorithms.aggregation.attack import Attack, build_attack, overrides
from fedsim.algorithms.setup import Setup
from fedsim.base import parts
from fedsim.base.errors import InputError
from fedsim.base.task import NO_LABEL

NUM_COUNTS = 2  # The successes, and the attempts.


class AttackSuccess:
    """Counts the attempts and the successes of `Attack.trigger`, as evaluation goes along."""

    def __init__(self, attack: Attack, setup: Setup):
        self._attack = attack
        self._name = setup.config.attack
        if setup.task.kind not in ("classification", "text"):
            raise InputError(
                f"--attack={self._name} has a trigger(), whose success is that of a class or a "
                f"token, and a {setup.task.kind} task predicts neither. Remove the method."
            )

    @classmethod
    def of(cls, setup: Setup) -> Self | None:
        """Returns None unless the run has an attack with a trigger."""
        attack = build_attack(setup)
        return cls(attack, setup) if attack and overrides(attack, "trigger") else None

    def trigger(self, x: tf.Tensor, y: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the triggered examples and the wanted labels, in the forms of the real ones."""
        with parts.blamed("attack", self._name):
            triggered, wanted = self._attack.trigger(x, y)
            return _like(triggered, x), _like(wanted, y)

    def count(self, outputs: tf.Tensor, y: tf.Tensor, wanted: tf.Tensor) -> tf.Tensor:
        """Returns the counts, from the model's outputs on the triggered examples."""
        is_wrong_label = tf.not_equal(wanted, y) & tf.not_equal(y, NO_LABEL)
        # A diverged model predicts nothing, though its argmax would be the first class.
        is_attempt = is_wrong_label & tf.reduce_all(tf.math.is_finite(outputs), -1)
        is_success = is_attempt & tf.equal(tf.argmax(outputs, -1, tf.int32), wanted)
        return tf.stack(
            [tf.reduce_sum(tf.cast(each, tf.float64)) for each in (is_success, is_attempt)]
        )


class SuccessTally:
    """Adds up the counts over the clients of one evaluation, if `is_counted` for their number."""

    def __init__(self, is_counted: np.ndarray):
        self._is_counted = is_counted
        self._counts = np.zeros(NUM_COUNTS)

    def take_from(self, evaluated: Any) -> Any:
        """Takes the counts out of what a computation of `evaluation.py` returns."""
        if isinstance(evaluated, Sequence):  # The labels and outputs follow the rows.
            return [self.take_from(np.asarray(evaluated[0])), *evaluated[1:]]
        rows = np.asarray(evaluated)
        numbers = rows[:, -1].astype(int)
        self._counts += rows[self._is_counted[numbers], :NUM_COUNTS].sum(axis=0)
        return rows[:, NUM_COUNTS:]

    def summary(self) -> dict[str, float]:
        """Returns the rate under its column's name. Without attempts, it is NaN."""
        successes, attempts = self._counts.tolist()
        return {"attack_success_rate": successes / attempts if attempts else math.nan}


def _like(given: tf.Tensor, real: tf.Tensor) -> tf.Tensor:
    return tf.ensure_shape(tf.convert_to_tensor(given, real.dtype), real.shape)
