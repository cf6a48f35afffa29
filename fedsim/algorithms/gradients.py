"""The gradient of one batch, taken at once or added up over windows."""

import dataclasses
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


@dataclasses.dataclass(frozen=True)
class ForwardPass:
    """A batch, or a window of one, and what a model makes of it. An extra loss is given this."""

    x: tf.Tensor
    y: tf.Tensor
    weights: Weights
    outputs: tf.Tensor  # Logits, or the predicted values of a regression.
    _features: tf.Tensor | None
    _model: Model
    _non_trainable: Weights

    @property
    def features(self) -> tf.Tensor:
        """The input of the layer that `Client.train` was asked for."""
        if self._features is None:
            raise TypeError("an extra loss has features only with train(features=LAYER)")
        return self._features

    def under(self, model: Weights) -> "ForwardPass":
        """Returns the pass, as in evaluation, under other weights, which statistics may follow."""
        weights = list(model[: len(self.weights)])
        non_trainable = self._non_trainable
        if statistics := list(model[len(self.weights) :]):
            non_trainable = self._model.with_statistics(non_trainable, statistics)
        forward = self._model.forward(weights, non_trainable, self.x, None)
        return ForwardPass(
            self.x, self.y, weights, forward.outputs, forward.features, self._model, non_trainable
        )


# Returns a value for each example, or their mean.
ExtraLoss = Callable[[ForwardPass], tf.Tensor]
# Takes the trainable weights, the non-trainable weights and a batch.
GradientFunction = Callable[[Weights, Weights, Batch], BatchResult]


def at_once(
    model: Model,
    metrics: MetricSet,
    all_weights: Callable[[Weights], Weights] = list,
    extra_loss: ExtraLoss | None = None,
) -> GradientFunction:
    """Returns the function that puts a whole batch through the model.

    If that function is given only some of the weights, `all_weights` adds the frozen ones.
    """

    def compute_gradients(weights: Weights, non_trainable: Weights, batch: Batch) -> BatchResult:
        with tf.GradientTape() as tape:
            tape.watch(weights)
            whole = all_weights(weights)
            forward = model.forward(whole, non_trainable, batch.x, batch.place)
            penalty = forward.penalty
            if extra_loss:
                y = metrics.objective.labels(batch.y)
                seen = ForwardPass(
                    batch.x, y, whole, forward.outputs, forward.features, model, non_trainable
                )
                extra = tf.reduce_mean(extra_loss(seen))
                penalty = extra if penalty is None else penalty + extra
        loss = metrics.objective.compute(forward.outputs, batch.y)
        metric_sums = metrics.measure(loss, batch.y, forward.kl)

        # Backpropagation starts from each of the model's results, with the objective's gradient.
        results = [forward.outputs]
        upstream = [loss.gradient * batch.per_label]
        if penalty is not None:
            results.append(penalty)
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
