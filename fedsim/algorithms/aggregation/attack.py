"""Clients that work against the model, to test the robust aggregators."""

import numpy as np
import tensorflow as tf

from fedsim.algorithms import vectors
from fedsim.algorithms.aggregation import building
from fedsim.algorithms.aggregation_config import ATTACKS
from fedsim.algorithms.config import AlgorithmConfig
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


def is_attacker(config: AlgorithmConfig, num_clients: int) -> np.ndarray:
    """Returns for each training client whether it attacks."""
    order = seeds.generator(config.seed, "attackers").permutation(num_clients)
    return order < round((config.attacker_fraction or 0) * num_clients)


class Attackers:
    """Applies `--attack` to the clients that attack, which are the same throughout a run."""

    def __init__(self, setup: Setup):
        self._config = setup.config
        self._attack = None
        self._objective = setup.metrics.objective
        if self._config.attacker_fraction:
            self._attack = building.build("attack", ATTACKS, Attack, setup)
            self._is_attacker = is_attacker(self._config, setup.num_clients)

    def poison_data(self, data: ClientData, round_key: tf.Tensor) -> ClientData:
        """Returns the data that a client trains on."""
        if self._attack is None:
            return data
        labels = self._objective.labels(data.y)
        with parts.blamed("attack", self._config.attack):
            poisoned = self._attack.poison_data(data.x, labels, self._key(data, round_key))
            x, labels = self._choose(data, list(poisoned), [data.x, labels])
        return data._replace(x=x, y=self._objective.with_labels(data.y, labels))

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
        attacks = tf.gather(self._is_attacker, data.number)
        chosen = []
        for bad, good in zip(poisoned, honest, strict=True):
            bad.shape.assert_is_compatible_with(good.shape)
            chosen.append(good if bad is good else tf.where(attacks, bad, good))
        return chosen
