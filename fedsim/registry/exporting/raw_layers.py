"""The steps before and after a network, in layers and operations that Keras itself can load.

They do in a graph what `data/encoding` and `training/prediction/answers.py` do in NumPy.
"""

import functools
import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, NamedTuple, Self

import numpy as np
import tensorflow as tf
import tf_keras

from fedsim.base.task import Task
from fedsim.data.encoding.description import Description
from fedsim.registry.exporting.array_form import Scale
from fedsim.training.prediction.answers import column, targets_of, typed

Tensor = Any  # A symbolic tensor of either version of Keras.
Operation = Callable[..., Tensor]

_RESERVED = ("", "[UNK]")  # The first two tokens of a `TextVectorization`.


class Keras(NamedTuple):
    """A version of Keras, with the operations that its models can hold."""

    module: ModuleType
    argmax: Operation
    cast: Operation
    equal: Operation
    is_nan: Operation
    log: Operation
    stack: Operation
    take: Operation
    where: Operation

    @classmethod
    def of(cls, module: ModuleType) -> Self:
        if module is tf_keras:
            of_tf = (tf.argmax, tf.cast, tf.equal, tf.math.is_nan, tf.math.log, tf.stack, tf.gather)
            return cls(module, *of_tf, tf.where)
        ops = module.ops
        of_ops = (ops.argmax, ops.cast, ops.equal, ops.isnan, ops.log, ops.stack, ops.take)
        return cls(module, *of_ops, ops.where)

    @property
    def layers(self) -> ModuleType:
        return self.module.layers

    def joined(self, parts: Sequence[Tensor]) -> Tensor:
        """Joins flat tensors side by side."""
        return self.layers.Concatenate()(list(parts)) if len(parts) > 1 else parts[0]


def standardising(layers: ModuleType, scale: Scale, dtype: str) -> list[Callable[[Tensor], Tensor]]:
    """Returns two layers, since one would round a large mean before it subtracts it."""
    rounded = scale.mean.astype(np.float32).astype(np.float64)
    rest = (rounded - scale.mean) / scale.deviation
    return [
        layers.Rescaling(1.0, (-rounded).tolist(), dtype=dtype),
        layers.Rescaling((1 / scale.deviation).tolist(), rest.tolist(), dtype=dtype),
    ]


