"""What a model must know about a corpus."""

import dataclasses
from typing import Literal

# A label that counts in no loss and no metric: the padding after a short text.
NO_LABEL = -1


@dataclasses.dataclass(frozen=True)
class Task:
    """The form of one example.

    | kind           | x                                  | y                             |
    |----------------|------------------------------------|-------------------------------|
    | classification | float32, or uint8 read as x / 255  | int32 class, a scalar         |
    | regression     | the same                           | float32, a scalar             |
    | regression     | the same, to be reconstructed      | float32, x as a vector        |
    | text           | int32 tokens                       | int32 next tokens or NO_LABEL |
    """

    kind: Literal["classification", "regression", "text"]
    input_shape: tuple[int, ...]
    input_dtype: str
    num_outputs: int  # Classes, tokens in the vocabulary, or values to regress.
    # The characters that each token stands for. Digests hash a task's `repr`, which leaves out
    # this and the next two fields.
    token_lengths: tuple[float, ...] = dataclasses.field(default=(), repr=False)
    # A regression target in the data's own unit is `y * target_scale + target_mean`.
    target_mean: float = dataclasses.field(default=0.0, repr=False)
    target_scale: float = dataclasses.field(default=1.0, repr=False)

    @property
    def label_shape(self) -> tuple[int, ...]:
        """The shape of one example's `y`."""
        if self.kind == "regression" and self.num_outputs > 1:
            return (self.num_outputs,)
        return self.input_shape if self.kind == "text" else ()

    @property
    def label_dtype(self) -> str:
        return "float32" if self.kind == "regression" else "int32"

    @property
    def score_name(self) -> str:
        """The metric that is reported beside the loss."""
        return "mean_absolute_error" if self.kind == "regression" else "sparse_categorical_accuracy"
