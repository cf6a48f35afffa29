"""Feeds a task's examples to a Keras model: whole, or in parts to inputs that bear their names."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from fedsim.base.errors import InputError, did_you_mean
from fedsim.base.task import NamedInput, Task
from fedsim.models.keras import matching
from fedsim.models.keras.matching import listed, without_ones
from fedsim.models.keras.network import ModelInputs, Network


class Feed(NamedTuple):
    """One input of the model, and what it gets."""

    name: str
    parts: tuple[NamedInput, ...]  # Joined in this order. Without any, it gets the whole example.
    shape: tuple[int, ...]
    takes_integers: bool

    @property
    def pixels(self) -> slice | None:
        """Where its images lie in a flat example, if it gets one named array of them."""
        if [part.form for part in self.parts] != ["pixels"]:
            return None
        return slice(self.parts[0].start, self.parts[0].end)


class Inputs:
    """Decides what each input gets, and refuses a model whose inputs cannot suit the task.

    Attributes:
      examples_spec: A batch of examples as a trace gets them: tokens, or else floats, even for
        pixels.
      feeds: The model's inputs, in its own order.
      is_dict: Whether the model takes them as a dict.
      notes: Sentences that tell the user which input gets what.
    """

    def __init__(self, network: Network, task: Task, flag: str, as_dict: bool = False):
        """`as_dict` gives every named part to a subclassed model, which declares no inputs."""
        self._task = task
        self._flag = flag
        dtype = "float32" if task.input_dtype == "uint8" else task.input_dtype
        self.examples_spec = tf.TensorSpec([None, *task.input_shape], dtype)
        self.is_dict = as_dict or network.takes_dict
        self.notes: list[str] = []

        declared = network.declared_inputs()
        self._refuse_strings(declared)
        if as_dict:
            self.feeds = [Feed(part.name, (part,), part.shape, False) for part in task.inputs]
            self.notes.append(f"It gets a dict of: {listed(self._names)}.")
        elif not declared:
            self.feeds = [Feed("", (), task.input_shape, False)]
        elif len(declared) > 1 or self._is_for_one_part(*declared.items()):
            self.feeds = self._feeds_by_name(declared)
        else:
            self.feeds = [self._whole_feed(*declared.items())]

    @property
    def takes_integers(self) -> bool:
        """Whether the model declares that it takes the whole example as integers."""
        return all(feed.takes_integers for feed in self.feeds)

    def trial_examples(self, count: int) -> np.ndarray:
        """Returns made-up examples, on which to try the model: tokens, or floats of 0 to 1."""
        task = self._task
        values = np.random.default_rng(0).random((count, *task.input_shape))
        if task.input_dtype == "int32":
            num_tokens = task.vocabulary_size or task.num_outputs
            values *= num_tokens
            values.flat[0] = num_tokens - 1  # An embedding may be too small for this token.
        return values.astype(self.examples_spec.dtype.name)

    def for_model(self, x: tf.Tensor) -> ModelInputs:
        """Returns a batch of the task's examples as the model takes it."""
        tensors = {feed.name: _taken(x, feed) for feed in self.feeds}
        if self.is_dict:
            return tensors
        return list(tensors.values()) if len(tensors) > 1 else tensors[self.feeds[0].name]

    @property
    def _names(self) -> list[str]:
        return [part.name for part in self._task.inputs]

    def _refuse_strings(self, declared: dict[str, tf.TensorSpec]) -> None:
        for name, spec in declared.items():
            if spec.dtype == tf.string:
                raise InputError(
                    f'{self._flag}: the input "{name}" takes strings, but fedsim turns texts into '
                    "tokens and categories into one-hot vectors itself. Let it take those."
                )

    def _is_for_one_part(self, only_input: tuple[str, tf.TensorSpec]) -> bool:
        name, spec = only_input
        fits_whole = _fitted(spec, self._task.input_shape) is not None
        return not fits_whole and matching.find(name, self._names) is not None

    def _whole_feed(self, only_input: tuple[str, tf.TensorSpec]) -> Feed:
        name, spec = only_input
        shape = _fitted(spec, self._task.input_shape)
        if shape is None:
            fix = "Let the function take the task, and use keras.Input(task.input_shape)"
            if self._names:
                fix += f", or name the input as one of: {listed(self._names)}"
            raise InputError(
                f"{self._flag} takes examples of shape {tuple(spec.shape[1:])}, but the data's "
                f"are {self._task.input_shape}. {fix}.{did_you_mean(name, self._names)}"
            )
        return Feed(name, (), shape, spec.dtype.is_integer)

    def _feeds_by_name(self, declared: dict[str, tf.TensorSpec]) -> list[Feed]:
        """An input gets the part of its name. One input may instead get all that are left."""
        parts = self._task.inputs
        if not parts:
            raise InputError(
                f"{self._flag} has {len(declared)} inputs, but the data has no named columns or "
                "arrays to feed them from. Give it one input, for an example."
            )
        indices = {name: matching.find(name, self._names) for name in declared}
        unmatched = [name for name, index in indices.items() if index is None]
        remaining = tuple(part for i, part in enumerate(parts) if i not in indices.values())
        if len(unmatched) > 1 or (unmatched and not remaining):
            raise self._unknown(unmatched, "Only one input may take what the others leave.")

        feeds = []
        for name, index in indices.items():
            if index is None:
                feeds.append(self._remaining_feed(name, declared[name], remaining))
            else:
                feeds.append(self._named_feed(name, declared[name], parts[index]))
        if named := [parts[index].name for index in indices.values() if index is not None]:
            self.notes.append(f"These go to the inputs of their names: {listed(named)}.")
        if remaining:
            taker = f'The input "{unmatched[0]}" gets' if unmatched else "No input gets"
            self.notes.append(f"{taker} the rest: {listed([part.name for part in remaining])}.")
        return feeds

    def _named_feed(self, name: str, spec: tf.TensorSpec, part: NamedInput) -> Feed:
        shape = _fitted(spec, part.shape)
        if shape is None:
            form = "a one-hot vector of its categories, " if part.form == "one_hot" else ""
            raise InputError(
                f'{self._flag}: the input "{name}" has the shape {tuple(spec.shape[1:])}, but the '
                f'data\'s "{part.name}" is {form}of shape {part.shape}. Give the input that shape.'
            )
        return Feed(name, (part,), shape, spec.dtype.is_integer)

    def _remaining_feed(
        self, name: str, spec: tf.TensorSpec, remaining: tuple[NamedInput, ...]
    ) -> Feed:
        width = sum(part.end - part.start for part in remaining)
        data_shape = remaining[0].shape if len(remaining) == 1 else (width,)
        shape = _fitted(spec, data_shape)
        if shape is None:
            raise self._unknown(
                [name],
                f"To take what the other inputs leave, it needs the shape {data_shape}, not "
                f"{tuple(spec.shape[1:])}.",
            )
        return Feed(name, remaining, shape, spec.dtype.is_integer)

    def _unknown(self, names: Sequence[str], rule: str) -> InputError:
        quoted = " or ".join(f'"{name}"' for name in names)
        hints = "".join(did_you_mean(name, self._names) for name in names)
        return InputError(
            f"{self._flag}: the data has no column or array for the input {quoted}. It has: "
            f"{listed(self._names)}. {rule}{hints}"
        )


