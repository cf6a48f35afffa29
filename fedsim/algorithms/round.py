"""One round of FedAvg, or of an algorithm built on it, from top to bottom.

1. Broadcast: the server sends its weights to the cohort.
2. Train: each client trains, and reports its change multiplied by its weight.
3. Aggregate: the reports are added up, and divided by the total weight.
4. Update: the server's optimizer takes that mean change as its gradient.

`Round` builds the TensorFlow graph of each step, and `process.py` places the steps in TFF.
"""

import collections
import dataclasses
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow_federated import learning

from fedsim.algorithms import schedules, vectors
from fedsim.algorithms.aggregation import collusion, compression, noise
from fedsim.algorithms.aggregation.aggregator import HeldAggregation
from fedsim.algorithms.aggregation.attack import Attackers
from fedsim.algorithms.aggregation.held_updates import HeldUpdates
from fedsim.algorithms.broadcast import Broadcast
from fedsim.algorithms.client_memory import ClientMemory
from fedsim.algorithms.fedavg import FedAvg, Update
from fedsim.algorithms.local_training import Client
from fedsim.algorithms.optimizers import Optimizer, OptimizerState
from fedsim.algorithms.vectors import Weights
from fedsim.base import seeds
from fedsim.base.errors import InputError
from fedsim.base.model import ClientData
from fedsim.clock.costs import Costs

_FLOAT_BYTES = 4
_CLIP_LEARNING_RATE = 0.2


class ServerState(NamedTuple):
    """All that the server keeps between rounds. Checkpoints hold it in this order."""

    global_model_weights: learning.models.ModelWeights
    optimizer: OptimizerState
    position: schedules.Position
    clip: tf.Tensor  # The largest norm of an update, or 0 for no limit.
    shared: Any  # The algorithm's own.


class Report(NamedTuple):
    """What one client sends back, or the sum of that over many clients."""

    weighted_change: Weights | HeldUpdates  # The latter in a round that needs more than their sum.
    weighted_extra: Any
    weighted_statistics_change: Weights
    weight: tf.Tensor
    norm: tf.Tensor  # Of the change, before clipping.
    metric_sums: tf.Tensor
    num_trained: tf.Tensor
    num_unclipped: tf.Tensor
    num_empty: tf.Tensor
    non_finite_clients: tf.Tensor  # A list of their numbers.
    reported: dict[str, tf.Tensor]  # The algorithm's own metrics.
    losses: tf.Tensor | tuple[()]  # For a selection that asks: rows of a number and a mean loss.


class OwnInputs(NamedTuple):
    """What one client is given beside its data: those float32 vectors that the run has."""

    memory: tf.Tensor | None = None  # What it kept from its last round.
    max_steps: tf.Tensor | None = None  # One number: the steps that fit before the deadline.
    # Two numbers, in asynchronous rounds: its staleness, and its earlier updates in this round.
    timing: tf.Tensor | None = None
    version: tf.Tensor | None = None  # There too, what it downloaded.


class _Lateness(NamedTuple):
    """How the server has moved on since a client's download."""

    staleness: tf.Tensor
    moved: Weights  # What it has added to the weights that it sends.
    statistics: Weights  # Those that it has now.


class Aggregate(NamedTuple):
    """What the server learns of a round. Its next state depends on clients through this alone."""

    change: Weights
    extra: Any
    statistics_change: Weights
    weight: tf.Tensor  # What the means were divided by.
    num_examples: tf.Tensor
    unclipped_share: tf.Tensor


