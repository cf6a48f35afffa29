"""Finds each of a task's targets among a Keras model's outputs, and fits their shapes to it."""

import dataclasses
import math
from collections.abc import Mapping
from typing import NamedTuple

import tensorflow as tf

from fedsim.base.errors import InputError, did_you_mean
from fedsim.base.task import Head, Task
from fedsim.models.keras import matching
from fedsim.models.keras.matching import listed, without_ones
from fedsim.models.keras.network import Network

_KEEPS_VALUES = ("Cast", "EnsureShape", "ExpandDims", "Identity", "Reshape", "Squeeze")


class Output(NamedTuple):
    """What the model returns for one target.

    Attributes:
      head: The target. That of a task with no other has no name.
      position: Which of the model's tensors holds it.
      columns: Where it lies in a trace's outputs. One column may stand for two classes.
      flag: Names the model, and this output if there are several, in a message.
    """

    head: Head
    position: int
    columns: slice
    flag: str

    @property
    def width(self) -> int:
        return self.columns.stop - self.columns.start

    @property
    def shape(self) -> tuple[int, ...]:
        """Its shape for one example."""
        task = self.head.task
        return (*task.input_shape, self.width) if task.kind == "text" else (self.width,)


class Joined(NamedTuple):
    """A model's outputs in one tensor, each taken before its last softmax or sigmoid, if any."""

    tensor: tf.Tensor
    activations: list[str | None]  # For each output, the "Softmax" or "Sigmoid" that it precedes.


class Outputs:
    """Learns a model's outputs from one call, and refuses those that cannot suit the task.

    Attributes:
      by_target: An entry for each target, in the task's order.
      names: The names by which Keras knows each of the model's tensors, in the model's order.
      is_one_for_all: Whether one tensor holds the outputs of several targets, side by side.
    """

    def __init__(
        self, network: Network, returned: object, num_examples: int, task: Task, flag: str
    ):
        """`returned` is the result of an eager call, of whose shapes a trace may know less."""
        self._task = task
        self._flag = flag
        tensors = self._tensors(returned)
        for tensor in tensors:
            if tensor.shape[:1] != [num_examples]:
                raise InputError(
                    f"{flag} gives outputs of shape {tuple(tensor.shape)} for {num_examples} "
                    "examples. Keep the examples on the first axis."
                )
        self.names = _names_of(network, returned)
        self.is_one_for_all = bool(task.heads) and len(tensors) == 1
        if self.is_one_for_all:
            self.by_target = self._side_by_side(tensors[0])
        else:
            self.by_target = self._one_each(tensors)

    def joined(self, returned: object) -> Joined:
        """Returns a traced call's result in the order and the shapes that the task needs."""
        tensors = self._tensors(returned)
        if self.is_one_for_all:
            tensor = _as_floats(tensors[0], (self._task.num_outputs,))
            return Joined(tensor, [None] * len(self.by_target))
        parts = []
        activations = []
        for output in self.by_target:
            tensor = tensors[output.position]
            if tensor.shape[1:].is_fully_defined():
                _check_shape(output, tuple(tensor.shape[1:]))
            activation = _last_activation(output, tensor)
            if activation:  # As Keras's losses do, go back to before it, which is more exact.
                tensor = activation.inputs[0]
            parts.append(_as_floats(tensor, output.shape))
            activations.append(activation.type if activation else None)
        return Joined(tf.concat(parts, axis=1) if len(parts) > 1 else parts[0], activations)

    def _tensors(self, returned: object) -> list[tf.Tensor]:
        tensors = tf.nest.flatten(returned)
        if not tensors or not all(isinstance(tensor, tf.Tensor) for tensor in tensors):
            raise InputError(
                f"{self._flag} returns a {type(returned).__name__}. Return one tensor for each "
                "target."
            )
        for tensor in tensors:
            if not tensor.dtype.is_floating:
                raise InputError(
                    f"{self._flag} returns {tensor.dtype.name}, which has no gradient. Return "
                    "floats."
                )
        return tensors

    def _side_by_side(self, tensor: tf.Tensor) -> list[Output]:
        task = self._task
        shape = tuple(tensor.shape[1:])
        if without_ones(shape) != [task.num_outputs]:
            raise InputError(
                f"{self._flag} has one output, of shape {shape}, but there are several targets. "
                f"{_advice_on_names(task.heads)} Or end it with Dense(task.num_outputs)."
            )
        return [Output(head, 0, head.outputs, self._flag_for(head)) for head in task.heads]

    def _one_each(self, tensors: list[tf.Tensor]) -> list[Output]:
        if len(tensors) == 1:
            labels = slice(0, math.prod(self._task.label_shape))
            heads = [Head("", self._task, labels, slice(0, self._task.num_outputs))]
            positions = [0]
        else:
            heads = self._task.heads or _labels_as_heads(self._task)
            positions = self._positions_by_name(heads)

        outputs = []
        start = 0
        for head, position in zip(heads, positions, strict=True):
            shape = tuple(tensors[position].shape[1:])
            width = 1 if head.task.is_binary and math.prod(shape) == 1 else head.task.num_outputs
            outputs.append(
                Output(head, position, slice(start, start + width), self._flag_for(head))
            )
            _check_shape(outputs[-1], shape)
            start += width
        return outputs

    def _positions_by_name(self, heads: list[Head]) -> list[int]:
        if not heads:
            raise InputError(
                f"{self._flag} has {len(self.names)} outputs, but the data has one target. Return "
                "one tensor, or name several targets in --label_column."
            )
        targets = [head.name for head in heads]
        positions = {}
        for position, (name, *_) in enumerate(self.names):
            index = matching.find(name, targets)
            if index is None or index in positions:
                raise InputError(
                    f'{self._flag}: the data has no target for the output "{name}". '
                    f"{_advice_on_names(heads)}{did_you_mean(name, targets)}"
                )
            positions[index] = position
        if missing := [name for index, name in enumerate(targets) if index not in positions]:
            raise InputError(
                f"{self._flag} has no output for {listed(missing)}. {_advice_on_names(heads)}"
            )
        return [positions[index] for index in range(len(heads))]

    def _flag_for(self, head: Head) -> str:
        return f'{self._flag} (for "{head.name}")' if head.name else self._flag


