"""Clients that work against the model, to test the robust aggregators."""

import tensorflow as tf

from fedsim.algorithms import vectors
from fedsim.algorithms.aggregation_config import ATTACKS
from fedsim.algorithms.setup import Setup
from fedsim.algorithms.vectors import Weights
from fedsim.base import parts, seeds
from fedsim.base.model import ClientData


class Attack:
    """What an attacker does. An attack overrides either method, which builds a part of a graph.

    `key` is an int64 for stateless draws: one for each seed, round and client.
    """

    def __init__(self, setup: Setup):
        self.setup = setup

    def poison_data(
        self, x: tf.Tensor, y: tf.Tensor, key: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the examples that the attacker trains on, in the shapes of its real ones."""
        return x, y

    def poison_change(self, change: Weights, key: tf.Tensor) -> Weights:
        """Returns the change that the attacker sends, which `--attack_scale` then multiplies."""
        return change


class Attackers:
    """Applies `--attack` to the clients that attack, which are the same throughout a run."""

    def __init__(self, setup: Setup):
        self._config = setup.config
        self._attack = None
        if fraction := self._config.attacker_fraction:
            self._attack = parts.build("attack", self._config.attack, ATTACKS, Attack, setup)
            order = seeds.generator(self._config.seed, "attackers").permutation(setup.num_clients)
            self._is_attacker = order < round(fraction * setup.num_clients)

    def poison_data(self, data: ClientData, round_key: tf.Tensor) -> ClientData:
        """Returns the data that a client trains on."""
        if self._attack is None:
            return data
        with parts.blamed("attack", self._config.attack):
            poisoned = self._attack.poison_data(data.x, data.y, self._key(data, round_key))
            x, y = self._choose(data, list(poisoned), [data.x, data.y])
        return data._replace(x=x, y=y)

    def poison_change(self, change: Weights, data: ClientData, round_key: tf.Tensor) -> Weights:
        """Returns the change that a client sends."""
        if self._attack is None:
            return change
        with parts.blamed("attack", self._config.attack):
            poisoned = self._attack.poison_change(list(change), self._key(data, round_key))
            return self._choose(data, vectors.times(self._config.attack_scale, poisoned), change)

    def _key(self, data: ClientData, round_key: tf.Tensor) -> tf.Tensor:
        """Returns a key that is not the one with which the client shuffles and drops out."""
        return round_key + data.number + seeds.derive(self._config.seed, "attack") // 2

    def _choose(self, data: ClientData, poisoned: Weights, honest: Weights) -> Weights:
        """Every client runs the same graph, so it computes both, and keeps one."""
        is_attacker = tf.gather(self._is_attacker, data.number)
        chosen = []
        for bad, good in zip(poisoned, honest, strict=True):
            bad.shape.assert_is_compatible_with(good.shape)
            chosen.append(good if bad is good else tf.where(is_attacker, bad, good))
        return chosen
