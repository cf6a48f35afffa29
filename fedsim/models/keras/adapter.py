"""A Keras model behind fedsim's model interface."""

import concurrent.futures
import functools
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from fedsim.base import user_code
from fedsim.base.errors import InputError
from fedsim.base.model import Forward, Model, Place
from fedsim.base.task import Task
from fedsim.models.config import ModelConfig
from fedsim.models.keras import building, tracing, versions
from fedsim.models.keras.fitting import Fitting
from fedsim.models.keras.network import Network, Tensors
from fedsim.models.keras.tracing import Trace

_SMALLEST_PROBABILITY = 1e-30


def from_file(task: Task, config: ModelConfig) -> Model:
    reference = str(config.model)
    with user_code.blamed("model", reference), versions.backend_blamed(f"--model={reference}"):
        with building.seeded(config.seed):  # The file itself may make layers.
            function = user_code.load("model", reference)
        return KerasModel(function, task, config)


class KerasModel(Model):
    """The model that `function` returns, in Keras 3 or in `tf.keras`."""

    def __init__(self, function: Callable[..., Any], task: Task, config: ModelConfig):
        self._function = function
        self._task = task
        self._seed = config.seed
        self._flag = f"--model={config.model}"
        self._network, self._fitting = self._build(config.seed)
        self._values = _values_of(self._network)
        self._evaluation = self._trace(training=False, gradient=False)
        self._training = self._trace(training=True, gradient=True)
        self.statistics = tuple(self._training.statistics)
        self._gives_probabilities = False
        self._examine()
        self._traced = tf.function(self._forward, autograph=False, reduce_retracing=True)

    def initial_weights(self, seed: int) -> Tensors:
        return [tf.constant(value) for value in self._initial(seed)[0]]

    def initial_non_trainable(self, seed: int) -> Tensors:
        return [tf.constant(value) for value in self._initial(seed)[1]]

    def forward(
        self, weights: Tensors, non_trainable: Tensors, x: tf.Tensor, place: Place | None
    ) -> Forward:
        arguments = _inputs(weights, non_trainable, x, place), place is not None
        if tf.executing_eagerly():
            return self._traced.get_concrete_function(*arguments)(*arguments)
        return self._forward(*arguments)

    def infer(self, weights: Tensors, non_trainable: Tensors, x: tf.Tensor) -> tf.Tensor:
        trace = self._evaluation
        tensors = trace.forward(_inputs(weights, non_trainable, x, None))
        return self._logits(tensors[trace.results[0]], trace)

    def to_keras(self, weights: list[np.ndarray], non_trainable: list[np.ndarray]) -> Any:
        network, _ = self._build(self._seed)
        variables = [*network.weights[0], *network.weights[1]]
        for variable, value in zip(variables, weights + non_trainable, strict=True):
            variable.assign(value)
        return network.model

    def _initial(self, seed: int) -> tuple[list[np.ndarray], ...]:
        return self._values if seed == self._seed else _values_of(self._build(seed)[0])

    def _build(self, seed: int) -> tuple[Network, Fitting]:
        with building.seeded(seed), building.functions_inlined():
            network = building.call(self._function, self._task, self._flag)
            fitting = Fitting(network, self._task, self._flag)
            network.prepare()
            try:  # A subclassed model makes its weights when it is first called.
                network.model(fitting.inputs(fitting.examples(2)), training=False)
            except (ValueError, tf.errors.InvalidArgumentError) as error:
                cause = re.split("(?:Call a|A)rguments received", str(error))[0]
                cause = re.sub(r"\x1b\[\d+m", "", cause)  # Keras 3 sets it in bold.
                raise ValueError(
                    f"it cannot take examples of shape {self._task.input_shape}: "
                    + " ".join(cause.split())
                ).with_traceback(error.__traceback__) from None
        building.check_weights(network, self._flag)
        return network, fitting

    def _trace(self, training: bool, gradient: bool) -> Trace:
        # With deterministic operations, TensorFlow traces `tf.random` only under a global seed.
        with building.seeded(self._seed):
            return tracing.trace(self._network, self._fitting, self._flag, training, gradient)

    @functools.cached_property
    def _evaluation_with_gradient(self) -> Trace:
        """Only TFF's own builders ask for this, while a graph is being built."""
        with concurrent.futures.ThreadPoolExecutor(1) as outside_of_graphs:
            return outside_of_graphs.submit(self._trace, training=False, gradient=True).result()

    def _forward(self, inputs: Tensors, training: bool) -> Forward:
        trace = self._training if training else self._evaluation
        tensors: dict[str, tf.Tensor] = {}

        @tf.custom_gradient
        def call(*given: tf.Tensor) -> tuple[Tensors, Callable[..., list[Any]]]:
            tensors.update(trace.forward(given))

            def gradient(*upstream: tf.Tensor) -> list[Any]:
                if training:
                    found = trace.backward(tensors, upstream)
                else:  # The graph for evaluation keeps nothing for a gradient, so run it again.
                    again = self._evaluation_with_gradient
                    found = again.backward(again.forward(given), upstream)
                found = _not_differentiable(found, given[: len(found)], self._flag)
                return found + [None] * (len(given) - len(found))

            return [tensors[name] for name in trace.results], gradient

        outputs, *penalty = call(*inputs)
        statistics = [tensors[name] for name in trace.statistics.values()]
        return Forward(self._logits(outputs, trace), statistics, penalty[0] if penalty else None)

    def _logits(self, outputs: tf.Tensor, trace: Trace) -> tf.Tensor:
        if self._gives_probabilities and not trace.behind_activation:
            return tf.math.log(tf.maximum(outputs, _SMALLEST_PROBABILITY))
        return outputs

    def _examine(self) -> None:
        """Finds out by trial whether outputs are probabilities, and whether windows change them."""
        # A layer that starts as zeros would hide all before it.
        weights = [v if v.any() else v + _ramp(v) for v in self._values[0]]
        x = self._fitting.examples(5)

        def window(start: int, end: int) -> Tensors:
            return _inputs(weights, self._values[1], x[start:end], Place(1, 0, start))

        specs = [tf.TensorSpec.from_tensor(tensor) for tensor in window(0, 5)]
        specs[-4] = self._fitting.spec
        train = tf.function(self._forward, autograph=False).get_concrete_function(specs, True)
        whole, first, last = (train(window(*rows), True) for rows in ((0, 5), (0, 2), (2, 5)))
        self.mixes_examples = bool(self.statistics) or not (
            _close(np.concatenate([first.outputs, last.outputs]), whole.outputs)
            and (
                whole.penalty is None
                or _close(0.4 * first.penalty + 0.6 * last.penalty, whole.penalty)
            )
        )
        if self._task.kind != "regression":
            outputs = whole.outputs.numpy()
            self._gives_probabilities = outputs.min() >= 0 and _close(outputs.sum(-1), 1)


