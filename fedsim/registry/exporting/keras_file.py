"""A generation as a .keras file, which holds nothing but Keras's own layers and operations."""

from pathlib import Path

import numpy as np
import tensorflow as tf
import tf_keras

from fedsim.base.model import Model
from fedsim.base.task import Task
from fedsim.data.encoding.description import Description
from fedsim.models.cropping import Cropped
from fedsim.models.keras import versions
from fedsim.models.keras.adapter import KerasModel
from fedsim.models.keras.inputs import Feed
from fedsim.models.keras.network import EitherModel
from fedsim.models.keras.outputs import Output
from fedsim.registry.exporting.array_form import ArrayForm, Scale
from fedsim.registry.exporting.raw_layers import Keras, RawForm, Tensor, standardising
from fedsim.training.outputs.personal_models import Weights

_SMALLEST_PROBABILITY = 1e-30
_TOLERANCE = 1e-3


class MismatchError(Exception):
    """Keras's own layers would answer otherwise than the model that was trained."""


def takes_one_array(model: Model) -> bool:
    """Returns whether the Keras model has one input, which gets the whole example."""
    adapter = _adapter_of(model)
    if adapter is None:
        return True
    inputs = adapter.built.inputs
    return not any(feed.parts for feed in inputs.feeds)


def in_array_form(model: Model, network: EitherModel, form: ArrayForm, task: Task) -> EitherModel:
    """Returns the network between the layers that scale, in its own version of Keras."""
    if not (form.inputs or form.outputs):
        return network
    keras = versions.keras_of(network)
    adapter = _adapter_of(model)
    shape = adapter.built.inputs.feeds[0].shape if adapter else task.input_shape
    before = []
    dtype = task.input_dtype
    if form.inputs:
        scale = Scale(*(values.reshape(shape) for values in form.inputs))
        before = standardising(keras.layers, scale, form.input_dtype)
        dtype = form.input_dtype
    elif adapter and dtype == "uint8":  # A Keras model takes pixels in a range of its own.
        dtype = "float32"
    after = []
    if form.outputs:
        after = [keras.layers.Rescaling(task.target_scale, task.target_mean)]
    # Keras 3 loads a model of Keras 2 only if it has no other within it.
    middle = network.layers if type(network) is tf_keras.Sequential else [network]
    return keras.Sequential([keras.Input(shape, dtype=dtype), *before, *middle, *after])


def in_raw_form(
    model: Model, network: EitherModel, description: Description, weights: Weights
) -> EitherModel:
    """Returns the network between the steps of the raw form, in its own version of Keras."""
    keras = Keras.of(versions.keras_of(network))
    task = Task.from_json(description["task"])
    raw = RawForm(keras, description)

    def answers(x: Tensor) -> dict[str, Tensor]:
        adapter = _adapter_of(model)
        return raw.answers(_logits(keras, adapter, network, x) if adapter else network(x))

    x = keras.module.Input(task.input_shape, dtype=task.input_dtype)
    outputs = keras.module.Input(task.output_shape)
    examples = tf.constant(_trial_examples(task))
    tensors = ([tf.constant(weight) for weight in part] for part in weights)
    expected = tf.function(model.infer, autograph=False)(*tensors, examples)
    _check_alike(
        keras.module.Model(x, answers(x))(examples),
        keras.module.Model(outputs, raw.answers(outputs))(expected),
    )
    return keras.module.Model(raw.inputs, answers(raw.x))


def in_keras_3(network: EitherModel, scratch: Path) -> EitherModel:
    """Returns a built-in model in the version of Keras that users have by default."""
    with versions.backend_blamed("The export"):
        import keras

    versions.save(network, scratch)
    return keras.models.load_model(scratch)


def _adapter_of(model: Model) -> KerasModel | None:
    inner = model.inner if isinstance(model, Cropped) else model
    return inner if isinstance(inner, KerasModel) else None


def _logits(keras: Keras, adapter: KerasModel, network: EitherModel, x: Tensor) -> Tensor:
    """Does what the adapter does around a model that has inputs and outputs of its own."""
    inputs = adapter.built.inputs
    fed = {feed.name: _fed(keras, adapter, feed, x) for feed in inputs.feeds}
    in_order = list(fed.values()) if len(fed) > 1 else fed[inputs.feeds[0].name]
    returned = tf.nest.flatten(network(fed if inputs.is_dict else in_order))
    parts = []
    for output in adapter.built.outputs.by_target:
        values = keras.layers.Flatten()(returned[output.position])
        if adapter.built.outputs.is_one_for_all:
            values = values[:, output.columns]
        kind = adapter.conventions.get(f"outputs/{output.head.name}".removesuffix("/"))
        parts.append(_as_logits(keras, values, kind, output) if kind else values)
    return keras.joined(parts)


def _fed(keras: Keras, adapter: KerasModel, feed: Feed, x: Tensor) -> Tensor:
    if pixels := adapter.conventions.get("pixels"):
        x = keras.layers.Rescaling(1 / 255 if pixels == "0-1" else 1.0)(x)
    if feed.parts:
        x = keras.joined([x[:, part.start : part.end] for part in feed.parts])
    if adapter.conventions.get(f"pixels/{feed.name}") == "0-255":
        x = keras.layers.Rescaling(255.0)(x)
    if tuple(x.shape[1:]) == feed.shape:
        return x
    return keras.layers.Reshape(feed.shape)(x) if feed.shape else x[:, 0]


def _as_logits(keras: Keras, values: Tensor, kind: str, output: Output) -> Tensor:
    def log(probabilities: Tensor) -> Tensor:
        positive = keras.layers.ReLU()(probabilities)
        return keras.log(keras.layers.Rescaling(1.0, _SMALLEST_PROBABILITY)(positive))

    is_of_labels = output.head.task.kind == "multi_label"
    if output.width > 1 and not is_of_labels:
        return log(values) if kind == "probabilities" else values
    if kind != "logits":
        if kind != "probabilities":
            values = keras.layers.Activation("exponential")(values)
        complement = keras.layers.Rescaling(-1.0, 1.0)(values)
        values = keras.layers.Subtract()([log(values), log(complement)])
    # Of two classes with one output, the first has the logit 0.
    return values if is_of_labels else keras.joined([keras.layers.Rescaling(0.0)(values), values])


def _trial_examples(task: Task) -> np.ndarray:
    shape = (8, *task.input_shape)
    values = np.random.default_rng(0).integers(task.vocabulary_size or 256, size=shape)
    return (values / 255 if task.input_dtype == "float32" else values).astype(task.input_dtype)


def _check_alike(found: dict[str, tf.Tensor], expected: dict[str, tf.Tensor]) -> None:
    for name, values in expected.items():
        if values.dtype == tf.float32:
            difference = np.abs(found[name] - values).max()
            if not difference <= _TOLERANCE * np.abs(values).max():
                raise MismatchError
