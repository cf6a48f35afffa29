"""A client, and the ways in which an algorithm can have it train."""

import dataclasses
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Self

import tensorflow as tf
import tensorflow_federated as tff

from fedsim.algorithms import gradients, layers, vectors
from fedsim.algorithms.batch_loop import BatchLoop, Progress
from fedsim.algorithms.gradients import Batch, BatchResult, ExtraLoss, GradientFunction
from fedsim.algorithms.optimizers import Optimizer, OptimizerState
from fedsim.algorithms.schedules import Rates
from fedsim.algorithms.setup import Setup
from fedsim.algorithms.vectors import Weights
from fedsim.base.errors import InputError
from fedsim.base.model import ClientData
from fedsim.clock.costs import Training

# From the current weights to a term that is added to their gradient.
Correction = Callable[[Weights], Weights]
# Takes a batch's gradient at some weights, which statistics may follow in the list.
GradientAt = Callable[[Weights], BatchResult]
# An algorithm's own step, as `Client.train_by` calls it.
Rule = Callable[[Weights, Any, GradientAt], tuple[BatchResult, Any]]


class Trained(NamedTuple):
    """A client's model after some steps."""

    steps: tf.Tensor
    weights: Weights
    statistics: Weights
    optimizer: OptimizerState
    metric_sums: tf.Tensor  # Over every batch so far, as `MetricSet` packs them.


class _State(NamedTuple):
    """What one step hands to the next."""

    weights: Weights  # Those that are being trained.
    statistics: Weights
    optimizer: OptimizerState
    metric_sums: tf.Tensor
    own: Any = ()