class Round:
    """The steps of a round, for one algorithm. Each method builds a part of a graph.

    Attributes:
      costs: What the round asks of each client. It is set when `train` is traced.
    """

    costs: Costs

    def __init__(self, algorithm: FedAvg, reports_losses: bool = False):
        self._algorithm = algorithm
        self._reports_losses = reports_losses
        self._setup = algorithm.setup
        self._config = algorithm.setup.config
        self._model = algorithm.setup.model
        self._client_options = self._config.optimizer_options("client")
        self._server_options = self._config.optimizer_options("server")
        self._optimizer = Optimizer(self._server_options)
        self._attackers = Attackers(self._setup)
        holds_updates = self._config.aggregator != "mean" or self._attackers.collude
        if self._attackers.collude and algorithm.is_asynchronous:
            raise InputError(
                f"The attackers of --attack={self._config.attack} answer a whole cohort's updates, "
                "and asynchronous rounds have no cohort. Use another --attack."
            )
        self._held = HeldAggregation(self._setup) if holds_updates else None
        self._memory = ClientMemory(algorithm)
        # The weights and the statistics that cross the network: all but the private layers'.
        self._sent = self._memory.private.weights.inverse()
        self._sent_statistics = self._memory.private.statistics.inverse()
        if self._config.is_private and any(self._sent_statistics.is_chosen):
            raise InputError(
                "Privacy would not cover the model's batch-norm statistics. Use a --model with "
                "group or layer normalisation, or --algorithm=fedbn."
            )

    def initial_state(self) -> ServerState:
        """Returns the server's state before the first round."""
        model_weights = self._setup.initial_weights()
        weights = model_weights.trainable
        zero = tf.constant(0, tf.int64)
        return ServerState(
            global_model_weights=model_weights,
            optimizer=self._optimizer.initialize(weights),
            position=schedules.Position(rounds=zero, samples=zero),
            clip=tf.constant(self._config.update_clip or 0.0),
            shared=self._algorithm.initial_shared(weights),
        )

    # 1. Broadcast, on the server.

    def broadcast(self, state: ServerState) -> Broadcast:
        """Returns what the clients of this round start from."""
        return Broadcast(
            weights=state.global_model_weights,
            shared=state.shared if self._algorithm.sends_shared else (),
            rates=schedules.rates(self._client_options, state.position),
            key=self._key(state, "clients"),
            clip=state.clip,
            kl_weight=self._kl_weight(state),
        )

    # 2. Train, on each client.

    def train(
        self, broadcast: Broadcast, data: ClientData, own: OwnInputs
    ) -> tuple[Report, tf.Tensor | None]:
        """Returns a client's report, and its next memory if it has one, as one flat vector."""
        memory = own.memory
        lateness = None
        if self._algorithm.is_asynchronous:
            broadcast, lateness = self._as_downloaded(broadcast, own)
        client = self.receive(broadcast, self._attackers.poison_data(data, broadcast.key), memory)
        if own.max_steps is not None:
            client = dataclasses.replace(client, max_steps=tf.cast(own.max_steps[0], tf.int32))
        update = self._algorithm.client_update(client)
        if self._config.is_private and tf.nest.flatten((update.extra, update.memory or [])):
            raise InputError(
                "Privacy would not cover an update's `extra`, nor a client's memory. Use an "
                "--algorithm without them."
            )
        if update.memory and not client.memory:
            raise TypeError("an update with `memory` needs memory_like() or initial_memory()")
        change = self._sent.chosen(update.change)
        change = self._attackers.poison_change(change, data, broadcast.key)
        if self._config.error_feedback:
            change = vectors.plus(change, self._memory.residual(memory))
        compressed = compression.compress(self._config, change, client.key)
        report = self._report(client, update, change, compressed, broadcast.clip, lateness)
        self.costs = self._costs(client, report)
        if memory is not None:
            residual = vectors.minus(change, compressed) if self._config.error_feedback else []
            memory = self._memory.after(memory, client, update, residual, report.num_trained > 0)
        return report, memory

    def receive(self, broadcast: Broadcast, data: ClientData, memory: tf.Tensor | None) -> Client:
        """Returns a client that has the server's message, and what it has kept."""
        client = Client.create(
            self._setup,
            broadcast.weights,
            data,
            broadcast.rates,
            broadcast.key,
            broadcast.kl_weight,
        )
        client = dataclasses.replace(client, shared=broadcast.shared)
        return client if memory is None else self._memory.restore(client, memory)

    def _as_downloaded(self, newest: Broadcast, own: OwnInputs) -> tuple[Broadcast, _Lateness]:
        """Returns the older message that a client of an asynchronous round has trained from."""
        staleness, earlier_updates = tf.unstack(own.timing)
        downloaded = newest.at_version(self._model, own.version)
        # A client with two updates in one buffer shuffles differently for each.
        key = newest.key + tf.cast(earlier_updates, tf.int64) * self._setup.num_clients
        moved = vectors.minus(newest.weights.trainable, downloaded.weights.trainable)
        statistics = self._model.statistics_in(newest.weights.non_trainable)
        lateness = _Lateness(staleness, self._sent.chosen(moved), statistics)
        return downloaded._replace(key=key), lateness

    def _report(
        self,
        client: Client,
        update: Update,
        change: Weights,
        compressed: Weights,
        clip: tf.Tensor,
        lateness: _Lateness | None,
    ) -> Report:
        """Weighs a client's update. One that is empty or not finite gets a weight of 0."""
        config = self._config
        num_examples = tf.shape(client.data.y)[0]
        # Statistics become the clients' mean, since a stale change could make a variance negative.
        servers_statistics = lateness.statistics if lateness else client.statistics
        statistics_change = vectors.minus(update.trained.statistics, servers_statistics)
        statistics_change = self._sent_statistics.chosen(statistics_change)
        norm = vectors.norm(change)
        is_finite = _is_finite(update, norm, statistics_change + self._memory.private_part(update))
        is_counted = is_finite & (num_examples > 0)
        weight = tf.cast(is_counted, tf.float32)
        if config.weighs_examples:
            weight *= tf.cast(num_examples, tf.float32)

        # Clipping comes after compression, since quantisation can lengthen an update.
        if config.compresses:
            change = compressed
            norm = vectors.norm(change)
        norm = tf.where(is_counted, norm, 0.0)
        # A held update has its weight beside it.
        factor = tf.constant(1.0) if self._held else weight
        if lateness:
            if config.update_clip:
                change = vectors.times(clip / tf.maximum(norm, clip), change)
            change = self._algorithm.on_arrival(change, lateness.staleness, lateness.moved)
        elif config.update_clip:
            factor = factor * clip / tf.maximum(norm, clip)
        weighted_change = _multiply(change, factor)
        if self._held:
            self._held.check_memory(vectors.size(change))
            row = vectors.join(weighted_change)
            weighted_change = HeldUpdates.of_client(client.data.number, weight, norm, row)

        num_non_finite = tf.cast(~is_finite & (num_examples > 0), tf.int32)
        return Report(
            weighted_change=weighted_change,
            weighted_extra=_multiply(update.extra, weight),
            weighted_statistics_change=_multiply(statistics_change, weight),
            weight=tf.cast(weight, tf.float64),
            norm=tf.cast(norm, tf.float64),
            metric_sums=tf.where(is_finite, update.trained.metric_sums, 0),
            num_trained=tf.cast(is_counted, tf.int64),
            num_unclipped=tf.cast(is_counted & (norm <= clip), tf.float32),
            num_empty=tf.cast(tf.equal(num_examples, 0), tf.int64),
            non_finite_clients=tf.fill([num_non_finite], client.data.number),
            reported=collections.OrderedDict(
                (name, tf.where(is_counted, value, 0)) for name, value in client.reported.items()
            ),
            losses=self._loss_row(client, update, is_counted) if self._reports_losses else (),
        )

    def _loss_row(self, client: Client, update: Update, is_counted: tf.Tensor) -> tf.Tensor:
        loss = self._setup.metrics.result(update.trained.metric_sums, "loss")
        row = tf.stack([tf.cast(client.data.number, tf.float64), tf.cast(loss, tf.float64)])
        return row[None][: tf.cast(is_counted, tf.int32)]

    def _costs(self, client: Client, report: Report) -> Costs:
        weights = self._sent.chosen(client.weights)
        statistics = report.weighted_statistics_change
        down = _FLOAT_BYTES * vectors.size(tf.nest.flatten((weights, statistics, client.shared)))
        up = _FLOAT_BYTES * vectors.size(tf.nest.flatten((statistics, report.weighted_extra)))
        up += compression.size_in_bytes(self._config, weights)
        if not self._algorithm.communicates:
            down = up = 0
        return Costs(down, up, tuple(client.trainings), self._config.batch_size)

    # The server gets the sum of the clients' reports as `total`, and takes the last two steps.

    def finish(self, state: ServerState, total: Report) -> ServerState:
        """Returns the server's next state. If no client trained, only the round number moves."""
        total = self._after_collusion(state, total)
        has_update = total.num_trained > 0
        if self._config.is_private:
            has_update = tf.constant(True)  # Even if nobody came, or the model would tell.
        next_state = tf.cond(
            has_update, lambda: self.update(state, self.aggregate(state, total)), lambda: state
        )
        position = next_state.position._replace(rounds=state.position.rounds + 1)
        return next_state._replace(position=position)

    def _after_collusion(self, state: ServerState, total: Report) -> Report:
        """Returns the reports as they are once any colluding attackers have seen the others'."""
        if not self._attackers.collude:
            return total
        assert isinstance(total.weighted_change, HeldUpdates)
        held = collusion.replace_attackers_updates(
            self._config,
            self._attackers,
            total.weighted_change,
            like=self._sent.chosen(state.global_model_weights.trainable),
            clip=state.clip,
            key=self._key(state, "collusion"),
        )
        is_finite = tf.math.is_finite(held.norms)
        counted = held.only(is_finite)
        left_out = held.only(~is_finite).clients
        return total._replace(
            weighted_change=counted,
            norm=tf.reduce_sum(tf.cast(counted.norms, tf.float64)),
            num_trained=tf.size(counted.clients, tf.int64),
            num_unclipped=tf.reduce_sum(tf.cast(counted.norms <= state.clip, tf.float32)),
            non_finite_clients=tf.concat([total.non_finite_clients, left_out], 0),
        )

    # 3. Aggregate, on the server.

    def aggregate(self, state: ServerState, total: Report) -> Aggregate:
        """Returns the weighted means over the cohort."""
        if self._config.is_private:
            return self._aggregate_privately(state, total)
        weight = tf.cast(total.weight, tf.float32)
        if self._held:
            assert isinstance(total.weighted_change, HeldUpdates)
            key = self._key(state, "aggregator")
            combined = self._held.combine(total.weighted_change.in_order(), key)
            change = vectors.split(
                combined, self._sent.chosen(state.global_model_weights.trainable)
            )
        else:
            change = [part * (1 / weight) for part in total.weighted_change]
        return Aggregate(
            change=change,
            extra=tf.nest.map_structure(lambda part: part / weight, total.weighted_extra),
            statistics_change=[part / weight for part in total.weighted_statistics_change],
            weight=weight,
            num_examples=self._setup.metrics.num_examples(total.metric_sums),
            unclipped_share=total.num_unclipped / tf.cast(total.num_trained, tf.float32),
        )

    def _aggregate_privately(self, state: ServerState, total: Report) -> Aggregate:
        """Every field is a noised sum or a public number. That is all that epsilon rests on."""
        setup = self._setup
        rounds = state.position.rounds
        assert not isinstance(total.weighted_change, HeldUpdates)
        return Aggregate(
            change=noise.mean_change(setup, total.weighted_change, state.clip, rounds),
            extra=(),
            statistics_change=[],
            weight=tf.constant(setup.clients_per_round, tf.float32),
            num_examples=tf.constant(0, tf.int64),
            unclipped_share=noise.share(setup, total.num_unclipped, total.num_trained, rounds),
        )

    # 4. Update, on the server.

    def update(self, state: ServerState, aggregate: Aggregate) -> ServerState:
        """Steps the server's optimizer. It never sees the reports, so it cannot leak them."""
        weights, non_trainable = state.global_model_weights
        change = self._sent.replace([tf.zeros_like(part) for part in weights], aggregate.change)
        result = self._algorithm.server_update(
            change, aggregate.extra, state.shared, aggregate.weight
        )
        if len(result) != 2 or tf.is_tensor(result[0]):
            raise TypeError("server_update() must return a pair: the gradient, and `shared`")
        gradient, shared = result
        rates = schedules.rates(self._server_options, state.position)
        gradient = vectors.times(self._optimizer.gradient_scale(rates), gradient)
        optimizer_state, stepped = self._optimizer.step(
            state.optimizer, weights, gradient, rates, aggregate.num_examples
        )
        # The server's copy of a private layer stays as it began, for clients to start from.
        weights = self._sent.replace(weights, self._sent.chosen(stepped))
        statistics = self._model.statistics_in(non_trainable)
        moved = vectors.plus(self._sent_statistics.chosen(statistics), aggregate.statistics_change)
        statistics = self._sent_statistics.replace(statistics, moved)
        non_trainable = self._model.with_statistics(non_trainable, statistics)
        return ServerState(
            global_model_weights=learning.models.ModelWeights(weights, non_trainable),
            optimizer=optimizer_state,
            position=state.position._replace(
                samples=state.position.samples + aggregate.num_examples
            ),
            clip=self._adapt_clip(state.clip, aggregate.unclipped_share),
            shared=shared,
        )

    def _adapt_clip(self, clip: tf.Tensor, unclipped_share: tf.Tensor) -> tf.Tensor:
        """Moves the clip towards its quantile of the norms, as Andrew et al. (2021) do."""
        quantile = self._config.update_clip_quantile
        if not quantile:
            return clip
        return clip * tf.exp(-_CLIP_LEARNING_RATE * (unclipped_share - quantile))

    # What the round adds to the results.

    def metrics(self, state: ServerState, total: Report) -> dict[str, Any]:
        """Returns the round's columns, nested by the parts of their names."""
        total = self._after_collusion(state, total)
        train = self._setup.metrics.results(total.metric_sums)
        train["num_examples"] = self._setup.metrics.num_examples(total.metric_sums)
        if self._model.variational:
            train["kl_weight"] = self._kl_weight(state)
        num_trained = tf.cast(total.num_trained, tf.float64)
        update = {"norm": total.norm / num_trained}
        if self._config.update_clip:
            update["clip"] = state.clip
            update["clipped"] = total.num_trained - tf.cast(total.num_unclipped, tf.int64)
        return {
            "train": train,
            "clients": {
                "trained": total.num_trained,
                "empty": total.num_empty,
                "non_finite": tf.size(total.non_finite_clients),
            },
            "update": update,
            "algorithm": {
                name: value / num_trained for name, value in dict(total.reported).items()
            },
            "bytes": self._bytes(total),
            "learning_rate": {
                "client": schedules.rates(self._client_options, state.position).learning_rate,
                "server": schedules.rates(self._server_options, state.position).learning_rate,
            },
            "non_finite_clients": total.non_finite_clients,
            "losses": total.losses,
        }

    def _bytes(self, total: Report) -> dict[str, tf.Tensor]:
        num_clients = total.num_trained + tf.cast(tf.size(total.non_finite_clients), tf.int64)
        return {
            "down": self.costs.down_bytes * num_clients,
            "up": self.costs.up_bytes * num_clients,
        }

    def _key(self, state: ServerState, purpose: str) -> tf.Tensor:
        seed = tf.stack([seeds.derive(self._config.seed, purpose), state.position.rounds])
        return tf.random.stateless_uniform([], seed, 0, 2**62, tf.int64)

    def _kl_weight(self, state: ServerState) -> tf.Tensor:
        return tf.cast(schedules.warm_up(state.position, self._model.kl_warmup_rounds), tf.float32)


def _is_finite(update: Update, norm: tf.Tensor, more: Weights) -> tf.Tensor:
    """Whether all of an update is finite. A sum is finite only if each of its terms is."""
    if others := tf.nest.flatten((update.extra, more, update.memory or [])):
        norm += vectors.norm(others)
    return tf.math.is_finite(tf.cast(norm, tf.float64) + tf.reduce_sum(update.trained.metric_sums))


def _multiply(tensors: Any, factor: tf.Tensor) -> Any:
    """Multiplies a nest of tensors. A factor of 0 gives zeros, even of what is not finite."""
    return tf.nest.map_structure(lambda tensor: tf.math.multiply_no_nan(tensor, factor), tensors)
