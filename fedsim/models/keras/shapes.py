"""Fits the shape of a task's examples to a Keras model's input, and its output to the task's."""

import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from fedsim.base.errors import InputError
from fedsim.base.task import Task
from fedsim.models.keras.network import Network

_KEEPS_VALUES = ("Cast", "EnsureShape", "ExpandDims", "Identity", "Reshape", "Squeeze")


class Outputs(NamedTuple):
    """A model's outputs in the task's shape, taken before its last softmax or sigmoid, if any."""

    tensor: tf.Tensor
    activation: str | None  # "Softmax" or "Sigmoid", if the tensor was taken before one.


class Shapes:
    """Reshapes examples and outputs, and refuses a model whose shapes cannot suit the task.

    Attributes:
      examples_spec: A batch of examples as the model gets them: tokens, or else floats, even for
        pixels.
      takes_integers: Whether the model declares that its input is of integers.
      output_width: The length of the outputs' last axis. One output may stand for two classes.
    """

    def __init__(self, network: Network, task: Task, flag: str):
        self._task = task
        self._flag = flag
        dtype = "float32" if task.input_dtype == "uint8" else task.input_dtype
        self.examples_spec = tf.TensorSpec([None, *task.input_shape], dtype)
        self.output_width = task.num_outputs
        self.takes_integers = False
        self._input_shape = task.input_shape

        inputs = getattr(network.model, "inputs", None) or []  # A subclassed model has none.
        if len(inputs) > 1:
            raise InputError(f"{flag} has {len(inputs)} inputs. Give it one, for an example.")
        if inputs:
            declared = tf.TensorSpec(inputs[0].shape, inputs[0].dtype)
            self.takes_integers = declared.dtype.is_integer
            if not declared.shape[1:].is_compatible_with(task.input_shape):
                self._input_shape = self._reshaped_to(tuple(declared.shape[1:]))

    def trial_examples(self, count: int) -> np.ndarray:
        """Returns made-up examples, on which to try the model: tokens, or floats of 0 to 1."""
        task = self._task
        values = np.random.default_rng(0).random((count, *task.input_shape))
        if task.input_dtype == "int32":
            values *= task.num_outputs
            values.flat[0] = task.num_outputs - 1  # An embedding may be too small for this token.
        return values.astype(self.examples_spec.dtype.name)

    def model_inputs(self, x: tf.Tensor) -> tf.Tensor:
        """Returns a batch of the task's examples in the shape that the model takes."""
        if x.shape[1:] == self._input_shape:
            return x
        return tf.reshape(x, [-1, *self._input_shape])

    def learn_outputs(self, returned: object, num_examples: int) -> None:
        """Checks and notes the shape of an eager call's result, of which a trace may know less."""
        tensor = self._only_tensor(returned)
        if tensor.shape[:1] != [num_examples]:
            raise InputError(
                f"{self._flag} gives outputs of shape {tuple(tensor.shape)} for {num_examples} "
                "examples. Keep the examples on the first axis."
            )
        is_binary = self._task.kind == "classification" and self._task.num_outputs == 2
        if is_binary and tensor.shape[1:].num_elements() == 1:
            self.output_width = 1
        self._check_output_shape(tuple(tensor.shape[1:]))

    def task_outputs(self, returned: object) -> Outputs:
        """Returns a traced call's result in the shape that the task needs."""
        tensor = self._only_tensor(returned)
        if tensor.shape[1:].is_fully_defined():
            self._check_output_shape(tuple(tensor.shape[1:]))
        activation = None if self._task.kind == "regression" else self._last_activation(tensor)
        if activation:  # As Keras's losses do, go back to before it, which is more exact.
            tensor = activation.inputs[0]
        if not tensor.shape[1:].is_fully_defined() or tensor.shape[1:] != self._output_shape:
            tensor = tf.reshape(tensor, [-1, *self._output_shape])
        return Outputs(tf.cast(tensor, tf.float32), activation.type if activation else None)

    @property
    def _output_shape(self) -> tuple[int, ...]:
        if self._task.kind == "text":
            return (*self._task.input_shape, self.output_width)
        return (self.output_width,)

    def _reshaped_to(self, declared: tuple[int, ...]) -> tuple[int, ...]:
        """Allows what cannot scramble an example: axes of 1, and to or from a flat vector."""
        data_shape = self._task.input_shape
        data_axes = _without_ones(data_shape)
        model_axes = _without_ones(declared)
        if None in declared:
            if len(data_axes) == len(model_axes):
                lengths = iter(data_axes)
                filled = tuple(1 if length == 1 else next(lengths) for length in declared)
                if tf.TensorShape(declared).is_compatible_with(filled):
                    return filled
        elif math.prod(declared) == math.prod(data_shape):
            is_either_flat = min(len(data_axes), len(model_axes)) == 1
            if data_axes == model_axes or is_either_flat:
                return declared
        raise InputError(
            f"{self._flag} takes examples of shape {declared}, but the data's are {data_shape}. "
            "Let the function take the task, and use keras.Input(task.input_shape)."
        )

    def _only_tensor(self, returned: object) -> tf.Tensor:
        parts = tf.nest.flatten(returned)
        if len(parts) != 1 or not isinstance(parts[0], tf.Tensor):
            raise InputError(
                f"{self._flag} returns a {type(returned).__name__}. Return one tensor."
            )
        (tensor,) = parts
        if not tensor.dtype.is_floating:
            raise InputError(
                f"{self._flag} returns {tensor.dtype.name}, which has no gradient. Return floats."
            )
        return tensor

    def _check_output_shape(self, shape: tuple[int, ...]) -> None:
        kind = self._task.kind
        if kind == "regression" and math.prod(shape) == self.output_width:
            return
        if _without_ones(shape) == _without_ones(self._output_shape):
            return
        advice = "End it with Dense(task.num_outputs)"
        if kind == "text":
            advice += ", after recurrent layers with return_sequences=True"
        raise InputError(
            f"{self._flag} gives outputs of shape {shape} for an example, but this {kind} task "
            f"needs {self._output_shape}. {advice}."
        )

    def _last_activation(self, tensor: tf.Tensor) -> tf.Operation | None:
        """Finds a softmax or sigmoid after which no value changes. Probing finds all others."""
        if not tf.is_symbolic_tensor(tensor):
            return None
        while tensor.op.type in _KEEPS_VALUES and tensor.op.inputs[0].dtype.is_floating:
            tensor = tensor.op.inputs[0]
        is_over_classes = tensor.op.type == "Softmax" and tensor.shape[-1:] == [self.output_width]
        if is_over_classes or tensor.op.type == "Sigmoid":
            return tensor.op
        return None


def _without_ones(shape: tuple[int, ...]) -> list[int]:
    return [length for length in shape if length != 1]
