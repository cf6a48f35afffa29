"""What a model must know about a corpus."""

import dataclasses
import itertools
import math
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Self

from fedsim.base import class_names

# A label that counts in no loss and no metric: the padding after a short text.
NO_LABEL = -1

Kind = Literal["classification", "regression", "text", "multi_label", "multi_output"]


class NamedInput(NamedTuple):
    """A column of a table, or one of several arrays, and where it lies in a flat example."""

    name: str
    start: int
    shape: tuple[int, ...]  # (1,) for a column of numbers, and (categories,) for one of those.
    form: Literal["numbers", "one_hot", "pixels"] = "numbers"  # Pixels are from 0 to 1 here.

    @property
    def end(self) -> int:
        return self.start + math.prod(self.shape)


class Head(NamedTuple):
    """One target of a task with several outputs, and where it lies in `y` and in the outputs."""

    name: str
    task: "Task"
    labels: slice
    outputs: slice


def _detail(default: Any) -> Any:
    """Declares a field that is no part of a task's `repr`, which stored digests hash."""
    return dataclasses.field(default=default, repr=False)


@dataclasses.dataclass(frozen=True)
class Task:
    """The form of one example.

    Its `x` is float32, or uint8 that is read as x / 255, or int32 tokens.

    | kind           | y                                       | a model's outputs          |
    |----------------|-----------------------------------------|----------------------------|
    | classification | an int32 class                          | a logit for each class     |
    | regression     | a float32, or a vector of them          | the same, as a vector      |
    | text           | int32 next tokens or NO_LABEL           | logits for each position   |
    | multi_label    | a float32 vector of 0 and 1             | a logit for each label     |
    | multi_output   | the targets' `y`, joined as float32     | the targets' outputs, too  |
    """

    kind: Kind
    input_shape: tuple[int, ...]
    input_dtype: str
    num_outputs: int  # Classes, labels, tokens in the vocabulary, or values to regress.
    token_lengths: tuple[float, ...] = _detail(())  # The characters that each token stands for.
    # A regression target in the data's own unit is `y * target_scale + target_mean`.
    target_mean: float = _detail(0.0)
    target_scale: float = _detail(1.0)
    # The tokens that a text to be classified may hold. Token 0 is padding, and 1 is any unknown.
    # A pretrained model has its own tokens, and its padding is -1.
    vocabulary_size: int = _detail(0)
    # The classification or regression tasks of a `multi_output` task, by name.
    targets: tuple[tuple[str, "Task"], ...] = _detail(())
    # Whether the training split's `y` is a float32 vector: the label, then the example's weight.
    weighted: bool = _detail(False)
    # The name of each class, or of each label of a `multi_label` task.
    classes: tuple[str, ...] = dataclasses.field(default=(), repr=False, compare=False)
    # The parts of `x`, if it was joined from named columns or arrays.
    inputs: tuple[NamedInput, ...] = dataclasses.field(default=(), repr=False, compare=False)
    # Of two classes, the one that precision, recall and their like are about.
    positive_class: int = dataclasses.field(default=1, repr=False, compare=False)

    @property
    def label_shape(self) -> tuple[int, ...]:
        """The shape of one example's `y`."""
        if self.kind == "text":
            return self.input_shape
        if self.kind == "multi_output":
            return (self.heads[-1].labels.stop,)
        is_vector = self.kind == "multi_label" or (
            self.kind == "regression" and self.num_outputs > 1
        )
        return (self.num_outputs,) if is_vector else ()

    @property
    def output_shape(self) -> tuple[int, ...]:
        """The shape of a model's outputs for one example."""
        return (*self.input_shape, self.num_outputs) if self.kind == "text" else (self.num_outputs,)

    @property
    def label_dtype(self) -> str:
        return "int32" if self.kind in ("classification", "text") else "float32"

    @property
    def is_binary(self) -> bool:
        """Whether it is a choice between two classes."""
        return self.kind == "classification" and self.num_outputs == 2

    @property
    def heads(self) -> list[Head]:
        """The targets of a `multi_output` task, with their places. Other tasks have none."""
        labels = _slices([math.prod(task.label_shape) for _, task in self.targets])
        outputs = _slices([task.num_outputs for _, task in self.targets])
        return [
            Head(name, task, labels[index], outputs[index])
            for index, (name, task) in enumerate(self.targets)
        ]

    @property
    def score_name(self) -> str:
        """The metric that runs are compared by, unless another is chosen."""
        names = {
            "regression": "mean_absolute_error",
            "multi_label": "binary_accuracy",
            "multi_output": "loss",
        }
        return names.get(self.kind, "sparse_categorical_accuracy")

    def class_number(self, label: str) -> int | None:
        """Returns the number of the class that a person means by this label, if just one fits."""
        return class_names.find(label, self.classes)

    def to_json(self) -> dict[str, Any]:
        """Returns all of the fields, as `from_json` takes them."""
        return vars(self) | {"targets": [(name, task.to_json()) for name, task in self.targets]}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """Undoes `to_json`. Only the first four fields are required."""
        fields: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in stored.items()
        }
        fields["targets"] = tuple(
            (name, cls.from_json(task)) for name, task in stored.get("targets", ())
        )
        fields["inputs"] = tuple(
            NamedInput(name, start, tuple(shape), form)
            for name, start, shape, form in stored.get("inputs", ())
        )
        return cls(**fields)


def _slices(widths: list[int]) -> list[slice]:
    bounds = itertools.accumulate(widths, initial=0)
    return [slice(start, end) for start, end in itertools.pairwise(bounds)]
