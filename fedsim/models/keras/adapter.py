"""A Keras model behind fedsim's model interface."""

import concurrent.futures
import contextlib
import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from fedsim.base import user_code
from fedsim.base.errors import InputError
from fedsim.base.model import Forward, Model, Place
from fedsim.base.task import Task
from fedsim.models import layers
from fedsim.models.config import ModelConfig
from fedsim.models.keras import building, ignored, output_range, tracing, versions
from fedsim.models.keras.class_scores import ClassScores, Observed
from fedsim.models.keras.fitting import Fitting
from fedsim.models.keras.input_scale import InputScale
from fedsim.models.keras.network import Network, Tensors
from fedsim.models.keras.output_range import OutputRange
from fedsim.models.keras.probing import Probe
from fedsim.models.keras.settings import Settings
from fedsim.models.keras.targets import Targets
from fedsim.models.keras.tracing import Trace
from fedsim.windows.out_of_memory import is_out_of_memory

_OF_BYTES = "It takes pixels of 0 to 255, so it gets them as they are."
_OF_FRACTIONS = "It gets pixels divided by 255, as 0 to 1 (see --model_pixels)."


def from_file(task: Task, config: ModelConfig) -> Model:
    reference = str(config.model)
    settings = Settings()
    with user_code.blamed("model", reference), versions.backend_blamed(f"--model={reference}"):
        with settings.applied(), building.seeded(config.seed):  # The file itself may make layers.
            function = user_code.load("model", reference)
        return KerasModel(function, task, config, settings)


