"""Clients that work against the model, to test the robust aggregators."""

import logging

import numpy as np
import tensorflow as tf

from fedsim.algorithms import building, vectors
from fedsim.algorithms.aggregation.held_updates import HeldUpdates
from fedsim.algorithms.aggregation_config import ATTACKS
from fedsim.algorithms.config import AlgorithmConfig
from fedsim.algorithms.setup import Setup
from fedsim.algorithms.vectors import Weights
from fedsim.base import parts, seeds
from fedsim.base.errors import InputError
from fedsim.base.model import ClientData

_log = logging.getLogger(__name__)


class Attack:
    """What an attacker does. An attack overrides any of the methods, which build graphs.

    `key` is an int64 for stateless draws: one for each seed and round, and for each client in the
    methods that run on one.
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

    def collude(self, honest: tf.Tensor, num_attackers: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
        """Returns one flat change that all of a round's attackers send in place of their own.

        `honest` has a row for each honest client that trained, as the aggregator would get it. If
        there was none, it has the attackers' own rows. There is at least one row and one attacker.
        """
        raise NotImplementedError

    def trigger(self, x: tf.Tensor, y: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns held-out examples as the attacker would present them, and the labels it wants.

        With this method, evaluation reports `attack_success_rate`: of the wanted labels that are
        not the true ones, the share that the model predicts.
        """
        raise NotImplementedError


def overrides(attack: Attack | None, method: str) -> bool:
    """Whether there is an attack, and it has its own version of this method."""
    return attack is not None and getattr(type(attack), method) is not getattr(Attack, method)


def build_attack(setup: Setup) -> Attack | None:
    """Returns what `--attack` names, or None in a run without `--attacker_fraction`."""
    if setup.config.attacker_fraction is None:
        return None
    return building.build("attack", ATTACKS, Attack, setup)


def is_attacker(config: AlgorithmConfig, num_clients: int) -> np.ndarray:
    """Returns for each training client whether it attacks."""
    order = seeds.generator(config.seed, "attackers").permutation(num_clients)
    return order < round((config.attacker_fraction or 0) * num_clients)


class Attackers:
    """Applies `--attack` to the clients that attack, which are the same throughout a run."""

    def __init__(self, setup: Setup):
        self._config = setup.config
        self._objective = setup.metrics.objective
        self._attack = build_attack(setup) if self._config.attacker_fraction else None
        self.collude = overrides(self._attack, "collude")
        if self._attack is None:
            return
        self._is_attacker = is_attacker(self._config, setup.num_clients)
        if not self._is_attacker.any():
            _log.warning(
                "Nobody attacks: --attacker_fraction=%g of %d clients rounds to none. Raise it.",
                self._config.attacker_fraction,
                setup.num_clients,
            )
        if self.collude and self._config.is_private:
            raise InputError(
                f"Privacy would not cover --attack={self._config.attack}, whose attackers see the "
                "other clients' updates. Use another --attack, or --update_clip without noise."
            )

    def among(self, clients: tf.Tensor) -> tf.Tensor:
        """Returns for each of these clients' numbers whether the client attacks."""
        return tf.gather(self._is_attacker, clients)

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
            if not self.collude:  # Otherwise the scale is for the change that they agree on.
                poisoned = vectors.times(self._config.attack_scale, poisoned)
            return self._choose(data, poisoned, change)

    def joint_change(self, held: HeldUpdates, key: tf.Tensor) -> tf.Tensor:
        """Returns the flat change that colluding attackers send, or zeros if none trained."""
        attack = self._attack
        assert attack is not None
        attacks = self.among(held.clients)
        num_attackers = tf.reduce_sum(tf.cast(attacks, tf.int32))
        num_weights = held.changes.shape[1]

        def collude() -> tf.Tensor:
            seen = held.only(~attacks | tf.reduce_all(attacks))
            with parts.blamed("attack", self._config.attack):
                change = attack.collude(seen.changes, num_attackers, key)
                change = tf.ensure_shape(tf.convert_to_tensor(change, tf.float32), [num_weights])
            return self._config.attack_scale * change

        return tf.cond(num_attackers > 0, collude, lambda: tf.zeros([num_weights]))

    def _key(self, data: ClientData, round_key: tf.Tensor) -> tf.Tensor:
        """Returns a key that is not the one with which the client shuffles and drops out."""
        return round_key + data.number + seeds.derive(self._config.seed, "attack") // 2

    def _choose(self, data: ClientData, poisoned: Weights, honest: Weights) -> Weights:
        """Every client runs the same graph, so it computes both, and keeps one."""
        attacks = self.among(data.number)
        chosen = []
        for bad, good in zip(poisoned, honest, strict=True):
            bad.shape.assert_is_compatible_with(good.shape)
            chosen.append(good if bad is good else tf.where(attacks, bad, good))
        return chosen
