"""A Keras model behind fedsim's model interface."""

import concurrent.futures
import contextlib
import copy
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np
import tensorflow as tf

from fedsim.base import tf_internals, user_code
from fedsim.base.errors import InputError
from fedsim.base.model import Forward, Model, Place, WeightNames, no_features_error
from fedsim.base.task import Task
from fedsim.models import layers
from fedsim.models.config import ModelConfig
from fedsim.models.keras import (
    arguments,
    building,
    ignored,
    instances,
    output_range,
    tracing,
    versions,
    weight_order,
)
from fedsim.models.keras.heads import Heads
from fedsim.models.keras.input_scale import InputScale
from fedsim.models.keras.inputs import Feed
from fedsim.models.keras.network import EitherModel, Network, WeightValues
from fedsim.models.keras.output_range import OutputRange
from fedsim.models.keras.probing import Probe
from fedsim.models.keras.session import Session
from fedsim.models.keras.tracing import Trace
from fedsim.models.layers import Tensors
from fedsim.windows.out_of_memory import is_out_of_memory

Gradients = list[tf.Tensor | None]
_Result = TypeVar("_Result")

_EVALUATION_PLACE = Place(key=0, step=0, row=0)  # A model may draw outside of training too.
_RELATIVE_TOLERANCE = 2e-5


def from_file(task: Task, config: ModelConfig) -> Model:
    """Builds the user's own model, which `config.model` names."""
    reference = str(config.model)
    session = Session()
    with user_code.blamed("model", reference), versions.backend_blamed(f"--model={reference}"):
        with session.entered(config.seed):  # The file itself may make layers.
            source = user_code.load("model", reference)
            session.keep_names()
        return KerasModel(source, task, config, session)


