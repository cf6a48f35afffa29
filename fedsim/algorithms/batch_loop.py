"""The one loop over a client's batches, inside the graph."""

import dataclasses
import numbers
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import tensorflow as tf

from fedsim.algorithms import gradients
from fedsim.algorithms.gradients import Batch, GradientFunction, slice_rows
from fedsim.algorithms.setup import Setup
from fedsim.base.model import ClientData, Place

State = TypeVar("State")

_STREAMS_A_STEP = 2**16  # Of random numbers. Shuffling takes the first, and dropout the others.


class Progress(NamedTuple, Generic[State]):
    """What the loop carries: the number of steps that were taken, and what they have made."""

    steps: tf.Tensor
    state: State


@dataclasses.dataclass(frozen=True)
class BatchLoop(Generic[State]):
    """Calls `step` for each batch, with the state so far and a way to take gradients."""

    setup: Setup
    data: ClientData
    key: tf.Tensor
    kl_weight: tf.Tensor
    scale: tf.Tensor  # The factor that the gradients carry.
    step: Callable[[State, GradientFunction, Batch], State]
    max_steps: tf.Tensor | None = None  # Those that fit before a deadline.

    def run(
        self, at_once: GradientFunction, start: Progress[State], epochs: int | None
    ) -> Progress[State]:
        """Goes over the examples `epochs` times, or else for as long as the flags say."""
        config = self.setup.config
        model = self.setup.model
        if epochs is not None and (not isinstance(epochs, numbers.Integral) or epochs < 0):
            raise TypeError("`epochs` must be a Python integer of 0 or more")
        if epochs is None and config.client_steps_per_round:
            num_steps = config.client_steps_per_round * tf.sign(self._num_examples())
        else:
            epochs = config.client_epochs_per_round if epochs is None else epochs
            num_steps = epochs * self._steps_an_epoch()
        if self.max_steps is not None:
            num_steps = tf.minimum(num_steps, self.max_steps)
        last_step = start.steps + num_steps

        def run_epochs(
            compute: GradientFunction, progress: Progress[State], only_if: tf.Tensor
        ) -> Progress[State]:
            return _repeat(
                lambda now: self._run_epoch(compute, now, last_step),
                progress,
                lambda now: only_if & (now.steps < last_step),
            )

        # One of two loops takes all the steps, so a client whose batches fit in memory pays
        # nothing for windows. Lanes know which when they compile, and leave the other loop out.
        batches_fit = self.data.window >= self.data.batch_size
        if epochs == 1:  # A single epoch need not pay for a loop over epochs.
            progress = self._run_epoch(at_once, start, tf.where(batches_fit, last_step, 0))
        else:
            progress = run_epochs(at_once, start, only_if=batches_fit)
        if model.mixes_examples or model.statistics:  # Its batches cannot be cut into windows.
            return progress
        in_windows = gradients.in_windows(at_once, self.setup.metrics, self.data.window)
        return run_epochs(in_windows, progress, only_if=~batches_fit)

    def _num_examples(self) -> tf.Tensor:
        return tf.shape(self.data.y)[0]

    def _steps_an_epoch(self) -> tf.Tensor:
        return -(-self._num_examples() // self.data.batch_size)

    def _run_epoch(
        self, compute: GradientFunction, start: Progress[State], last_step: tf.Tensor
    ) -> Progress[State]:
        """Goes once over the examples, or until `last_step` steps have been taken in all."""
        objective = self.setup.metrics.objective
        order = None
        if self.setup.config.setting("shuffle"):
            order = _permutation(self._num_examples(), self.key, start.steps)
        batch_size = tf.stack([self.data.batch_size])

        def advance(now: Progress[State]) -> Progress[State]:
            first_row = (now.steps - start.steps) * batch_size
            x, y = self._examples(order, first_row, first_row + batch_size)
            batch = Batch(
                x,
                y,
                Place(self.key, now.steps, row=tf.constant(0)),
                per_label=tf.math.divide_no_nan(self.scale, objective.count_labels(y)),
                per_example=self.scale / tf.cast(tf.shape(y)[0], tf.float32),
                kl_weight=self.kl_weight,
            )
            state = self.step(now.state, compute, batch)
            return Progress(now.steps + 1, state)

        end = tf.minimum(start.steps + self._steps_an_epoch(), last_step)
        return _repeat(advance, start, lambda now: now.steps < end)

    def _examples(
        self, order: tf.Tensor | None, start: tf.Tensor, end: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns x and y of the examples from `start` to `end`, in this order or in the data's."""
        if order is None:
            return slice_rows(self.data.x, start, end), slice_rows(self.data.y, start, end)
        rows = slice_rows(order, start, end)
        return tf.gather(self.data.x, rows), tf.gather(self.data.y, rows)


def _repeat(
    advance: Callable[[State], State], start: State, goes_on: Callable[[State], tf.Tensor]
) -> State:
    [end] = tf.while_loop(goes_on, lambda now: (advance(now),), (start,), parallel_iterations=1)
    return end


def _permutation(size: tf.Tensor, key: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
    """Returns the order of the examples in the epoch that begins at this step."""
    stream = tf.cast(step, tf.int64) * _STREAMS_A_STEP
    draws = tf.raw_ops.StatelessRandomUniformV2(
        shape=[size],
        key=tf.bitcast([key], tf.uint64),
        counter=tf.bitcast([tf.constant(0, tf.int64), stream], tf.uint64),
        alg=tf.random.Algorithm.PHILOX.value,
        dtype=tf.float64,
    )
    return tf.argsort(draws)
