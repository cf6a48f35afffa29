"""The optimizers of client and server, with scheduled rates, gradient clipping and weight decay.

TFF's own cannot drop the bias correction or add Adagrad's epsilon outside of the root, both of
which Reddi et al. (2021) do.
"""

import tensorflow as tf

from fedsim.algorithms import vectors
from fedsim.algorithms.optimizer_config import OptimizerOptions
from fedsim.algorithms.schedules import Rates
from fedsim.algorithms.vectors import Weights

# What an optimizer remembers between steps. Checkpoints hold the server's in this order:
#   momentum: (velocity,)
#   adagrad: (second moment,)
#   adam and yogi: (first moment, second moment, [number of steps])
OptimizerState = tuple[Weights, ...]


class Optimizer:
    """Pure functions of an explicit state."""

    def __init__(self, options: OptimizerOptions):
        self._options = options

    def initialize(self, weights: Weights) -> OptimizerState:
        """Returns the state before the first step."""
        name = self._options.optimizer
        if name == "sgd":
            return ()
        zeros = [tf.zeros_like(weight) for weight in weights]
        if name == "momentum":
            return (zeros,)
        second_moments = [zero + self._options.initial_accumulator for zero in zeros]
        if name == "adagrad":
            return (second_moments,)
        return zeros, second_moments, [tf.constant(0.0)]

    def gradient_scale(self, rates: Rates) -> tf.Tensor:
        """Returns the factor that `step` expects its gradients to carry.

        Plain SGD has its learning rate applied to the loss, which saves a pass over the weights.
        """
        return rates.learning_rate if self._options.optimizer == "sgd" else tf.constant(1.0)

    def step(
        self,
        state: OptimizerState,
        weights: Weights,
        gradients: Weights,
        rates: Rates,
        num_examples: tf.Tensor,
    ) -> tuple[OptimizerState, Weights]:
        """Returns the next state and weights, given the gradients of `num_examples` examples."""
        if self._options.gradient_clip:
            limit = self._options.gradient_clip * self.gradient_scale(rates)
            factor = tf.math.divide_no_nan(limit, tf.maximum(vectors.norm(gradients), limit))
            gradients = vectors.times(factor, gradients)
        decay = self._options.weight_decay
        if decay and self._options.optimizer == "momentum":  # It goes through the velocity.
            gradients = vectors.plus(gradients, vectors.times(decay, weights))
        match self._options.optimizer:
            case "sgd":
                state = ()
                moves = gradients
            case "momentum":
                state, moves = self._momentum(state, gradients, rates, num_examples)
            case "adagrad":
                state, moves = self._adagrad(state, gradients, rates)
            case _:
                state, moves = self._adam_or_yogi(state, gradients, rates)
        if decay and self._options.optimizer != "momentum":
            moves = vectors.plus(moves, vectors.times(decay * rates.learning_rate, weights))
        return state, vectors.minus(weights, moves)

    def _momentum(
        self, state: OptimizerState, gradients: Weights, rates: Rates, num_examples: tf.Tensor
    ) -> tuple[OptimizerState, Weights]:
        (velocity,) = state
        momentum = self._options.momentum
        if self._options.momentum_time_constant:
            momentum = tf.exp(-tf.cast(num_examples, tf.float32) / rates.time_constant)
        velocity = vectors.plus(vectors.times(momentum, velocity), gradients)
        direction = velocity
        if self._options.nesterov:
            direction = vectors.plus(vectors.times(momentum, velocity), gradients)
        return (velocity,), vectors.times(rates.learning_rate, direction)

    def _adagrad(
        self, state: OptimizerState, gradients: Weights, rates: Rates
    ) -> tuple[OptimizerState, Weights]:
        (second_moments,) = state
        squares = [tf.square(gradient) for gradient in gradients]
        second_moments = vectors.plus(second_moments, squares)
        return (second_moments,), self._adapt(rates.learning_rate, gradients, second_moments)

    def _adam_or_yogi(
        self, state: OptimizerState, gradients: Weights, rates: Rates
    ) -> tuple[OptimizerState, Weights]:
        """Yogi (Zaheer et al., 2018) differs from Adam in how the second moment moves."""
        options = self._options
        old_first_moments, old_second_moments, [steps] = state
        steps += 1
        first_moments = []
        second_moments = []
        for first, second, gradient in zip(
            old_first_moments, old_second_moments, gradients, strict=True
        ):
            gap = tf.square(gradient) - second
            if options.optimizer == "yogi":
                gap = tf.sign(gap) * tf.square(gradient)
            first_moments.append(first + (1 - options.beta_1) * (gradient - first))
            second_moments.append(second + (1 - options.beta_2) * gap)
        rate = rates.learning_rate
        if options.bias_correction:
            t = tf.cast(steps, tf.float64)
            rate *= tf.cast(tf.sqrt(1 - options.beta_2**t) / (1 - options.beta_1**t), tf.float32)
        moves = self._adapt(rate, first_moments, second_moments)
        return (first_moments, second_moments, [steps]), moves

    def _adapt(self, rate: tf.Tensor, directions: Weights, second_moments: Weights) -> Weights:
        return [
            rate * direction / (tf.sqrt(second) + self._options.epsilon)
            for direction, second in zip(directions, second_moments, strict=True)
        ]