class KerasModel(Model):
    """The model that `function` returns, in Keras 3 or in `tf.keras`."""

    def __init__(
        self,
        function: Callable[..., Any],
        task: Task,
        config: ModelConfig,
        settings: Settings | None = None,
    ):
        self._function = function
        self._settings = settings or Settings()
        self._task = task
        self._seed = config.seed
        self._flag = f"--model={config.model}"
        self._network, self._fitting = self._build(config.seed)
        self._values = _values_of(self._network)
        self._evaluation = self._trace(training=False, gradient=False)
        self._training = self._trace(training=True, gradient=True)
        self.statistics = tuple(self._training.statistics)
        if not any(self._training.gradients):
            raise InputError(
                f"{self._flag} has no gradient by any of its weights. Remove what cuts it off, "
                "such as stop_gradient, argmax or rounding."
            )
        ignored.warn(self._network, self._training, self._flag)
        self.conventions: dict[str, str] = {}
        self._read_inputs(config)
        self._scores: ClassScores | None = None
        if task.kind == "regression":
            self._read_values(config)
        else:
            self._read_scores(config)
        self.mixes_examples = bool(self.statistics) or self._windows_differ()
        self._traced = tf.function(self._forward, autograph=False, reduce_retracing=True)

    def initial_weights(self, seed: int) -> Tensors:
        return [tf.constant(value) for value in self._initial(seed)[0]]

    def initial_non_trainable(self, seed: int) -> Tensors:
        return [tf.constant(value) for value in self._initial(seed)[1]]

    def forward(
        self, weights: Tensors, non_trainable: Tensors, x: tf.Tensor, place: Place | None
    ) -> Forward:
        arguments = _inputs(weights, non_trainable, self._scaled(x), place), place is not None
        if tf.executing_eagerly():
            return self._traced.get_concrete_function(*arguments)(*arguments)
        return self._forward(*arguments)

    def infer(self, weights: Tensors, non_trainable: Tensors, x: tf.Tensor) -> tf.Tensor:
        trace = self._evaluation
        tensors = trace.forward(_inputs(weights, non_trainable, self._scaled(x), None))
        return self._logits(tensors[trace.results[0]], training=False)

    def check_examples(self, x: np.ndarray, y: np.ndarray) -> None:
        if self._task.input_dtype == "float32":
            self._input_scale.warn_if_scaled_twice(x)
        if self._task.kind == "regression":
            self._targets.warn_if_out_of_reach(y)

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except tf.errors.OpError as error:
            if is_out_of_memory(error):
                raise
            raise InputError(
                f"{self._flag} failed as it ran: {_cause_of(error)} Check that it takes these "
                "examples (see --scaling), in batches of any size, down to one."
            ) from error

    def to_keras(self, weights: list[np.ndarray], non_trainable: list[np.ndarray]) -> Any:
        network, _ = self._build(self._seed)
        variables = [*network.weights[0], *network.weights[1]]
        for variable, value in zip(variables, weights + non_trainable, strict=True):
            variable.assign(value)
        return network.model

    def _initial(self, seed: int) -> tuple[list[np.ndarray], ...]:
        return self._values if seed == self._seed else _values_of(self._build(seed)[0])

    def _build(self, seed: int) -> tuple[Network, Fitting]:
        with self._settings.applied(), building.seeded(seed), building.functions_inlined():
            network = building.call(self._function, self._task, self._flag)
            fitting = Fitting(network, self._task, self._flag)
            network.prepare()
            x = fitting.inputs(tf.constant(fitting.examples(2)))
            try:  # A subclassed model makes its weights when it is first called.
                outputs = network.model(x, training=False)
            except (ValueError, tf.errors.InvalidArgumentError) as error:
                building.check_precision(network, self._flag)
                raise ValueError(
                    f"it cannot take examples of shape {self._task.input_shape}: {_cause_of(error)}"
                ).with_traceback(error.__traceback__) from None
        building.check_weights(network, self._flag)
        fitting.learn_outputs(outputs, 2)
        return network, fitting

    def _trace(self, training: bool, gradient: bool) -> Trace:
        # With deterministic operations, TensorFlow traces `tf.random` only under a global seed.
        with self._settings.applied(), building.seeded(self._seed):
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
                found = _shaped_like(found, given)
                found = _not_differentiable(found, given[: len(found)], self._flag)
                return found + [None] * (len(given) - len(found))

            return [tensors[name] for name in trace.results], gradient

        outputs, *penalty = call(*inputs)
        statistics = [tensors[name] for name in trace.statistics.values()]
        _shaped_like(statistics, [inputs[len(self._values[0]) + i] for i in trace.statistics])
        return Forward(self._logits(outputs, training), statistics, penalty[0] if penalty else None)

    def _scaled(self, x: tf.Tensor) -> tf.Tensor:
        x = tf.convert_to_tensor(x)
        return tf.cast(x, tf.float32) if self._takes_bytes else layers.as_float(x)

    def _logits(self, outputs: tf.Tensor, training: bool) -> tf.Tensor:
        return self._scores.logits(outputs, training) if self._scores else outputs

    def _read_inputs(self, config: ModelConfig) -> None:
        self._takes_bytes = False
        if self._task.kind == "text":
            return
        traces = self._evaluation, self._training
        self._input_scale = InputScale(traces, self._values, self._fitting, self._flag)
        if self._task.input_dtype == "uint8":
            self._takes_bytes = self._input_scale.takes_bytes(config.model_pixels)
            self.conventions["pixels"] = "0-255" if self._takes_bytes else "0-1"
            self.notes += (_OF_BYTES if self._takes_bytes else _OF_FRACTIONS,)
        elif self._fitting.takes_integers:
            self.notes += (
                "Its input is of integers, so it cuts off any fraction (see --scaling).",
            )
        elif self._input_scale.expects_large_values():
            self.notes += ("It rescales its inputs itself, so they should be raw (see --scaling).",)

    def _read_scores(self, config: ModelConfig) -> None:
        evaluation, training = (
            Observed(trace.activation, self._output_range(trace), self._fitting.width)
            for trace in (self._evaluation, self._training)
        )
        from_logits = ignored.from_logits(self._network)
        self._scores = ClassScores(
            evaluation, training, config.model_outputs, from_logits, self._flag
        )
        self.conventions["outputs"] = self._scores.kind
        self.notes += (self._scores.note,)

    def _read_values(self, config: ModelConfig) -> None:
        values = self._output_range(self._evaluation)
        self._targets = Targets(values, config, self._flag)
        self.notes += (f"It returns values that are {values}.",) * values.is_bounded

    def _output_range(self, trace: Trace) -> OutputRange:
        trainable, others = self._values
        probe = Probe(trace, trace.results[:1], trainable + others, self._fitting.spec)
        any_inputs = self._task.input_dtype == "float32"
        return output_range.measure(probe, trainable, self._examples(4), any_inputs)

    def _examples(self, count: int) -> np.ndarray:
        x = self._fitting.examples(count)
        return np.floor(256 * x) if self._takes_bytes else x

    def _windows_differ(self) -> bool:
        """Finds out by trial whether a batch's result changes if it is cut into windows."""
        # A layer that starts as zeros would hide all before it.
        weights = [v if v.any() else v + _ramp(v) for v in self._values[0]]
        x = self._examples(5)

        def window(start: int, end: int) -> Tensors:
            return _inputs(weights, self._values[1], x[start:end], Place(1, 0, start))

        specs = [tf.TensorSpec.from_tensor(tensor) for tensor in window(0, 5)]
        specs[-4] = self._fitting.spec
        train = tf.function(self._forward, autograph=False).get_concrete_function(specs, True)
        whole, first, last = (train(window(*rows), True) for rows in ((0, 5), (0, 2), (2, 5)))
        return not (
            _close(np.concatenate([first.outputs, last.outputs]), whole.outputs)
            and (
                whole.penalty is None
                or _close(0.4 * first.penalty + 0.6 * last.penalty, whole.penalty)
            )
        )


def _inputs(weights: Tensors, non_trainable: Tensors, x: tf.Tensor, place: Place | None) -> Tensors:
    """Returns the inputs of a trace. Evaluation draws from one fixed place."""
    key, step, row = place or Place(0, 0, 0)
    tensors = map(tf.convert_to_tensor, [*weights, *non_trainable, x])
    key = tf.convert_to_tensor(key, tf.int64)
    return [*tensors, key, tf.cast(step, tf.int32), tf.cast(row, tf.int32)]


def _shaped_like(tensors: list[Any], weights: Any) -> list[Any]:
    """A copied node may know less of its shape than a training loop has to."""
    for tensor, weight in zip(tensors, weights, strict=False):
        if tensor is not None:
            tensor.set_shape(weight.shape)
    return tensors


def _cause_of(error: Exception) -> str:
    """Returns Keras's or TensorFlow's message on one line, without its lists of details."""
    cause = re.split("(?:Call a|A)rguments received", getattr(error, "message", str(error)))[0]
    cause = re.sub(r"\x1b\[\d+m", "", cause)  # Keras 3 sets it in bold.
    cause = re.sub(r"(?s)Detected at node.*most recent call last\):(\s*\n +[^\n]*)*", "", cause)
    cause = re.sub(
        r"\{\{.*?\}\}|\[\[.*?\]\]|\[Op:.*?\]( name: *$)?|Graph execution error:", "", cause
    )
    return " ".join(cause.split()).removesuffix(".") + "."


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