def _names_of(network: Network, returned: object) -> list[list[str]]:
    """Names each tensor by its key in a dict, by its layer, and else by its position."""
    count = len(tf.nest.flatten(returned))
    is_flat_dict = isinstance(returned, Mapping) and len(returned) == count
    keys = sorted(returned) if is_flat_dict else []  # type: ignore[call-overload]
    layer_names = getattr(network.model, "output_names", None) or []
    sources = [names for names in (keys, layer_names) if len(names) == count]
    return [[str(names[i]) for names in sources] or [f"output_{i + 1}"] for i in range(count)]


def _labels_as_heads(task: Task) -> list[Head]:
    """Lets each label of a `multi_label` task have an output of its own."""
    if task.kind != "multi_label":
        return []
    one_label = dataclasses.replace(task, num_outputs=1)
    places = [slice(index, index + 1) for index in range(len(task.classes))]
    return [
        Head(name, one_label, place, place)
        for name, place in zip(task.classes, places, strict=True)
    ]


def _advice_on_names(heads: list[Head]) -> str:
    return (
        f"Give it an output for each of: {listed([head.name for head in heads])}. Name its last "
        "layers so, or return a dict with those keys."
    )


def _check_shape(output: Output, shape: tuple[int, ...]) -> None:
    task = output.head.task
    if task.kind == "regression" and math.prod(shape) == output.width:
        return
    if without_ones(shape) == without_ones(output.shape):
        return
    advice = f"End it with Dense({task.num_outputs if output.head.name else 'task.num_outputs'})"
    if task.kind == "text":
        advice += ", after recurrent layers with return_sequences=True"
    elif task.vocabulary_size and len(shape) > 1:
        advice += ", after a layer that sums up the tokens, such as GlobalAveragePooling1D"
    raise InputError(
        f"{output.flag} gives outputs of shape {shape} for an example, but this {task.kind} task "
        f"needs {output.shape}. {advice}."
    )


def _as_floats(tensor: tf.Tensor, shape: tuple[int, ...]) -> tf.Tensor:
    if not tensor.shape[1:].is_fully_defined() or tensor.shape[1:] != shape:
        tensor = tf.reshape(tensor, [-1, *shape])
    return tf.cast(tensor, tf.float32)


def _last_activation(output: Output, tensor: tf.Tensor) -> tf.Operation | None:
    """Finds a softmax or sigmoid after which no value changes. Probing finds all others."""
    if output.head.task.kind == "regression" or not tf.is_symbolic_tensor(tensor):
        return None
    while tensor.op.type in _KEEPS_VALUES and tensor.op.inputs[0].dtype.is_floating:
        tensor = tensor.op.inputs[0]
    is_over_classes = tensor.op.type == "Softmax" and tensor.shape[-1:] == [output.width]
    if is_over_classes or tensor.op.type == "Sigmoid":
        return tensor.op
    return None
