"""The one local-training loop: all of a client's steps in a round, inside the graph."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from fedsim.algorithms import gradients, objective, vectors
from fedsim.algorithms.optimizer_config import Side
from fedsim.algorithms.optimizers import Optimizer, State, Weights
from fedsim.algorithms.schedules import Rates
from fedsim.algorithms.setup import Setup
from fedsim.base.model import ClientData, Place

Correction = Callable[[Weights], Weights]


class Trained(NamedTuple):
    steps: tf.Tensor
    weights: Weights
    statistics: Weights
    optimizer: State
    totals: tf.Tensor


@dataclasses.dataclass(frozen=True)
class Client:
    """A client at the start of its round."""

    weights: Weights
    statistics: Weights
    shared: Any
    memory: Weights
    data: ClientData
    _setup: Setup
    _non_trainable: Weights
    _rates: Rates
    key: tf.Tensor  # int64, for stateless draws: one for each seed, round and client
    _kl_weight: tf.Tensor

    @classmethod
    def of(
        cls,
        setup: Setup,
        weights: Any,
        data: ClientData,
        rates: Rates,
        key: tf.Tensor,
        kl_weight: tf.Tensor = 1.0,
    ) -> "Client":
        trainable, others = map(list, weights)
        statistics = [others[place] for place in setup.model.statistics]
        key += data.number
        return cls(trainable, statistics, (), [], data, setup, others, rates, key, kl_weight)

    def given(self, shared: Any, memory: Weights) -> "Client":
        return dataclasses.replace(self, shared=shared, memory=memory)

    @property
    def learning_rate(self) -> tf.Tensor:
        return self._rates.learning_rate

    def train(
        self, correction: Correction | None = None, optimizer_state: State | None = None
    ) -> Trained:
        """Takes the round's steps. `correction(weights)` is added to each step's gradient."""
        config, model, data = self._setup.config, self._setup.model, self.data
        size = tf.shape(data.y)[0]
        if config.client_steps_per_round:
            steps = config.client_steps_per_round * tf.sign(size)
        else:
            steps = config.client_epochs_per_round * -(-size // data.batch_size)
        state = optimizer_state or self._optimizer.start(self.weights)
        task = self._setup.task
        now = Trained(
            tf.constant(0), self.weights, self.statistics, state, objective.no_totals(task)
        )

        def passes(gradient: gradients.Gradient, start: Trained, wanted: tf.Tensor) -> Trained:
            return tf.while_loop(
                lambda now: wanted & (now.steps < steps),
                lambda now: (self._pass(gradient, correction, now, steps),),
                (start,),
                parallel_iterations=1,
            )[0]

        # One of two loops takes all the steps, so a client with room pays nothing for windows.
        # Lanes know `has_room` when they compile, and leave the other loop out.
        gradient = gradients.at_once(model, task)
        has_room = data.window >= data.batch_size
        if config.client_epochs_per_round == 1 and not config.client_steps_per_round:
            # There is no outer loop to pay for.
            now = self._pass(gradient, correction, now, tf.where(has_room, steps, 0))
        else:
            now = passes(gradient, now, has_room)
        if model.mixes_examples or model.statistics:
            return now
        return passes(gradients.in_windows(gradient, task, data.window), now, ~has_room)

    def non_trainable(self, statistics: Weights) -> Weights:
        return self._setup.model.with_statistics(self._non_trainable, statistics)

    @property
    def _optimizer(self) -> Optimizer:
        return Optimizer(Side(self._setup.config, "client"))

    def _pass(
        self,
        gradient: gradients.Gradient,
        correction: Correction | None,
        before: Trained,
        end: tf.Tensor,
    ) -> Trained:
        """Goes once over the examples, or until `end` steps have been taken in all."""
        data, optimizer, size = self.data, self._optimizer, tf.shape(self.data.y)[0]
        shuffles = self._setup.config.setting("shuffle")
        order = _permutation(size, self.key, before.steps) if shuffles else None
        scale, batch_size = optimizer.scale(self._rates), tf.stack([data.batch_size])

        def step(now: Trained) -> Trained:
            first = (now.steps - before.steps) * batch_size
            bounds = first, first + batch_size
            if order is None:
                x, y = (objective.rows_of(v, *bounds) for v in data[:2])
            else:
                rows = objective.rows_of(order, *bounds)
                x, y = (tf.gather(v, rows) for v in data[:2])
            examples, place = tf.shape(y)[0], Place(self.key, now.steps, row=tf.constant(0))
            per_label = tf.math.divide_no_nan(scale, objective.count_labels(self._setup.task, y))
            per_example = scale / tf.cast(examples, tf.float32)
            batch = gradients.Batch(x, y, place, per_label, per_example, self._kl_weight)
            slopes, totals, statistics = gradient(
                now.weights, self.non_trainable(now.statistics), batch
            )
            if correction:
                slopes = vectors.plus(slopes, vectors.times(scale, correction(now.weights)))
            state, weights = optimizer.step(
                now.optimizer, now.weights, slopes, self._rates, examples
            )
            return Trained(now.steps + 1, weights, statistics, state, now.totals + totals)

        return _until(tf.minimum(before.steps - (-size // data.batch_size), end), step, before)


def _until(end: tf.Tensor, advance: Callable[[Trained], Trained], start: Trained) -> Trained:
    return tf.while_loop(
        lambda now: now.steps < end, lambda now: (advance(now),), (start,), parallel_iterations=1
    )[0]


def _permutation(size: tf.Tensor, key: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
    # Laid out as dropout's streams are, of which this is number 0.
    draws = tf.raw_ops.StatelessRandomUniformV2(
        shape=[size],
        key=tf.bitcast([key], tf.uint64),
        counter=tf.bitcast([tf.constant(0, tf.int64), tf.cast(step, tf.int64) * 2**16], tf.uint64),
        alg=tf.random.Algorithm.PHILOX.value,
        dtype=tf.float64,
    )
    return tf.argsort(draws)
