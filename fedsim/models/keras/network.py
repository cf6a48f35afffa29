"""What the adapter needs of a model, whichever version of Keras it is written in."""

from typing import Any, NamedTuple

import tensorflow as tf

Tensors = list[tf.Tensor]


class Call(NamedTuple):
    """What a call on explicit weights gives. A weight that did not change is the tensor given."""

    outputs: Any
    losses: Tensors
    trainable: Tensors
    non_trainable: Tensors
    seeds: Tensors  # What stood for the states of the model's seed generators.


class Network:
    def __init__(self, model: Any):
        self.model = model

    @property
    def weights(self) -> tuple[list[Any], list[Any]]:
        """The trainable and the non-trainable ones."""
        return self.model.trainable_weights, self.model.non_trainable_weights

    def layers(self) -> list[Any]:
        """Returns the model and its layers at every depth, each before those that it holds."""
        raise NotImplementedError

    def compile_arguments(self) -> dict[str, Any]:
        """Returns what `compile` was given, if it was called."""
        # The public `get_compile_config` serialises them, which a user's own loss may not allow.
        given = getattr(self.model, "_compile_config", None)
        return dict(given.config) if given else {}

    def metric_names(self) -> list[str]:
        """Returns those of the metrics that layers hold, without those of `compile`."""
        names = {metric.name for layer in self.layers() for metric in layer._metrics}
        return sorted(names - {"loss", "compile_metrics"})

    def name_of(self, weight: Any) -> str:
        raise NotImplementedError

    def plain_weights(self) -> list[Any]:
        """Returns the trainable weights that the model uses and trains just as they are stored."""
        raise NotImplementedError

    def prepare(self) -> None:
        """Comes before each call, outside of any graph."""
        raise NotImplementedError

    def call(
        self, trainable: Tensors, non_trainable: Tensors, x: tf.Tensor, training: bool
    ) -> Call:
        """Adds the model's operations to the function that is being traced."""
        raise NotImplementedError
