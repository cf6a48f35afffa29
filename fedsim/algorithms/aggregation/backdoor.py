"""A pixel-pattern backdoor (Bagdasaryan et al., 2020).

Attackers teach the model to give one class to any image that has a small square in its corner.
The paper's model replacement is `--attack_scale`, with which their update outweighs the others.
"""

import numpy as np
import tensorflow as tf

from fedsim.algorithms.aggregation.attack import Attack
from fedsim.algorithms.setup import Setup
from fedsim.base.errors import InputError
from fedsim.base.task import Task


class Backdoor(Attack):
    """Trains on its own examples, of which some have the pattern and the target's label.

    Args:
      setup: The facts of the run.
      target: The label of the class that the pattern is to give. By default the first.
      fraction: The chance that an attacker poisons each of its examples in a round.
      size: The side of the square. In a flat example, the pattern is this many last inputs.
      value: What the pattern's inputs are set to. By default 255 in bytes, and otherwise 1.
    """

    def __init__(
        self,
        setup: Setup,
        target: str | None = None,
        fraction: float = 0.5,
        size: int = 3,
        value: float | None = None,
    ):
        super().__init__(setup)
        task = setup.task
        if task.kind != "classification" or task.input_dtype == "int32":
            raise InputError(
                "--attack=backdoor needs images or numbers, each with one class. Use "
                "--attack=sign_flip, or write a fedsim.Attack for this data."
            )
        if not 0 < fraction <= 1:
            raise InputError(f"--attack_arg=fraction must be above 0, up to 1, not {fraction:g}.")
        self.fraction = fraction
        self.target = _class_number(task, target)
        self.pattern = _corner(task, size)
        self.value = _input_value(task, value)

    def poison_data(
        self, x: tf.Tensor, y: tf.Tensor, key: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        is_poisoned = tf.random.stateless_uniform(tf.shape(y), [key, 0]) < self.fraction
        by_example = tf.reshape(is_poisoned, [-1] + [1] * self.pattern.ndim)
        x = tf.where(by_example & self.pattern, self.value, x)
        return x, tf.where(is_poisoned, self.target, y)

    def trigger(self, x: tf.Tensor, y: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return tf.where(self.pattern, self.value, x), tf.fill(tf.shape(y), self.target)


def _class_number(task: Task, label: str | None) -> int:
    number = 0 if label is None else task.class_number(label)
    if number is None:
        listed = ", ".join(task.classes[:10]) + (", ..." if len(task.classes) > 10 else "")
        raise InputError(f'--attack_arg=target: no class is "{label}". Choose from: {listed}.')
    return number


def _corner(task: Task, size: int) -> np.ndarray:
    """Returns which inputs are in the pattern: the bottom right corner, in every channel."""
    sides = task.input_shape[:2]
    if not 1 <= size < min(sides):
        raise InputError(
            f"--attack=backdoor cannot put a pattern of size {size} in inputs of the shape "
            f"{list(task.input_shape)}. Give an --attack_arg=size=N that is at least 1, and "
            f"below {min(sides)}."
        )
    pattern = np.zeros(task.input_shape, bool)
    pattern[(slice(-size, None),) * len(sides)] = True
    return pattern


def _input_value(task: Task, value: float | None) -> np.generic:
    if task.input_dtype != "uint8":
        return np.float32(1 if value is None else value)
    if value is not None and value not in range(256):
        raise InputError(
            f"--attack_arg=value must be a whole number from 0 to 255, as the pixels are, not "
            f"{value:g}."
        )
    return np.uint8(255 if value is None else value)
