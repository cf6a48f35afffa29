"""Fits the shape of a task's examples to a Keras model's input, and its output to the task's."""

import math
from typing import Any

import numpy as np
import tensorflow as tf

from fedsim.base.errors import InputError
from fedsim.base.task import Task
from fedsim.models.keras.network import Network

_KEEPS_VALUES = ("Cast", "EnsureShape", "ExpandDims", "Identity", "Reshape", "Squeeze")


class Fitting:
    """Its examples are as the model gets them: tokens, or else floats, pixels included."""

    def __init__(self, network: Network, task: Task, flag: str):
        self._task = task
        self._flag = flag
        self._shape = task.input_shape
        self.width = task.num_outputs  # Of the outputs. One may stand for two classes.
        dtype = "float32" if task.input_dtype == "uint8" else task.input_dtype
        self.spec = tf.TensorSpec([None, *task.input_shape], dtype)
        inputs = getattr(network.model, "inputs", None) or []
        declared = [tf.TensorSpec(one.shape, one.dtype) for one in inputs]
        if len(declared) > 1:
            raise InputError(f"{flag} has {len(declared)} inputs. Give it one, for an example.")
        if declared and not declared[0].shape[1:].is_compatible_with(self._shape):
            self._shape = self._reshaped(tuple(declared[0].shape[1:]))
        self.takes_integers = any(one.dtype.is_integer for one in declared)

    def examples(self, count: int) -> np.ndarray:
        """Returns made-up examples, on which to try the model: tokens, or floats of 0 to 1."""
        task = self._task
        values = np.random.default_rng(0).random((count, *task.input_shape))
        if task.input_dtype == "int32":
            values *= task.num_outputs
            values.flat[0] = task.num_outputs - 1  # An embedding may be too small for it.
        return values.astype(self.spec.dtype.name)

    def _reshaped(self, wanted: tuple[int, ...]) -> tuple[int, ...]:
        """Allows what cannot scramble an example: axes of 1, and to or from a flat vector."""
        ours = _without_ones(self._shape)
        theirs = _without_ones(wanted)
        if None in wanted and len(ours) == len(theirs):
            lengths = iter(ours)
            filled = tuple(1 if length == 1 else next(lengths) for length in wanted)
            if tf.TensorShape(wanted).is_compatible_with(filled):
                return filled
        same_size = None not in wanted and math.prod(wanted) == math.prod(self._shape)
        if same_size and (ours == theirs or min(len(ours), len(theirs)) == 1):
            return wanted
        raise InputError(
            f"{self._flag} takes examples of shape {wanted}, but the data's are {self._shape}. "
            "Let the function take the task, and use keras.Input(task.input_shape)."
        )

    def inputs(self, x: tf.Tensor) -> tf.Tensor:
        return x if x.shape[1:] == self._shape else tf.reshape(x, [-1, *self._shape])

    def learn_outputs(self, found: Any, count: int) -> None:
        """Takes what the model returned for so many examples. A trace may know less of it."""
        tensor = self._only_tensor(found)
        if tensor.shape[:1] != [count]:
            raise InputError(
                f"{self._flag} gives outputs of shape {tuple(tensor.shape)} for {count} examples. "
                "Keep the examples on the first axis."
            )
        is_of_two = self._task.kind == "classification" and self._task.num_outputs == 2
        if is_of_two and tensor.shape[1:].num_elements() == 1:
            self.width = 1
        self._check_shape(tuple(tensor.shape[1:]))

    def outputs(self, found: Any) -> tuple[tf.Tensor, str | None]:
        """Returns the outputs, or what goes into a last softmax or sigmoid, and then its name."""
        tensor = self._only_tensor(found)
        if tensor.shape[1:].is_fully_defined():
            self._check_shape(tuple(tensor.shape[1:]))
        activation = None if self._task.kind == "regression" else self._last_activation(tensor)
        if activation:  # As Keras's losses do, go back to before it, which is more exact.
            tensor = activation.inputs[0]
        if not tensor.shape[1:].is_fully_defined() or tensor.shape[1:] != self._wanted:
            tensor = tf.reshape(tensor, [-1, *self._wanted])
        return tf.cast(tensor, tf.float32), activation.type if activation else None

    @property
    def _wanted(self) -> tuple[int, ...]:
        return (*(self._task.input_shape if self._task.kind == "text" else ()), self.width)

    def _only_tensor(self, found: Any) -> tf.Tensor:
        parts = tf.nest.flatten(found)
        if len(parts) != 1 or not isinstance(parts[0], tf.Tensor):
            raise InputError(f"{self._flag} returns a {type(found).__name__}. Return one tensor.")
        if not parts[0].dtype.is_floating:
            raise InputError(
                f"{self._flag} returns {parts[0].dtype.name}, which has no gradient. Return floats."
            )
        return parts[0]

    def _check_shape(self, shape: tuple[int, ...]) -> None:
        task = self._task
        if task.kind == "regression" and math.prod(shape) == self.width:
            return
        if _without_ones(shape) != _without_ones(self._wanted):
            more = ", after recurrent layers with return_sequences=True" * (task.kind == "text")
            raise InputError(
                f"{self._flag} gives outputs of shape {shape} for an example, but this "
                f"{task.kind} task needs {self._wanted}. End it with Dense(task.num_outputs){more}."
            )

    def _last_activation(self, tensor: tf.Tensor) -> Any:
        """Returns the operation, if nothing after it changes a value. Probing finds all others."""
        if not tf.is_symbolic_tensor(tensor):
            return None
        while tensor.op.type in _KEEPS_VALUES and tensor.op.inputs[0].dtype.is_floating:
            tensor = tensor.op.inputs[0]
        is_over_classes = tensor.op.type == "Softmax" and tensor.shape[-1:] == [self.width]
        return tensor.op if is_over_classes or tensor.op.type == "Sigmoid" else None


def _without_ones(shape: tuple[int, ...]) -> list[int]:
    return [length for length in shape if length != 1]
