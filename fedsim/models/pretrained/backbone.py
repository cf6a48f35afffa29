"""KerasHub's network for a base model. Its weights are loaded once, and never change."""

import contextlib
import weakref
from collections.abc import Iterator, Mapping

import keras
import tensorflow as tf

from fedsim.base.frozen import Frozen
from fedsim.hub.base_model import BaseModel
from fedsim.models.keras.keras3 import Keras3Network
from fedsim.models.keras.session import Session
from fedsim.models.pretrained import reading

_loaded: weakref.WeakValueDictionary[str, "Backbone"] = weakref.WeakValueDictionary()

_UNUSED_LAYER = "pooled_dense/"  # BERT's, which was trained to tell whether two sentences follow.


class Backbone:
    """A pretrained network without a head.

    Attributes:
      network: The Keras model.
      layers: Its layers at every depth, by paths such as "transformer_layer_0/layer_norm".
      variables: Its weights, by paths such as "layer_norm/gamma".
      frozen: Their values, by the same paths.
      tunable: The paths of the weights that full fine-tuning trains. Statistics are not among them.
    """

    def __init__(self, base: BaseModel):
        self.base = base
        with Session().entered(seed=0), tf.device("CPU"):
            self.network = reading.network_of(base)
            walked = Keras3Network(self.network)
            names = walked.weight_names()
            self.layers = dict(walked.named_layers())
            paths = [*names.trainable, *names.non_trainable]
            self.variables = dict(zip(paths, walked.weights, strict=True))
            self.frozen = {  # Each tensor is its variable's memory, and no copy.
                path: Frozen(f"{base.digest}/{path}", tf.convert_to_tensor(variable))
                for path, variable in self.variables.items()
            }
        self.tunable = [path for path in names.trainable if not path.startswith(_UNUSED_LAYER)]

    @classmethod
    def shared(cls, base: BaseModel) -> "Backbone":
        """Returns the one that this process has for these files, which it loads if it has none."""
        backbone = _loaded.get(base.digest) or cls(base)
        _loaded[base.digest] = backbone
        return backbone

    @contextlib.contextmanager
    def using(self, weights: Mapping[str, tf.Tensor]) -> Iterator[None]:
        """Within this, the layers compute with these weights, and the frozen ones otherwise."""
        values = [
            (variable, weights[path] if path in weights else self.frozen[path].tensor())
            for path, variable in self.variables.items()
        ]
        with keras.StatelessScope(values):
            yield
