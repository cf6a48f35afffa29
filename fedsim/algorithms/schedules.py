"""Learning rates and momentum time constants, as functions of how far a run has come."""

import math
from typing import NamedTuple

import tensorflow as tf

from fedsim.algorithms.optimizer_config import OptimizerOptions, Pieces


class Position(NamedTuple):
    """What was done before this round, as int64 scalars."""

    rounds: tf.Tensor
    samples: tf.Tensor  # The examples that all clients have trained on.


class Rates(NamedTuple):
    """What an optimizer's schedules give for one round."""

    learning_rate: tf.Tensor
    time_constant: tf.Tensor  # Of momentum, or 0 if it has none.


_DECAYS = {
    "exp_decay": lambda rate, t: rate**t,
    "inv_lin_decay": lambda rate, t: 1 / (1 + rate * t),
    "inv_sqrt_decay": lambda rate, t: tf.math.rsqrt(1 + rate * t),
}


def rates(options: OptimizerOptions, position: Position) -> Rates:
    """Returns the rates of the round that begins at this position."""
    progress = position.samples if options.schedule_unit == "samples" else position.rounds
    rate = _piecewise(options.learning_rates(), progress)
    if options.lr_warmup_steps:
        rate *= warm_up(position, options.lr_warmup_steps)
    if options.lr_schedule in _DECAYS:
        rounds_since_warm_up = tf.cast(position.rounds, tf.float64) - options.lr_warmup_steps
        t = tf.maximum(rounds_since_warm_up, 0) / options.lr_decay_steps
        if options.lr_staircase:
            t = tf.floor(t)
        rate *= _DECAYS[options.lr_schedule](options.lr_decay_rate, t)
    if options.lr_schedule == "cosine":
        rate *= _cosine(options, position)
    time_constant = _piecewise(options.time_constants() or [(0, 0.0)], progress)
    return Rates(tf.cast(rate, tf.float32), tf.cast(time_constant, tf.float32))


def warm_up(position: Position, rounds: int) -> tf.Tensor:
    """Returns a factor that rises evenly, to 1 in the last of the first `rounds` rounds."""
    return tf.minimum((tf.cast(position.rounds, tf.float64) + 1) / max(rounds, 1), 1)


def _cosine(options: OptimizerOptions, position: Position) -> tf.Tensor:
    """Half a cosine wave after the warm-up (Loshchilov and Hutter, 2017), and then its floor."""
    assert options.lr_cosine_rounds
    length = max(options.lr_cosine_rounds - options.lr_warmup_steps, 1)
    rounds_since_warm_up = tf.cast(position.rounds, tf.float64) - options.lr_warmup_steps
    t = tf.minimum(tf.maximum(rounds_since_warm_up, 0) / length, 1)
    return options.lr_floor + (1 - options.lr_floor) * (1 + tf.cos(math.pi * t)) / 2


def _piecewise(pieces: Pieces, progress: tf.Tensor) -> tf.Tensor:
    starts, values = zip(*pieces, strict=True)
    pieces_begun = tf.math.count_nonzero(tf.constant(starts, tf.int64) <= progress)
    return tf.gather(tf.constant(values, tf.float64), pieces_begun - 1)
