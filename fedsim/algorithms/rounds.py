"""The parts of a round, in TensorFlow: on the server, on a client, and on the server again."""

from typing import Any, NamedTuple

import tensorflow as tf
import tensorflow_federated as tff

from fedsim.algorithms import aggregates, objective, reports, schedules, vectors
from fedsim.algorithms.aggregation import compression
from fedsim.algorithms.aggregation.attacks import Attack
from fedsim.algorithms.aggregation.pipeline import Pipeline
from fedsim.algorithms.fedavg import FedAvg
from fedsim.algorithms.local import Client
from fedsim.algorithms.optimizer_config import Side
from fedsim.algorithms.optimizers import Optimizer, State
from fedsim.base import seeds
from fedsim.base.errors import InputError
from fedsim.base.model import ClientData

ModelWeights = tff.learning.models.ModelWeights


class ServerState(NamedTuple):
    global_model_weights: tff.learning.models.ModelWeights
    optimizer: State
    position: schedules.Position
    clip: tf.Tensor
    shared: Any


class Broadcast(NamedTuple):
    weights: tff.learning.models.ModelWeights
    shared: Any
    rates: schedules.Rates
    key: tf.Tensor
    clip: tf.Tensor
    kl_weight: tf.Tensor


class Round:
    def __init__(self, algorithm: FedAvg):
        self._algorithm, self._setup = algorithm, algorithm.setup
        self._config, self._model = self._setup.config, self._setup.model
        self._client, self._server = Side(self._config, "client"), Side(self._config, "server")
        self._optimizer = Optimizer(self._server)
        self._attack, self._pipeline = Attack(self._setup), Pipeline(self._setup)

    def initial_state(self) -> ServerState:
        weights, zero = self._model.initial_weights(self._config.seed), tf.constant(0, tf.int64)
        return ServerState(
            ModelWeights(weights, self._model.initial_non_trainable(self._config.seed)),
            self._optimizer.start(weights),
            schedules.Position(zero, zero),
            self._pipeline.initial_clip(),
            self._algorithm.initial_shared(weights),
        )

    def prepare(self, state: ServerState) -> Broadcast:
        seed = tf.stack([seeds.derive(self._config.seed, "clients"), state.position.rounds])
        key = tf.random.stateless_uniform([], seed, 0, 2**62, tf.int64)
        rates = schedules.rates(self._client, state.position)
        weights, kl_weight = state.global_model_weights, self._kl_weight(state)
        return Broadcast(weights, state.shared, rates, key, state.clip, kl_weight)

    def _kl_weight(self, state: ServerState) -> tf.Tensor:
        return tf.cast(
            schedules.warmed_up(state.position, self._model.kl_warmup_rounds), tf.float32
        )

    def work(
        self, start: Broadcast, data: ClientData, memory: tf.Tensor | None = None
    ) -> tuple[reports.Report, tf.Tensor | None]:
        """Also returns the next memory of a client that has one, which is a single vector."""
        seen = self._attack.on_data(data)
        client = Client.of(
            self._setup, start.weights, seen, start.rates, start.key, start.kl_weight
        )
        like = self._algorithm.memory_like(client.weights, client.statistics)
        client = client.given(start.shared, [] if memory is None else vectors.split(memory, like))
        update = self._algorithm.client_update(client)
        if self._config.is_private and tf.nest.flatten((update.extra, update.memory or [])):
            raise InputError(
                "Privacy would not cover an update's `extra`, nor a client's memory. Use an "
                "--algorithm without them."
            )
        update = update._replace(change=self._attack.on_change(update.change, data))
        report = reports.screen(client, update, self._pipeline, start.clip)
        if memory is not None and update.memory is not None:
            memory = tf.where(report.trained > 0, vectors.join(update.memory), memory)
        return report, memory

    def finish(self, state: ServerState, total: reports.Report) -> tuple[ServerState, Any]:
        if self._config.is_private:
            aggregate = aggregates.private(self._setup, total, state.clip, state.position.rounds)
        else:
            weights = state.global_model_weights.trainable
            aggregate = aggregates.exact(self._setup, total, self._pipeline, weights)
        return self._next_state(state, aggregate), self._metrics(state, total)

    def _next_state(self, state: ServerState, aggregate: aggregates.Aggregate) -> ServerState:
        """It is not given the clients' reports, so in a private run it cannot leak them."""
        position = state.position
        rates = schedules.rates(self._server, position)
        weights, non_trainable = state.global_model_weights
        statistics = [non_trainable[place] for place in self._model.statistics]

        def step() -> tuple[Any, ...]:
            means = aggregate.means()
            gradient, shared = self._algorithm.server_update(
                means.change, means.extra, state.shared, aggregate.weight
            )
            gradient = vectors.times(self._optimizer.scale(rates), gradient)
            optimizer, new = self._optimizer.step(
                state.optimizer, weights, gradient, rates, aggregate.samples
            )
            return new, vectors.plus(statistics, means.statistics), optimizer, shared

        unchanged = weights, statistics, state.optimizer, state.shared
        new, statistics, optimizer, shared = tf.cond(aggregate.has_update, step, lambda: unchanged)
        return ServerState(
            ModelWeights(new, self._model.with_statistics(non_trainable, statistics)),
            optimizer,
            schedules.Position(position.rounds + 1, position.samples + aggregate.samples),
            self._pipeline.next_clip(state.clip, aggregate.unclipped_share),
            shared,
        )

    def _metrics(self, state: ServerState, total: reports.Report) -> dict[str, Any]:
        weights, non_finite = state.global_model_weights.trainable, tf.size(total.non_finite)
        down = 4 * vectors.size(tf.nest.flatten((weights, total.statistics, state.shared)))
        up = 4 * vectors.size(tf.nest.flatten((total.statistics, total.extra)))
        up += compression.size_in_bytes(self._config, weights)
        talking = (total.trained + tf.cast(non_finite, tf.int64)) * int(
            self._algorithm.communicates
        )
        train = objective.metrics(self._setup.task, total.totals, self._model.variational)
        if self._model.variational:
            train["kl_weight"] = self._kl_weight(state)
        return {
            "train": train,
            "clients": {"trained": total.trained, "empty": total.empty, "non_finite": non_finite},
            "update": self._pipeline.metrics(total.sent, total.trained, state.clip),
            "bytes": {"down": down * talking, "up": up * talking},
            "learning_rate": {
                side.name: schedules.rates(side, state.position).learning_rate
                for side in (self._client, self._server)
            },
            "non_finite_clients": total.non_finite,
        }