class RawForm:
    """Makes the symbolic steps of one model.

    Attributes:
      inputs: A dict of columns or arrays. For a text, an image or one array, it is that alone.
      x: Those inputs as the network takes them.
    """

    def __init__(self, keras: Keras, description: Description):
        self._keras = keras
        self._description = description
        self._task = Task.from_json(description["task"])
        self._inputs: dict[str, Tensor] = {}
        self._dtype = "float64" if description["dtype"] == "float64" else "float32"
        [first, *others] = description["inputs"]
        if words := description["words"]:
            tokens = keras.layers.TextVectorization(**words)(self._input(first, "string"))
            self.x = keras.cast(tokens, "int32")
        elif description["form"] == "columns":
            self.x = self._of_columns()
        else:
            self.x = self._of_arrays()
        is_dict = others or description["form"] == "columns"
        self.inputs = self._inputs if is_dict else self._inputs[first]

    def answers(self, outputs: Tensor) -> dict[str, Tensor]:
        """Returns each target's "prediction" and "probability", given the network's outputs."""
        keras = self._keras
        found = {}
        for name, task, _, place in targets_of(self._task):
            own = outputs[:, place]
            if task.kind == "regression":
                values = keras.layers.Rescaling(task.target_scale, task.target_mean)(own)
                found[column("prediction", name)] = values if task.label_shape else values[:, 0]
            elif task.kind == "multi_label":
                found["prediction"] = keras.cast(own > 0, "int32")
                found["probability"] = keras.layers.Activation("sigmoid")(own)
            else:
                found[column("prediction", name)] = self._label(keras.argmax(own, axis=1), task)
                found[column("probability", name)] = keras.layers.Softmax()(own)
        return found

    def _input(self, name: str, dtype: str, shape: Sequence[int] = ()) -> Tensor:
        layer_name = name.replace("/", "_")  # Keras 3 allows no slash there.
        if self._keras.module is tf_keras:  # Its names are also those of a SavedModel's signature.
            layer_name = re.sub(r"^(?![a-z])", "x", re.sub(r"[^a-z0-9_]", "_", name.lower()))
        while layer_name in (tensor.name for tensor in self._inputs.values()):
            layer_name += "_"
        self._inputs[name] = self._keras.module.Input(tuple(shape), dtype=dtype, name=layer_name)
        return self._inputs[name]

    def _of_columns(self) -> Tensor:
        keras = self._keras
        scaling = self._description["scaling"]
        assert scaling
        parts = []
        if scaling["numbers"]:
            columns = [self._input(name, self._dtype) for name in scaling["numbers"]]
            numbers = keras.stack(columns, axis=1)
            means = np.array(scaling["mean"], self._dtype)
            markers = self._description["options"].get("missing_values", [])
            for marker in filter(math.isfinite, map(_as_number, markers)):
                is_marker = keras.equal(numbers, np.array([marker], self._dtype))
                numbers = keras.where(is_marker, means, numbers)
            parts.append(self._scaled(keras.where(keras.is_nan(numbers), means, numbers)))
        parts += [self._one_hot(*entry) for entry in scaling["categories"].items() if entry[1]]
        return keras.joined(parts)

    def _of_arrays(self) -> Tensor:
        keras = self._keras
        arrays = self._description["arrays"]
        parts = []
        for name, shape, form in arrays:
            part = self._input(name, "uint8" if form == "pixels" else self._dtype, shape)
            if len(arrays) > 1:
                part = keras.layers.Rescaling(1 / 255 if form == "pixels" else 1.0)(part)
                part = keras.layers.Flatten()(part)
            parts.append(part)
        x = keras.joined(parts)
        return self._scaled(x) if self._description["scaling"] else x

    def _scaled(self, x: Tensor) -> Tensor:
        scaling = self._description["scaling"]
        assert scaling
        if scaling["deviation"] is not None:
            scale = Scale(*(np.reshape(scaling[name], x.shape[1:]) for name in Scale._fields))
            steps = standardising(self._keras.layers, scale, self._dtype)
            x = functools.reduce(lambda value, step: step(value), steps, x)
        return self._keras.cast(x, "float32")

    def _one_hot(self, name: str, categories: list[str]) -> Tensor:
        """A category that is missing or new is all zeros."""
        keras = self._keras
        with np.errstate(over="ignore"):
            numbers = np.array([_as_number(word) for word in categories], np.float32)
        if np.isfinite(numbers).all() and len(set(numbers)) == len(numbers):
            is_each = keras.equal(self._input(name, "float32")[:, None], numbers)
            return keras.cast(is_each, "float32")
        matching = self._description["matching"][name]
        codes = _codes_of_spellings(categories, matching)
        to_token = keras.layers.TextVectorization(
            standardize="lower" if matching == "case" else None,
            split=None,
            output_sequence_length=1,
            vocabulary=[*_RESERVED, *codes],
        )
        code_of_token = np.array([-1] * len(_RESERVED) + list(codes.values()), np.int32)
        code = keras.take(code_of_token, to_token(self._input(name, "string")[:, None]))
        return keras.cast(keras.equal(code, np.arange(len(categories), dtype=np.int32)), "float32")

    def _label(self, index: Tensor, task: Task) -> Tensor:
        labels = typed(task.classes)
        if labels.dtype != object:
            return self._keras.take(labels, index)
        return self._keras.layers.StringLookup(
            vocabulary=list(task.classes), invert=True, num_oov_indices=0
        )(index)


def _as_number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _codes_of_spellings(categories: list[str], matching: str) -> dict[str, int]:
    """Lists the usual ways to write each category, since Keras can only lower ASCII letters."""
    codes = {word: code for code, word in enumerate(categories)}
    for code, word in enumerate(categories):
        spellings = [word]
        if matching != "exact" and word.removeprefix("-").removesuffix(".0").isdecimal():
            spellings += [word.removesuffix(".0"), word.removesuffix(".0") + ".0"]
        if matching == "case":
            cased = (word.upper(), word.title(), word.capitalize())
            spellings += [each.encode().lower().decode() for each in cased if each.lower() == word]
        if matching in ("case", "spacing"):
            spellings += [each.replace("'", "\u2019") for each in spellings]
            spellings += [unicodedata.normalize("NFD", each) for each in spellings]
            spellings += [
                form.format(each) for each in spellings for form in (" {}", "{} ", " {} ")
            ]
        for spelling in spellings:
            codes.setdefault(spelling, code)
    return {spelling: code for spelling, code in codes.items() if spelling not in _RESERVED}
