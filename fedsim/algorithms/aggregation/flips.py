"""The two simplest attacks: flipping the sign of the update, and flipping the labels."""

import tensorflow as tf

from fedsim.algorithms.aggregation.attack import Attack
from fedsim.algorithms.vectors import Weights
from fedsim.base.errors import InputError


class SignFlip(Attack):
    """Trains honestly, and sends the opposite of its change."""

    def poison_change(self, change: Weights, key: tf.Tensor) -> Weights:
        return [-part for part in change]


class LabelFlip(Attack):
    """Trains on the classes in reverse order: of ten, 9 for 0 and 0 for 9."""

    def poison_data(
        self, x: tf.Tensor, y: tf.Tensor, key: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        task = self.setup.task
        if task.kind != "classification":
            raise InputError("--attack=label_flip needs classes. Use --attack=sign_flip.")
        return x, task.num_outputs - 1 - y
