"""The gradient of one batch, taken at once or added up over windows."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from fedsim.algorithms import objective, vectors
from fedsim.algorithms.optimizers import Weights
from fedsim.base.model import Model, Place
from fedsim.base.task import Task


class Batch(NamedTuple):
    """A batch, or a window of one."""

    x: tf.Tensor
    y: tf.Tensor
    place: Place
    per_label: tf.Tensor  # The factor of the summed loss.
    per_example: tf.Tensor  # The factor of the penalty, for each example: it counts once a batch.
    kl_weight: tf.Tensor = 1.0


class Slopes(NamedTuple):
    gradients: Weights
    totals: tf.Tensor
    statistics: Weights


Gradient = Callable[[Weights, Weights, Batch], Slopes]  # Of trainable and non-trainable weights.


def at_once(model: Model, task: Task) -> Gradient:
    def gradient(weights: Weights, non_trainable: Weights, batch: Batch) -> Slopes:
        with tf.GradientTape() as tape:
            tape.watch(weights)
            result = model.forward(weights, non_trainable, batch.x, batch.place)
        totals, by_outputs = objective.measure(task, result.outputs, batch.y, result.kl)
        ends, slopes = [result.outputs], [by_outputs * batch.per_label]
        if result.penalty is not None:
            ends.append(result.penalty)
            slopes.append(batch.per_example * tf.cast(tf.shape(batch.y)[0], tf.float32))
        if result.kl is not None:
            ends.append(result.kl)
            slopes.append(tf.convert_to_tensor(batch.per_label * batch.kl_weight))
        found = tape.gradient(ends, weights, slopes, unconnected_gradients="zero")
        return Slopes([tf.convert_to_tensor(part) for part in found], totals, result.statistics)

    return gradient


def in_windows(gradient: Gradient, task: Task, window: tf.Tensor) -> Gradient:
    """Returns the same function, with at most `window` examples in the model at a time.

    It is for models that have no statistics and do not mix examples.
    """

    def added_up(weights: Weights, non_trainable: Weights, batch: Batch) -> Slopes:
        def add(row: tf.Tensor, so_far: Weights) -> tuple[tf.Tensor, Weights]:
            first = row[None]
            x, y = (objective.rows_of(v, first, first + window) for v in (batch.x, batch.y))
            part = batch._replace(x=x, y=y, place=batch.place._replace(row=row))
            gradients, totals, _ = gradient(weights, non_trainable, part)
            return row + window, vectors.plus(so_far, [*gradients, totals])

        start = tf.constant(0), [*map(tf.zeros_like, weights), objective.no_totals(task)]
        size = tf.shape(batch.y)[0]
        sums = tf.while_loop(lambda row, _: row < size, add, start, parallel_iterations=1)[1]
        return Slopes(sums[:-1], sums[-1], [])

    return added_up
