"""Fits a task's examples to a Keras model's input, and its output to the task's loss."""

import math
from typing import Any

import numpy as np
import tensorflow as tf

from fedsim.base.errors import InputError
from fedsim.base.task import Task
from fedsim.models import layers
from fedsim.models.keras.network import Network


class Fitting:
    def __init__(self, network: Network, task: Task, flag: str):
        self._task = task
        self._flag = flag
        self._shape = task.input_shape
        self.spec = tf.TensorSpec([None, *task.input_shape], task.input_dtype)
        inputs = getattr(network.model, "inputs", None) or []
        declared = [tf.TensorSpec(one.shape, one.dtype) for one in inputs]
        if len(declared) > 1:
            raise InputError(f"{flag} has {len(declared)} inputs. Give it one, for an example.")
        if declared and not declared[0].shape[1:].is_compatible_with(self._shape):
            self._shape = self._reshaped(tuple(declared[0].shape[1:]))
        self._scales_pixels = any(one.dtype == tf.uint8 for one in declared) or any(
            np.max(layer.scale) < 0.1 for layer in network.rescalings()
        )

    def examples(self, count: int) -> tf.Tensor:
        """Returns made-up examples of the task, on which to try the model."""
        task = self._task
        top = {"int32": task.num_outputs, "uint8": 256}.get(task.input_dtype, 1)
        values = np.random.default_rng(0).random((count, *task.input_shape)) * top
        return tf.constant(values.astype(task.input_dtype))

    def _reshaped(self, wanted: tuple[int, ...]) -> tuple[int, ...]:
        """Allows what cannot scramble an example: axes of 1, and to or from a flat vector."""
        ours, theirs = ([n for n in shape if n != 1] for shape in (self._shape, wanted))
        same_size = None not in wanted and math.prod(wanted) == math.prod(self._shape)
        if same_size and (ours == theirs or min(len(ours), len(theirs)) == 1):
            return wanted
        raise InputError(
            f"{self._flag} takes examples of shape {wanted}, but the data's are {self._shape}. "
            "Let the function take the task, and use keras.Input(task.input_shape)."
        )

    def inputs(self, x: tf.Tensor) -> tf.Tensor:
        if x.dtype == tf.uint8:
            x = tf.cast(x, tf.float32) if self._scales_pixels else layers.as_float(x)
        return x if x.shape[1:] == self._shape else tf.reshape(x, [-1, *self._shape])

    def outputs(self, found: Any) -> tuple[tf.Tensor, bool]:
        """Returns the outputs, and whether they are those before a last softmax or sigmoid."""
        task = self._task
        if not isinstance(found, tf.Tensor):
            raise InputError(f"{self._flag} returns a {type(found).__name__}. Return one tensor.")
        wanted = (*(task.input_shape if task.kind == "text" else ()), task.num_outputs)
        shape = tuple(found.shape[1:])
        if task.kind == "regression" and None not in shape and math.prod(shape) == wanted[0]:
            return tf.reshape(found, [-1, *wanted]), False
        binary = task.kind == "classification" and wanted == (2,) and shape == (1,)
        if not binary and not found.shape[1:].is_compatible_with(wanted):
            more = ", after recurrent layers with return_sequences=True" * (task.kind == "text")
            raise InputError(
                f"{self._flag} gives outputs of shape {shape} for an example, but this "
                f"{task.kind} task needs {wanted}. End it with Dense(task.num_outputs){more}."
            )
        # As Keras's losses do, go back to before a last activation, which is more exact.
        behind_activation = found.op.type in ("Softmax", "Sigmoid")
        if behind_activation:
            found = found.op.inputs[0]
        return tf.pad(found, [[0, 0], [1, 0]]) if binary else found, behind_activation
