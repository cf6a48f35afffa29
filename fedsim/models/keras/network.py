"""What the adapter needs of a Keras model, whichever version of Keras it is written in."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
import tensorflow as tf

from fedsim.base import tf_internals
from fedsim.base.model import WeightNames
from fedsim.models.layers import Tensors

if TYPE_CHECKING:
    import keras
    import tf_keras

EitherModel: TypeAlias = "keras.Model | tf_keras.Model"
Layer: TypeAlias = "keras.Layer | tf_keras.layers.Layer"
Variable: TypeAlias = "keras.Variable | tf.Variable"
ModelInputs: TypeAlias = tf.Tensor | Tensors | dict[str, tf.Tensor]


class WeightValues(NamedTuple):
    """The values of a model's weights."""

    trainable: list[np.ndarray]
    non_trainable: list[np.ndarray]


class Call(NamedTuple):
    """The result of calling a model on explicit weights.

    Attributes:
      outputs: Whatever the model returned.
      losses: The terms that its regularizers and `add_loss` gave.
      trainable: The trainable weights afterwards. An unchanged one is the very tensor given.
      non_trainable: The same for the other weights.
      seed_states: The tensors that stood for the states of the model's seed generators.
    """

    outputs: Any
    losses: Tensors
    trainable: Tensors
    non_trainable: Tensors
    seed_states: Tensors


class Network:
    """A Keras model. Each version of Keras has a subclass."""

    # Whether a flat list of compiled metrics is for every output, even if there is one for each.
    shares_listed_metrics = False

    def __init__(self, model: EitherModel):
        self.model = model
        self.original: Network | None = None  # The user's own model, if this is a copy of it.

    @property
    def trainable(self) -> list[Variable]:
        return self.model.trainable_weights

    @property
    def non_trainable(self) -> list[Variable]:
        return self.model.non_trainable_weights

    @property
    def weights(self) -> list[Variable]:
        """The trainable weights, and then the others."""
        return [*self.trainable, *self.non_trainable]

    @property
    def has_weights(self) -> bool:
        """Whether any layer has made its weights yet."""
        return any(layer.built and layer.weights for layer in self.layers())

    @property
    def takes_dict(self) -> bool:
        """Whether the model declares its inputs in a dict."""
        return isinstance(getattr(self.model, "input", None), Mapping)

    def declared_inputs(self) -> dict[str, tf.TensorSpec]:
        """Returns the inputs by their keys or names. A subclassed model declares none."""
        tensors = getattr(self.model, "inputs", None) or []
        if not tensors:
            return {}
        by_name = self.model.input if self.takes_dict else {one.name: one for one in tensors}
        return {name: tf.TensorSpec(one.shape, one.dtype) for name, one in by_name.items()}

    def values(self) -> WeightValues:
        """Returns the weights as they are now."""
        return WeightValues(
            trainable=[np.asarray(weight.numpy()) for weight in self.trainable],
            non_trainable=[np.asarray(weight.numpy()) for weight in self.non_trainable],
        )

    def layers(self) -> list[Layer]:
        """Returns the model and its layers at every depth, each before those that it holds."""
        return [layer for layer, _ in self._layers_and_paths()]

    def named_layers(self) -> list[tuple[str, Layer]]:
        """Returns the layers at every depth, by the paths that begin their weights' names."""
        found = list(self._layers_and_paths())
        # A recurrent layer's cell has no name of its own.
        cells = {id(getattr(layer, "cell", None)) for layer, path in found if path}
        return [("/".join(path), layer) for layer, path in found if path and id(layer) not in cells]

    def weight_names(self) -> WeightNames:
        """Names each weight by the path to the layer that made it, and numbers any repeats."""
        owner_paths: dict[int, str] = {}
        for layer, path in self._layers_and_paths():
            for weight in self._own_weights(layer):
                owner_paths.setdefault(id(weight), "/".join(path))

        names = []
        for weight in self.weights:
            owner = owner_paths.get(id(weight)) or self.model.name
            names.append(f"{owner}/{own_name(weight)}")
        names = _made_unique(names)
        num_trainable = len(self.trainable)
        return WeightNames(names[:num_trainable], names[num_trainable:])

    def compile_arguments(self) -> dict[str, object]:
        """Returns what `compile` was given, if it was called."""
        return tf_internals.keras_compile_arguments((self.original or self).model)

    def metric_names(self) -> list[str]:
        """Names the metrics that layers hold, without those of `compile`."""
        names = {name for layer in self.layers() for name in tf_internals.keras_metric_names(layer)}
        return sorted(names - {"loss", "compile_metrics"})

    def sublayers(self, layer: Layer) -> list[Layer]:
        """Returns the layers that a layer or model holds directly."""
        raise NotImplementedError

    def plain_weights(self) -> list[Variable]:
        """Returns the trainable weights that the model uses and trains just as they are stored."""
        raise NotImplementedError

    def prepare(self) -> None:
        """Makes the layers fit to be traced. Call it before each `call`, outside of any graph."""
        raise NotImplementedError

    def call(
        self, trainable: Tensors, non_trainable: Tensors, x: ModelInputs, training: bool
    ) -> Call:
        """Adds the model's operations to the function that is being traced."""
        raise NotImplementedError

    def _layers_and_paths(self) -> Iterator[tuple[Layer, list[str]]]:
        """Walks breadth first, so that a layer that several others hold gets its shortest path."""
        seen = {id(self.model)}
        pending: collections.deque[tuple[Layer, list[str]]] = collections.deque([(self.model, [])])
        while pending:
            layer, path = pending.popleft()
            yield layer, path
            for sublayer in self.sublayers(layer):
                if id(sublayer) in seen:
                    continue
                seen.add(id(sublayer))
                # Users think of a recurrent layer's weights as its own, not as its cell's.
                is_cell = sublayer is getattr(layer, "cell", None)
                pending.append((sublayer, path if is_cell and path else [*path, sublayer.name]))

    def _own_weights(self, layer: Layer) -> list[Variable]:
        inner = {id(weight) for sublayer in self.sublayers(layer) for weight in sublayer.weights}
        return [weight for weight in layer.weights if id(weight) not in inner]


def own_name(weight: Variable) -> str:
    """Returns a weight's name without the scopes before it and the ":0" after it, of Keras 2."""
    return weight.name.rpartition("/")[2].partition(":")[0]


def _made_unique(names: list[str]) -> list[str]:
    """Adds _1, _2 and so on to the repeats of a name, and changes no name's first occurrence."""
    taken = set(names)
    seen = set()
    unique = []
    for name in names:
        candidate = name
        number = 0
        while name in seen and candidate in taken:
            number += 1
            candidate = f"{name}_{number}"
        seen.add(name)
        taken.add(candidate)
        unique.append(candidate)
    return unique
