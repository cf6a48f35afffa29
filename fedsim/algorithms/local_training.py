"""The one local-training loop: all of a client's steps in a round, inside the graph."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import tensorflow as tf
import tensorflow_federated as tff

from fedsim.algorithms import gradients, vectors
from fedsim.algorithms.gradients import GradientFunction, slice_rows
from fedsim.algorithms.optimizers import Optimizer, OptimizerState
from fedsim.algorithms.schedules import Rates
from fedsim.algorithms.setup import Setup
from fedsim.algorithms.vectors import Weights
from fedsim.base.model import ClientData, Place

# From the current weights to a term that is added to their gradient.
Correction = Callable[[Weights], Weights]

_STREAMS_A_STEP = 2**16  # Of random numbers. Shuffling takes the first, and dropout the others.


class Trained(NamedTuple):
    """A client's model after some steps."""

    steps: tf.Tensor
    weights: Weights
    statistics: Weights
    optimizer: OptimizerState
    metric_sums: tf.Tensor  # Over every batch so far, as `MetricSet` packs them.


@dataclasses.dataclass(frozen=True)
class Client:
    """A client at the start of its round."""

    weights: Weights  # The trainable weights that the server sent.
    statistics: Weights  # The other weights that training changes, such as batch norm's.
    data: ClientData
    key: tf.Tensor  # An int64 for stateless draws: one for each seed, round and client.
    _setup: Setup
    _non_trainable: Weights
    _rates: Rates
    _kl_weight: tf.Tensor
    shared: Any = ()  # What the server sent beside the weights.
    memory: Weights = dataclasses.field(default_factory=list)  # What it kept from its last round.

    @classmethod
    def create(
        cls,
        setup: Setup,
        model_weights: tff.learning.models.ModelWeights,
        data: ClientData,
        rates: Rates,
        round_key: tf.Tensor,
        kl_weight: tf.Tensor = 1.0,
    ) -> Self:
        """Returns a client that has no `shared` and no `memory` yet."""
        non_trainable = list(model_weights.non_trainable)
        return cls(
            weights=list(model_weights.trainable),
            statistics=[non_trainable[index] for index in setup.model.statistics],
            data=data,
            key=round_key + data.number,
            _setup=setup,
            _non_trainable=non_trainable,
            _rates=rates,
            _kl_weight=kl_weight,
        )

    @property
    def learning_rate(self) -> tf.Tensor:
        """This round's learning rate, after any schedule."""
        return self._rates.learning_rate

    def with_model(self, model: Weights) -> Self:
        """Returns this client with other weights, which other statistics may follow in the list."""
        count = len(self.weights)
        statistics = list(model[count:]) or self.statistics
        return dataclasses.replace(self, weights=list(model[:count]), statistics=statistics)

    def non_trainable(self, statistics: Weights) -> Weights:
        """Returns all of the model's non-trainable weights, with these statistics among them."""
        return self._setup.model.with_statistics(self._non_trainable, statistics)

    def train(
        self, correction: Correction | None = None, optimizer_state: OptimizerState | None = None
    ) -> Trained:
        """Takes the round's steps. `correction(weights)` is added to each step's gradient."""
        config = self._setup.config
        model = self._setup.model
        metrics = self._setup.metrics
        total_steps = self._count_steps()
        state = Trained(
            steps=tf.constant(0),
            weights=self.weights,
            statistics=self.statistics,
            optimizer=optimizer_state or self._optimizer.initialize(self.weights),
            metric_sums=metrics.zeros(),
        )

        def run_epochs(compute: GradientFunction, start: Trained, only_if: tf.Tensor) -> Trained:
            return _repeat(
                lambda state: self._run_epoch(compute, correction, state, total_steps),
                start,
                lambda state: only_if & (state.steps < total_steps),
            )

        # One of two loops takes all the steps, so a client whose batches fit in memory pays
        # nothing for windows. Lanes know which when they compile, and leave the other loop out.
        at_once = gradients.at_once(model, metrics)
        batches_fit = self.data.window >= self.data.batch_size
        if config.client_epochs_per_round == 1 and not config.client_steps_per_round:
            # A single epoch need not pay for a loop over epochs.
            last_step = tf.where(batches_fit, total_steps, 0)
            state = self._run_epoch(at_once, correction, state, last_step)
        else:
            state = run_epochs(at_once, state, only_if=batches_fit)
        if model.mixes_examples or model.statistics:  # Its batches cannot be cut into windows.
            return state
        in_windows = gradients.in_windows(at_once, metrics, self.data.window)
        return run_epochs(in_windows, state, only_if=~batches_fit)

    @property
    def _optimizer(self) -> Optimizer:
        return Optimizer(self._setup.config.optimizer_options("client"))

    def _count_steps(self) -> tf.Tensor:
        config = self._setup.config
        num_examples = tf.shape(self.data.y)[0]
        if config.client_steps_per_round:
            return config.client_steps_per_round * tf.sign(num_examples)
        return config.client_epochs_per_round * _divide_up(num_examples, self.data.batch_size)

    def _run_epoch(
        self,
        compute_gradients: GradientFunction,
        correction: Correction | None,
        start: Trained,
        last_step: tf.Tensor,
    ) -> Trained:
        """Goes once over the examples, or until `last_step` steps have been taken in all."""
        optimizer = self._optimizer
        objective = self._setup.metrics.objective
        num_examples = tf.shape(self.data.y)[0]
        order = None
        if self._setup.config.setting("shuffle"):
            order = _permutation(num_examples, self.key, start.steps)
        scale = optimizer.gradient_scale(self._rates)
        batch_size = tf.stack([self.data.batch_size])

        def step(state: Trained) -> Trained:
            first_row = (state.steps - start.steps) * batch_size
            x, y = self._examples(order, first_row, first_row + batch_size)
            batch_examples = tf.shape(y)[0]
            batch = gradients.Batch(
                x,
                y,
                Place(self.key, state.steps, row=tf.constant(0)),
                per_label=tf.math.divide_no_nan(scale, objective.count_labels(y)),
                per_example=scale / tf.cast(batch_examples, tf.float32),
                kl_weight=self._kl_weight,
            )
            result = compute_gradients(state.weights, self.non_trainable(state.statistics), batch)
            direction = result.gradients
            if correction:
                direction = vectors.plus(direction, vectors.times(scale, correction(state.weights)))
            optimizer_state, weights = optimizer.step(
                state.optimizer, state.weights, direction, self._rates, batch_examples
            )
            metric_sums = state.metric_sums + result.metric_sums
            return Trained(
                state.steps + 1, weights, result.statistics, optimizer_state, metric_sums
            )

        end_of_epoch = start.steps + _divide_up(num_examples, self.data.batch_size)
        end = tf.minimum(end_of_epoch, last_step)
        return _repeat(step, start, lambda state: state.steps < end)

    def _examples(
        self, order: tf.Tensor | None, start: tf.Tensor, end: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns x and y of the examples from `start` to `end`, in this order or in the data's."""
        if order is None:
            return slice_rows(self.data.x, start, end), slice_rows(self.data.y, start, end)
        rows = slice_rows(order, start, end)
        return tf.gather(self.data.x, rows), tf.gather(self.data.y, rows)


def _repeat(
    advance: Callable[[Trained], Trained], start: Trained, goes_on: Callable[[Trained], tf.Tensor]
) -> Trained:
    [end] = tf.while_loop(goes_on, lambda state: (advance(state),), (start,), parallel_iterations=1)
    return end


def _divide_up(count: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    return -(-count // size)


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