class KerasModel(Model):
    """The model that a function or class makes, or a copy of a model, in Keras 3 or `tf.keras`.

    On creation it builds the model, traces it, and tries it to learn what it takes and returns.

    Attributes:
      built: Which columns each input gets, and which output is for each target.
    """

    def __init__(
        self,
        source: Callable[..., object],
        task: Task,
        config: ModelConfig,
        session: Session | None = None,
    ):
        self._source = source
        self._model_args = config.model_arg
        self._session = session or Session()
        self._task = task
        self._seed = config.seed
        self._flag = f"--model={config.model}"
        self.built = self._build(self._make, config.seed)
        self._network = self.built.network
        self._inputs = self.built.inputs
        self._initial_values = self._network.values()
        self._feature_layer: str | None = None
        self._with_features: dict[str, KerasModel] = {}

        self._evaluation = self._trace(training=False, gradient=False)
        self._training = self._trace(training=True, gradient=True)
        if not any(self._training.gradients):
            raise InputError(
                f"{self._flag} has no gradient by any of its weights. Remove what cuts it off, "
                "such as stop_gradient, argmax or rounding."
            )
        ignored.warn(self._network, self._training, self._flag)

        self.conventions: dict[str, str] = {}
        self.notes = (*self._notes_on_weights(), *self._inputs.notes)
        self._takes_bytes = False
        self._byte_columns = np.zeros(task.input_shape, bool)  # The same, for some inputs alone.
        if task.input_dtype != "int32":
            self._inspect_inputs(config)
        self._heads = Heads(
            self.built, self._evaluation, self._training, self._output_range, config, self._flag
        )
        self.conventions |= self._heads.conventions
        self.notes += tuple(self._heads.notes)
        self.output_forms = self._heads.output_forms
        self.compiled = self._heads.compiled

        self.statistics = tuple(self._training.statistics)
        self.mixes_examples = bool(self.statistics) or self._depends_on_windows()
        self._forward_function = tf.function(self._forward, autograph=False, reduce_retracing=True)

    def initial_weights(self, seed: int) -> Tensors:
        return [tf.constant(value) for value in self._values_for(seed).trainable]

    def initial_non_trainable(self, seed: int) -> Tensors:
        return [tf.constant(value) for value in self._values_for(seed).non_trainable]

    def weight_names(self) -> WeightNames:
        return self._network.weight_names()

    def weights_in_order_of_use(self) -> list[str]:
        names = self.weight_names().trainable
        return [names[index] for index in weight_order.order_of_use(self._evaluation)]

    def forward(
        self, weights: Tensors, non_trainable: Tensors, x: tf.Tensor, place: Place | None
    ) -> Forward:
        inputs = _trace_inputs(weights, non_trainable, self._scaled(x), place)
        training = place is not None
        if tf.executing_eagerly():  # A trace can only be copied into a graph.
            function = self._forward_function.get_concrete_function(inputs, training)
            return function(inputs, training)
        return self._forward(inputs, training)

    def with_features(self, layer: str) -> Model:
        if layer not in self._with_features:
            self._with_features[layer] = _outside_of_graphs(self._traced_with_features, layer)
        return self._with_features[layer]

    def infer(self, weights: Tensors, non_trainable: Tensors, x: tf.Tensor) -> tf.Tensor:
        inputs = _trace_inputs(weights, non_trainable, self._scaled(x), place=None)
        tensors = self._evaluation.forward(inputs)
        return self._heads.logits(tensors[self._evaluation.outputs], training=False)

    def check_examples(self, x: np.ndarray, y: np.ndarray) -> None:
        if self._task.input_dtype == "float32":
            self._input_scale.warn_if_scaled_twice(np.where(self._byte_columns, 255 * x, x))
        self._heads.warn_if_out_of_reach(y)

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except tf.errors.OpError as error:
            if is_out_of_memory(error):
                raise
            raise InputError(
                f"{self._flag} failed as it ran: {building.short_message(error)} Check that it "
                "takes these examples (see --scaling), in batches of any size, down to one."
            ) from error

    def to_keras(self, weights: list[np.ndarray], non_trainable: list[np.ndarray]) -> EitherModel:
        network = self._build(self._make, self._seed).network
        if set(map(id, network.weights)) & set(map(id, self._network.weights)):
            # The function returns layers that were made outside of it, and are still the user's.
            make_copy = functools.partial(instances.empty_copy, network, self._flag)
            network = self._build(make_copy, self._seed).network
        for variable, value in zip(network.weights, [*weights, *non_trainable], strict=True):
            variable.assign(value)
        return network.model

    # Building and tracing.

    def _make(self) -> Network:
        if not versions.is_model(self._source):
            made = arguments.call(self._source, self._task, self._model_args)
            return versions.network_of(made, self._flag)
        if self._model_args:
            raise InputError(
                f"--model_arg would be ignored: {self._flag} is a model that is already made. "
                "Give the function or class that makes it, or remove --model_arg."
            )
        return instances.empty_copy(versions.network_of(self._source, self._flag), self._flag)

    def _build(self, make: Callable[[], Network], seed: int) -> building.Built:
        return building.build(make, self._task, self._session, seed, self._flag)

    def _values_for(self, seed: int) -> WeightValues:
        if seed == self._seed:
            return self._initial_values
        return self._build(self._make, seed).network.values()

    def _trace(self, training: bool, gradient: bool) -> Trace:
        # With deterministic operations, TensorFlow traces `tf.random` only under a global seed.
        with self._session.entered(self._seed):
            return tracing.trace(self.built, self._flag, training, gradient, self._feature_layer)

    @functools.cached_property
    def _evaluation_with_gradient(self) -> Trace:
        """A trace that few runs need. It is asked for while a graph is being built."""
        return _outside_of_graphs(self._trace, training=False, gradient=True)

    def _traced_with_features(self, layer: str) -> "KerasModel":
        model = copy.copy(self)
        model._feature_layer = layer
        model._with_features = {}
        model._evaluation = model._trace(training=False, gradient=False)
        model._training = model._trace(training=True, gradient=True)
        vars(model).pop("_evaluation_with_gradient", None)
        model._forward_function = tf.function(
            model._forward, autograph=False, reduce_retracing=True
        )
        if not model._giving_features([layer]):
            every_layer = list(model._training.layer_inputs)
            reason = (
                "A layer must have weights, and be called exactly once, in no branch or loop, on "
                "one tensor of floats that has the examples on its first axis."
            )
            raise no_features_error(layer, model._giving_features(every_layer), reason)
        return model

    def _giving_features(self, names: list[str]) -> list[str]:
        """Returns those of the layers whose input has a row an example, in training and outside."""
        for trace in (self._evaluation, self._training):
            names = [name for name in names if name in trace.layer_inputs]
            if not names:
                break
            tensors = [trace.layer_inputs[name] for name in names]
            probe = Probe(trace, tensors, self._initial_values, self._inputs.examples_spec)
            # A static shape does not tell, since a layer may fold time into the examples' axis.
            unfit = set()
            for count in (2, 3):
                for name, values in zip(
                    names, probe(self._trial_examples(count)) or [], strict=False
                ):
                    if values.shape[:1] != (count,):
                        unfit.add(name)
            names = [name for name in names if name not in unfit]
        return names

    # The forward pass.

    def _forward(self, inputs: Tensors, training: bool) -> Forward:
        """Copies a trace into the default graph, and tells any gradient tape of its gradient."""
        trace = self._training if training else self._evaluation
        tensors: dict[str, tf.Tensor] = {}

        @tf_internals.custom_gradient
        def call(*given: tf.Tensor) -> tuple[Tensors, Callable[..., Gradients]]:
            tensors.update(trace.forward(given))

            def gradient(*upstream: tf.Tensor) -> Gradients:
                if training:
                    gradients = trace.backward(tensors, upstream)
                else:  # The graph for evaluation keeps nothing for a gradient, so run it again.
                    again = self._evaluation_with_gradient
                    gradients = again.backward(again.forward(given), upstream)
                weights = given[: len(gradients)]
                _set_shapes(gradients, like=weights)
                gradients = _refusing_second_derivatives(gradients, weights, self._flag)
                return gradients + [None] * (len(given) - len(weights))

            return [tensors[name] for name in trace.results], gradient

        outputs, *others = call(*inputs)
        features = None if self._feature_layer is None else others.pop()
        statistics = [tensors[name] for name in trace.statistics.values()]
        non_trainable = inputs[len(trace.trainable) :]
        _set_shapes(statistics, like=[non_trainable[index] for index in trace.statistics])
        penalty = others[0] if others else None
        return Forward(
            self._heads.logits(outputs, training), statistics, penalty, features=features
        )

    def _scaled(self, x: tf.Tensor) -> tf.Tensor:
        x = tf.convert_to_tensor(x)
        if self._byte_columns.any():
            return tf.where(self._byte_columns, tf.round(255 * x), x)
        return tf.cast(x, tf.float32) if self._takes_bytes else layers.as_float(x)

    # Learning what the model takes and returns.

    def _inspect_inputs(self, config: ModelConfig) -> None:
        self._input_scale = InputScale(
            self._evaluation, self._training, self._initial_values, self._inputs, self._flag
        )
        if self._task.input_dtype == "uint8":
            self._takes_bytes = self._input_scale.takes_bytes(config.model_pixels)
            self._note_pixels("It", "pixels", self._takes_bytes)
        elif self._inputs.feeds[0].parts:
            self._inspect_named_inputs(config, self._inputs.feeds)
        elif self._inputs.takes_integers:
            self._note("Its input is of integers, so it cuts off any fraction (see --scaling).")
        elif self._input_scale.expects_large_values():
            self._note("It rescales its inputs itself, so they should be raw (see --scaling).")
        if config.model_pixels and not self.conventions:
            raise InputError(
                f"--model_pixels would be ignored: no input of {self._flag} gets images alone. "
                "Remove it, or name an input as the array of images."
            )

    def _inspect_named_inputs(self, config: ModelConfig, feeds: list[Feed]) -> None:
        for feed in feeds:
            subject = f'The input "{feed.name}"'
            if feed.pixels:
                takes_bytes = self._input_scale.takes_bytes(config.model_pixels, feed)
                self._byte_columns[feed.pixels] = takes_bytes
                self._note_pixels(subject, f"pixels/{feed.name}", takes_bytes)
            elif feed.takes_integers and any(part.form != "one_hot" for part in feed.parts):
                self._note(
                    f"{subject} is of integers, so it cuts off any fraction (see --scaling)."
                )

    def _note_pixels(self, subject: str, convention: str, takes_bytes: bool) -> None:
        if takes_bytes:
            self.conventions[convention] = "0-255"
            self._note(f"{subject} takes pixels of 0 to 255, so it gets them as they are.")
        else:
            self.conventions[convention] = "0-1"
            self._note(f"{subject} gets pixels divided by 255, as 0 to 1 (see --model_pixels).")

    def _notes_on_weights(self) -> list[str]:
        original = self._network.original
        if original is None:
            return []
        if original.has_weights:
            return [
                "A copy of it is trained, from the weights that it has now, whatever --seed is."
            ]
        return ["A copy of it is trained. It has no weights yet, so --seed draws the first ones."]

    def _note(self, sentence: str) -> None:
        self.notes += (sentence,)

    def _output_range(self, trace: Trace, columns: slice) -> OutputRange:
        probe = Probe(trace, [trace.outputs], self._initial_values, self._inputs.examples_spec)
        any_inputs = self._task.input_dtype == "float32"
        return output_range.measure(probe, columns, self._trial_examples(4), any_inputs)

    def _trial_examples(self, count: int) -> np.ndarray:
        x = self._inputs.trial_examples(count)
        are_bytes = self._byte_columns | self._takes_bytes
        return np.where(are_bytes, np.floor(256 * x), x).astype(x.dtype)

    def _depends_on_windows(self) -> bool:
        """Finds out by trial whether a batch's result changes if it is cut into two windows."""
        batch_size = 5
        cut = 2
        weights = [_nonzero(value) for value in self._initial_values.trainable]
        non_trainable = self._initial_values.non_trainable
        x = self._trial_examples(batch_size)

        def inputs_of(start: int, end: int) -> Tensors:
            place = Place(key=1, step=0, row=start)
            return _trace_inputs(weights, non_trainable, x[start:end], place)

        specs = [tf.TensorSpec.from_tensor(tensor) for tensor in inputs_of(0, batch_size)]
        specs[len(weights) + len(non_trainable)] = self._inputs.examples_spec  # Of any size.
        forward = tf.function(self._forward, autograph=False).get_concrete_function(specs, True)
        whole = forward(inputs_of(0, batch_size), True)
        first = forward(inputs_of(0, cut), True)
        second = forward(inputs_of(cut, batch_size), True)

        if not _is_close(np.concatenate([first.outputs, second.outputs]), whole.outputs):
            return True
        if whole.penalty is None:
            return False
        share = cut / batch_size
        return not _is_close(share * first.penalty + (1 - share) * second.penalty, whole.penalty)