@dataclasses.dataclass(frozen=True)
class Client:
    """A client at the start of its round."""

    weights: Weights  # The trainable weights that the server sent, and its own private layers.
    statistics: Weights  # The other weights that training changes, such as batch norm's.
    data: ClientData
    key: tf.Tensor  # An int64 for stateless draws: one for each seed, round and client.
    _setup: Setup
    _non_trainable: Weights
    _rates: Rates
    _kl_weight: tf.Tensor
    shared: Any = ()  # What the server sent beside the weights.
    memory: Weights = dataclasses.field(default_factory=list)  # What it kept from its last round.
    reported: dict[str, tf.Tensor] = dataclasses.field(default_factory=dict)  # See `report`.
    max_steps: tf.Tensor | None = None  # With --late_clients=cut, the most that `train` takes.
    # Each time that the graph has it train, by which the clock knows how long a client takes.
    trainings: list[Training] = dataclasses.field(default_factory=list)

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
            statistics=setup.model.statistics_in(non_trainable),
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

    def report(self, name: str, value: tf.Tensor) -> None:
        """Adds the column `algorithm/NAME`: this number's mean over the clients that trained."""
        if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
            raise InputError(
                f'client.report("{name}"): use a name of letters, digits and underscores that '
                "begins with a letter."
            )
        self.reported[name] = tf.ensure_shape(tf.cast(value, tf.float64), [])

    def train(
        self,
        correction: Correction | None = None,
        optimizer_state: OptimizerState | None = None,
        *,
        only: str | Iterable[str] | None = None,
        frozen: str | Iterable[str] = (),
        epochs: int | None = None,
        extra_loss: ExtraLoss | None = None,
        features: str | None = None,
        after: Trained | None = None,
    ) -> Trained:
        """Takes the round's steps.

        Args:
          correction: `correction(weights)` is added to each step's gradient.
          optimizer_state: What the optimizer starts from, for the weights that train.
          only: The layers that train. By default all do.
          frozen: The layers that do not, though statistics always move.
          epochs: The passes over the examples, in place of what the flags say.
          extra_loss: It is given each `ForwardPass`, and the mean of its result joins the loss.
          features: The layer whose input `extra_loss` sees as the features.
          after: An earlier result to go on from, with new shuffles and dropout.
        """
        setup = self._setup
        optimizer = self._optimizer
        scale = optimizer.gradient_scale(self._rates)
        start = after or self._untrained()
        trains = self._weights_that_train(only, frozen)

        def step(state: _State, compute: GradientFunction, batch: Batch) -> _State:
            result = compute(state.weights, self.non_trainable(state.statistics), batch)
            direction = result.gradients
            if correction:
                term = trains.chosen(correction(all_weights(state.weights)))
                direction = vectors.plus(direction, vectors.times(scale, term))
            return self._stepped(state, result._replace(gradients=direction), batch)

        def all_weights(trained: Weights) -> Weights:
            return trains.replace(start.weights, trained)

        model = setup.model.with_features(features) if features else setup.model
        at_once = gradients.at_once(model, setup.metrics, all_weights, extra_loss)
        weights = trains.chosen(start.weights)
        optimizer_state = optimizer_state or optimizer.initialize(weights)
        first = _State(weights, start.statistics, optimizer_state, start.metric_sums)
        loop = self._loop(scale, step, epochs)
        steps, last = loop.run(at_once, Progress(start.steps, first), epochs)
        weights = all_weights(last.weights)
        return Trained(steps, weights, last.statistics, last.optimizer, last.metric_sums)

    def train_by(self, rule: Rule, own: Any, *, epochs: int | None = None) -> tuple[Trained, Any]:
        """Takes the round's steps by a rule that carries `own`, any nest of tensors, along.

        `rule(weights, own, gradient_at)` is called for each batch, and may take that batch's
        gradient at any weights. It returns one of those results, along whose `gradients` the
        optimizer steps, and the next `own`. The last `own` is returned beside the model.
        """
        setup = self._setup
        scale = self._optimizer.gradient_scale(self._rates)

        def step(state: _State, compute: GradientFunction, batch: Batch) -> _State:
            def gradient_at(model: Weights) -> BatchResult:
                at = dataclasses.replace(self, statistics=state.statistics).with_model(model)
                return compute(at.weights, self.non_trainable(at.statistics), batch)

            result, next_own = rule(state.weights, state.own, gradient_at)
            result = result._replace(gradients=vectors.times(scale, result.gradients))
            return self._stepped(state, result, batch)._replace(own=next_own)

        at_once = gradients.at_once(setup.model, setup.metrics)
        optimizer_state = self._optimizer.initialize(self.weights)
        first = _State(self.weights, self.statistics, optimizer_state, setup.metrics.zeros(), own)
        loop = self._loop(tf.constant(1.0), step, epochs)
        steps, last = loop.run(at_once, Progress(tf.constant(0), first), epochs)
        trained = Trained(steps, last.weights, last.statistics, last.optimizer, last.metric_sums)
        return trained, last.own

    @property
    def _optimizer(self) -> Optimizer:
        return Optimizer(self._setup.config.optimizer_options("client"))

    def _loop(
        self,
        scale: tf.Tensor,
        step: Callable[[_State, GradientFunction, Batch], _State],
        epochs: int | None,
    ) -> BatchLoop[_State]:
        setup = self._setup
        self.trainings.append(setup.config.training if epochs is None else Training(epochs))
        return BatchLoop(setup, self.data, self.key, self._kl_weight, scale, step, self.max_steps)

    def _weights_that_train(
        self, only: str | Iterable[str] | None, frozen: str | Iterable[str]
    ) -> layers.Selection:
        names = self._setup.weight_names
        known = names + layers.statistic_names(self._setup.model)
        chosen = names if only is None else layers.checked(only, known, "train(only=...)")
        left_out = layers.Selection.of(layers.checked(frozen, known, "train(frozen=...)"), names)
        candidates = layers.Selection.of(chosen, names).chosen(names)
        training = set(candidates) - set(left_out.chosen(names))
        if not training:
            raise InputError("train(only=..., frozen=...) leaves no weight to train. Name others.")
        return layers.Selection(tuple(name in training for name in names))

    def _untrained(self) -> Trained:
        metric_sums = self._setup.metrics.zeros()
        return Trained(tf.constant(0), self.weights, self.statistics, (), metric_sums)

    def _stepped(self, state: _State, result: BatchResult, batch: Batch) -> _State:
        """Moves the weights along a batch's gradients, which carry the optimizer's scale."""
        optimizer_state, weights = self._optimizer.step(
            state.optimizer, state.weights, result.gradients, self._rates, tf.shape(batch.y)[0]
        )
        metric_sums = state.metric_sums + result.metric_sums
        return _State(weights, result.statistics, optimizer_state, metric_sums)
