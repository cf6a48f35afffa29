"""The gradient of one batch, taken at once or added up over windows."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from fedsim.algorithms import vectors
from fedsim.algorithms.vectors import Weights
from fedsim.base.model import Model, Place
from fedsim.metrics.metric_set import MetricSet


class Batch(NamedTuple):
    """A batch, or a window of one, with the factors that make its sums into the batch's means."""

    x: tf.Tensor
    y: tf.Tensor
    place: Place
    per_label: tf.Tensor  # The factor of the summed loss.
    per_example: tf.Tensor  # The factor of the penalty, for each example: it counts once a batch.
    kl_weight: tf.Tensor = 1.0


class BatchResult(NamedTuple):
    """What one forward and backward pass gives."""

    gradients: Weights
    metric_sums: tf.Tensor
    statistics: Weights


# Takes the trainable weights, the non-trainable weights and a batch.
GradientFunction = Callable[[Weights, Weights, Batch], BatchResult]


def at_once(model: Model, metrics: MetricSet) -> GradientFunction:
    """Returns the function that puts a whole batch through the model."""

    def compute_gradients(weights: Weights, non_trainable: Weights, batch: Batch) -> BatchResult:
        with tf.GradientTape() as tape:
            tape.watch(weights)
            forward = model.forward(weights, non_trainable, batch.x, batch.place)
        loss = metrics.objective.compute(forward.outputs, batch.y)
        metric_sums = metrics.measure(loss, batch.y, forward.kl)

        # Backpropagation starts from each of the model's results, with the objective's gradient.
        results = [forward.outputs]
        upstream = [loss.gradient * batch.per_label]
        if forward.penalty is not None:
            results.append(forward.penalty)
            upstream.append(batch.per_example * tf.cast(tf.shape(batch.y)[0], tf.float32))
        if forward.kl is not None:
            results.append(forward.kl)
            upstream.append(tf.convert_to_tensor(batch.per_label * batch.kl_weight))
        gradients = tape.gradient(results, weights, upstream, unconnected_gradients="zero")
        dense_gradients = [tf.convert_to_tensor(gradient) for gradient in gradients]
        return BatchResult(dense_gradients, metric_sums, forward.statistics)

    return compute_gradients


def in_windows(
    compute_gradients: GradientFunction, metrics: MetricSet, window: tf.Tensor
) -> GradientFunction:
    """Returns the same function, with at most `window` examples in the model at a time.

    It is for models that have no statistics and do not mix examples.
    """

    def accumulate(weights: Weights, non_trainable: Weights, batch: Batch) -> BatchResult:
        def add_window(row: tf.Tensor, total: BatchResult) -> tuple[tf.Tensor, BatchResult]:
            start = row[None]
            end = start + window
            part = batch._replace(
                x=slice_rows(batch.x, start, end),
                y=slice_rows(batch.y, start, end),
                place=batch.place._replace(row=row),
            )
            result = compute_gradients(weights, non_trainable, part)
            gradients = vectors.plus(total.gradients, result.gradients)
            return row + window, BatchResult(gradients, total.metric_sums + result.metric_sums, [])

        num_examples = tf.shape(batch.y)[0]
        zeros = BatchResult([tf.zeros_like(weight) for weight in weights], metrics.zeros(), [])
        _, total = tf.while_loop(
            lambda row, _: row < num_examples,
            add_window,
            (tf.constant(0), zeros),
            parallel_iterations=1,
        )
        return total

    return accumulate


def slice_rows(tensor: tf.Tensor, start: tf.Tensor, end: tf.Tensor) -> tf.Tensor:
    """`tensor[start:end]` in one operation, not four. The bounds are vectors of one entry."""
    rows = tf.strided_slice(tensor, start, end, [1])
    rows.set_shape([None, *tensor.shape[1:]])
    return rows
