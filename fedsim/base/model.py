"""The one model interface, and the form in which a client's data reaches an algorithm."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from fedsim.base.errors import InputError

if TYPE_CHECKING:
    import keras
    import numpy as np
    import tensorflow as tf
    import tf_keras


class ClientData(NamedTuple):
    """One client's input to a round. No row is padding: the last batch is simply shorter.

    Attributes:
      x: The client's examples, along the first axis.
      y: Their labels.
      number: The client's index in its split, as an int64.
      batch_size: The number of examples in one step of the optimizer, as an int32.
      window: The most examples that may be in memory at once, as an int32. A larger batch is
        cut into windows of this size.
    """

    x: tf.Tensor
    y: tf.Tensor
    number: tf.Tensor
    batch_size: tf.Tensor
    window: tf.Tensor


class Place(NamedTuple):
    """Where a window of examples lies in a run. A model's random draws depend on this alone.

    Attributes:
      key: An int64 that differs for each seed, round and client.
      step: The number of batches that the client has already trained on in this round.
      row: The index, within its batch, of the window's first example.
    """

    key: tf.Tensor
    step: tf.Tensor
    row: tf.Tensor


class Forward(NamedTuple):
    """The result of a model's forward pass over some examples.

    Attributes:
      outputs: Logits, or the predicted values of a regression.
      statistics: The new values of the non-trainable weights that `Model.statistics` lists.
      penalty: A regularizer's term, which training adds to the mean loss of these examples.
      kl: A variational model's KL divergence, summed over the examples.
      features: The input of the layer that `Model.with_features` named, an example a row.
    """

    outputs: tf.Tensor
    statistics: list[tf.Tensor]
    penalty: tf.Tensor | None
    kl: tf.Tensor | None = None
    features: tf.Tensor | None = None


class WeightNames(NamedTuple):
    """The names of a model's weights, in the order of the weights. No name occurs twice.

    A name is "layer/weight", such as "dense_1/kernel". A layer within another has a longer path,
    such as "encoder/lstm_1/bias".
    """

    trainable: list[str]
    non_trainable: list[str]


class OutputForm(NamedTuple):
    """What a user's model itself returns for a target, which is what its own loss expects.

    fedsim's `outputs` are always logits, with one for each class. These follow from those.
    """

    probabilities: bool = False  # Whether it returns probabilities, and not logits.
    single_column: bool = False  # Whether, of two classes, it returns only the second one's.


class Compiled(NamedTuple):
    """What a Keras model's `compile` was given for one target, each as the user gave it.

    Attributes:
      loss: A name, a function or an instance of a Keras loss; or None.
      loss_weight: The factor of this loss among those of several outputs.
      metrics: Names, functions or instances of Keras metrics.
    """

    loss: object = None
    loss_weight: float = 1.0
    metrics: tuple[object, ...] = ()


class FrozenBase(NamedTuple):
    """A model cut in two: a part that never changes, and a head that has all of the weights.

    Attributes:
      features: From a batch of examples to a vector for each.
      num_features: The length of that vector.
      head: The model from those vectors to the outputs.
      identity: A text that is equal for two bases only if they give the same features.
    """

    features: Callable[[tf.Tensor], tf.Tensor]
    num_features: int
    head: Model
    identity: str


class Model:
    """A model as pure functions of explicit weights, which are called while a graph is built.

    A simple model defines `initial_weights`, `weight_names` and `predict`. A model with a penalty
    or with non-trainable weights defines `forward` in place of `predict`.

    Attributes:
      statistics: The indices of the non-trainable weights that training updates, such as the
        moving averages of batch norm.
      mixes_examples: Whether an example's output depends on the rest of its batch. The batches of
        such a model cannot be cut into windows.
      has_frozen_weights: Whether it uses any of `base/frozen.py`, beside those that it lists.
      variational: Whether `forward` returns a KL divergence.
      kl_warmup_rounds: The number of rounds in which the weight of that divergence rises to 1.
      notes: Sentences on what was inferred about a user's model, which a run prints as it starts.
      conventions: The same facts for a program to read: which "pixels" a user's model takes, and
        which "outputs" it returns.
      output_forms: What the model itself returns: an entry for each head of a `multi_output` task,
        and one entry for any other task. It is empty if that is just `outputs`.
      compiled: Its compiled loss and metrics, in the same entries. It is empty if there are none.
    """

    statistics: tuple[int, ...] = ()
    mixes_examples: bool = False
    has_frozen_weights: bool = False
    variational: bool = False
    kl_warmup_rounds: int = 0
    notes: tuple[str, ...] = ()
    conventions: Mapping[str, str] = {}
    output_forms: tuple[OutputForm, ...] = ()
    compiled: tuple[Compiled, ...] = ()

    def initial_weights(self, seed: int) -> list[tf.Tensor]:
        """Returns the first values of the trainable weights, which depend on the seed alone."""
        raise NotImplementedError

    def initial_non_trainable(self, seed: int) -> list[tf.Tensor]:
        """Returns the first values of the weights that no optimizer changes."""
        return []

    def weights_in_order_of_use(self) -> list[str]:
        """Returns the trainable weights' names, in the order in which a pass uses them."""
        return self.weight_names().trainable

    def weight_names(self) -> WeightNames:
        """Returns the name of each weight. By default the weights are merely numbered."""
        num_trainable = len(self.initial_weights(0))
        num_non_trainable = len(self.initial_non_trainable(0))
        return WeightNames(
            trainable=[f"model/weight_{i + 1}" for i in range(num_trainable)],
            non_trainable=[f"model/non_trainable_{i + 1}" for i in range(num_non_trainable)],
        )

    def predict(self, weights: list[tf.Tensor], x: tf.Tensor, place: Place | None) -> tf.Tensor:
        """Returns the outputs of a model that has no penalty and no non-trainable weights."""
        raise NotImplementedError

    def forward(
        self,
        weights: list[tf.Tensor],
        non_trainable: list[tf.Tensor],
        x: tf.Tensor,
        place: Place | None,
    ) -> Forward:
        """Runs the model on the examples `x`. Outside of training, `place` is None."""
        return Forward(self.predict(weights, x, place), statistics=[], penalty=None)

    def with_features(self, layer: str) -> Model:
        """Returns the same model, whose `forward` also gives the input of `layer` as `features`.

        They come from the same pass as the outputs, and have a gradient as those do. A layer's
        name is that of its weights without the last part, such as "dense_1".
        """
        raise no_features_error(layer, usable=[])

    def frozen_base(self) -> FrozenBase | None:
        """Returns the model in two parts, if the first gives an example the same in every round."""
        return None

    def merged(self, weights: list[np.ndarray]) -> tuple[Model, list[np.ndarray]]:
        """Returns a model with any adapters folded into its layers, and its trainable weights."""
        return self, weights

    def infer(
        self, weights: list[tf.Tensor], non_trainable: list[tf.Tensor], x: tf.Tensor
    ) -> tf.Tensor:
        """Returns the outputs outside of training, for a graph that is to be exported."""
        return self.forward(weights, non_trainable, x, None).outputs

    def to_keras(
        self, weights: list[np.ndarray], non_trainable: list[np.ndarray]
    ) -> keras.Model | tf_keras.Model | None:
        """Returns a Keras model that has these weights and computes the same, or None.

        A user's model is in the version of Keras that its author chose. A built-in one is in
        Keras 2.
        """
        return None

    def check_examples(self, x: np.ndarray, y: np.ndarray) -> None:
        """Warns if a user's model does not suit these training examples."""

    def blamed(self) -> contextlib.AbstractContextManager[None]:
        """Returns a context in which an operation failing on a user's model is an `InputError`."""
        return contextlib.nullcontext()

    def statistics_in(self, non_trainable: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        """Returns those of the non-trainable weights that training changes."""
        return [non_trainable[index] for index in self.statistics]

    def with_statistics(
        self, non_trainable: list[tf.Tensor], values: list[tf.Tensor]
    ) -> list[tf.Tensor]:
        """Returns the non-trainable weights, with `values` for those that `statistics` lists."""
        updated = dict(zip(self.statistics, values, strict=True))
        return [updated.get(index, weight) for index, weight in enumerate(non_trainable)]


def no_features_error(layer: str, usable: Sequence[str], reason: str = "") -> InputError:
    """Returns the refusal of `Model.with_features`. `reason` is a sentence, if there is one."""
    fix = f"Choose from: {', '.join(usable)}." if usable else "No layer does. Use another model."
    sentences = [f'The model has no layer "{layer}" that gives features.', reason, fix]
    return InputError(" ".join(filter(None, sentences)))