def _fitted(declared: tf.TensorSpec, data_shape: tuple[int, ...]) -> tuple[int, ...] | None:
    """Returns the shape in which an input takes such data, or None if it cannot.

    It allows what cannot scramble an example: axes of 1, and to or from a flat vector.
    """
    if declared.shape[1:].is_compatible_with(data_shape):
        return data_shape
    model_shape = tuple(declared.shape[1:])
    data_axes = without_ones(data_shape)
    model_axes = without_ones(model_shape)
    if None in model_shape:
        if len(data_axes) != len(model_axes):
            return None
        lengths = iter(data_axes)
        filled = tuple(1 if length == 1 else next(lengths) for length in model_shape)
        return filled if declared.shape[1:].is_compatible_with(filled) else None
    if math.prod(model_shape) != math.prod(data_shape):
        return None
    is_either_flat = min(len(data_axes), len(model_axes)) == 1
    return model_shape if data_axes == model_axes or is_either_flat else None


def _taken(x: tf.Tensor, feed: Feed) -> tf.Tensor:
    if feed.parts:
        x = tf.concat([x[:, start:end] for start, end in _spans(feed.parts)], axis=1)
    return x if x.shape[1:] == feed.shape else tf.reshape(x, [-1, *feed.shape])


def _spans(parts: Sequence[NamedInput]) -> list[tuple[int, int]]:
    """Joins neighbouring parts, so that a thousand columns need not be a thousand operations."""
    spans: list[tuple[int, int]] = []
    for part in parts:
        if spans and spans[-1][1] == part.start:
            spans[-1] = (spans[-1][0], part.end)
        else:
            spans.append((part.start, part.end))
    return spans
