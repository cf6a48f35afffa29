"""The one model interface, and the form in which a client's data reaches an algorithm."""

import contextlib
from collections.abc import Mapping
from typing import Any, NamedTuple

Tensor = Any  # A TensorFlow tensor, which this folder cannot name.


class Place(NamedTuple):
    """Where a window of examples lies in a run. A model's random draws depend on this alone."""

    key: Tensor  # int64, one for each seed, round and client
    step: Tensor  # The client's batches so far in this round.
    row: Tensor  # The place of the window's first example in its batch.


class Forward(NamedTuple):
    outputs: Tensor  # Logits, or values to regress.
    statistics: list[Tensor]  # The new values of the weights that `Model.statistics` lists.
    penalty: Tensor | None  # Added to the mean loss of these examples, in training.
    kl: Tensor | None = None  # A variational model's divergence, summed over the examples.


class Model:
    """Pure functions of explicit weights. They are called while a graph is being built."""

    # The places of the non-trainable weights that training updates, such as batch norm's.
    statistics: tuple[int, ...] = ()
    # Whether an example's output depends on the rest of its batch, which windows would change.
    mixes_examples: bool = False
    # Whether `forward` returns a KL divergence, and the rounds in which its weight rises to 1.
    variational: bool = False
    kl_warmup_rounds: int = 0
    # What was inferred about a user's model, in sentences, which a run prints as it starts.
    notes: tuple[str, ...] = ()
    # The same for a program: which "pixels" a user's model takes, and which "outputs" it returns.
    conventions: Mapping[str, str] = {}

    def initial_weights(self, seed: int) -> list[Tensor]:
        """Returns the trainable weights."""
        raise NotImplementedError

    def initial_non_trainable(self, seed: int) -> list[Tensor]:
        return []

    def predict(self, weights: list[Tensor], x: Tensor, place: Place | None) -> Tensor:
        """All of `forward`, for a model with no penalty and no non-trainable weights."""
        raise NotImplementedError

    def forward(
        self, weights: list[Tensor], non_trainable: list[Tensor], x: Tensor, place: Place | None
    ) -> Forward:
        """`place` is None outside of training."""
        return Forward(self.predict(weights, x, place), [], None)

    def infer(self, weights: list[Tensor], non_trainable: list[Tensor], x: Tensor) -> Tensor:
        """The outputs of `forward` outside of training, for a graph that is to be exported."""
        return self.forward(weights, non_trainable, x, None).outputs

    def to_keras(self, weights: list[Any], non_trainable: list[Any]) -> Any:
        """Returns the same function as a Keras model that has these arrays, or None.

        It is in the version of Keras that its author chose, and in Keras 2 for a built-in model.
        """
        return None

    def check_examples(self, x: Any, y: Any) -> None:
        """Warns if a user's model does not suit these arrays of training examples."""

    def blamed(self) -> contextlib.AbstractContextManager[None]:
        """Within this, an operation that fails on a user's model raises `InputError`."""
        return contextlib.nullcontext()

    def with_statistics(self, non_trainable: list[Tensor], values: list[Tensor]) -> list[Tensor]:
        new = dict(zip(self.statistics, values, strict=True))
        return [new.get(place, weight) for place, weight in enumerate(non_trainable)]


class ClientData(NamedTuple):
    """One client's input to a round. No row is padding: the last batch is simply shorter."""

    x: Tensor
    y: Tensor
    number: Tensor  # int64: the place of the client in its split
    batch_size: Tensor  # int32: examples in one optimizer step
    window: Tensor  # int32: examples in memory at once