def _outside_of_graphs(
    function: Callable[..., _Result], *args: object, **kwargs: object
) -> _Result:
    """Calls a function on a new thread, which is in no graph that this one is building."""
    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        return thread.submit(function, *args, **kwargs).result()


def _trace_inputs(
    weights: Tensors, non_trainable: Tensors, x: tf.Tensor, place: Place | None
) -> Tensors:
    """Returns the tensors for `Trace.inputs`."""
    place = place or _EVALUATION_PLACE
    key = tf.convert_to_tensor(place.key, tf.int64)
    tensors = [tf.convert_to_tensor(value) for value in [*weights, *non_trainable, x]]
    return [*tensors, key, tf.cast(place.step, tf.int32), tf.cast(place.row, tf.int32)]


def _set_shapes(tensors: Sequence[tf.Tensor | None], like: Sequence[tf.Tensor]) -> None:
    """Completes static shapes, of which a copied node may know less than a training loop needs."""
    for tensor, other in zip(tensors, like, strict=True):
        if tensor is not None:
            tensor.set_shape(other.shape)


def _refusing_second_derivatives(
    gradients: Gradients, weights: Sequence[tf.Tensor], flag: str
) -> Gradients:
    """Guards the gradients. A tape does not see copied nodes, and would take them for constants."""

    def refuse(*_: tf.Tensor) -> None:
        raise InputError(f"{flag} is a Keras model, of which fedsim has no second derivative.")

    @tf_internals.custom_gradient
    def guard(values: Tensors, _weights: Tensors) -> tuple[Tensors, Callable[..., None]]:
        return values, refuse

    existing = [gradient for gradient in gradients if gradient is not None]
    guarded = iter(guard(existing, list(weights)))
    return [None if gradient is None else next(guarded) for gradient in gradients]


def _nonzero(weight: np.ndarray) -> np.ndarray:
    """Replaces a weight that is all zeros, which would hide from a trial all layers before it."""
    if weight.any():
        return weight
    return np.linspace(0.01, 0.1, weight.size, dtype=np.float32).reshape(weight.shape)


def _is_close(found: np.ndarray | tf.Tensor, expected: tf.Tensor) -> bool:
    return bool(np.abs(found - expected).max() <= _RELATIVE_TOLERANCE * np.abs(expected).max())