def _inputs(weights: Tensors, non_trainable: Tensors, x: tf.Tensor, place: Place | None) -> Tensors:
    """Returns the inputs of a trace. Evaluation draws from one fixed place."""
    key, step, row = place or Place(0, 0, 0)
    tensors = map(tf.convert_to_tensor, [*weights, *non_trainable, x])
    key = tf.convert_to_tensor(key, tf.int64)
    return [*tensors, key, tf.cast(step, tf.int32), tf.cast(row, tf.int32)]


def _not_differentiable(gradients: list[Any], weights: Any, flag: str) -> list[Any]:
    """A tape does not see copied nodes, and would take a second derivative to be zero."""

    def refuse(*_: tf.Tensor) -> None:
        raise InputError(f"{flag} is a Keras model, of which fedsim has no second derivative.")

    known = [gradient for gradient in gradients if gradient is not None]
    guarded = iter(tf.custom_gradient(lambda values, _: (values, refuse))(known, list(weights)))
    return [None if gradient is None else next(guarded) for gradient in gradients]


def _values_of(network: Network) -> tuple[list[np.ndarray], ...]:
    return tuple([np.asarray(weight.numpy()) for weight in part] for part in network.weights)


def _ramp(like: np.ndarray) -> np.ndarray:
    return np.linspace(0.01, 0.1, like.size, dtype=np.float32).reshape(like.shape)


def _close(found: Any, expected: Any) -> bool:
    return bool(np.abs(found - expected).max() <= 2e-5 * np.abs(expected).max())
