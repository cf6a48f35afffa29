"""KerasHub's network for a base model. Its weights are loaded once, and never change."""

import contextlib
import weakref
from collections.abc import Callable, Iterator, Mapping

import keras
import tensorflow as tf

from fedsim.base.errors import InputError
from fedsim.base.frozen import Frozen
from fedsim.hub import extra
from fedsim.hub.base_model import BaseModel
from fedsim.models.keras import building
from fedsim.models.keras.keras3 import Keras3Network
from fedsim.models.keras.session import Session
from fedsim.windows.out_of_memory import is_out_of_memory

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
            self.network = _from_files(base)
            if base.family.title == "RoBERTa":
                _add_token_type(self.network, base)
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
        self._correct_layers()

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

    def _correct_layers(self) -> None:
        """KerasHub ignores the config's epsilon, and gives BERT an approximation of its GELU."""
        family = self.base.family
        epsilon = self.base.config.get(str(family.epsilon))
        for layer in self.layers.values():
            for attribute in ("epsilon", "layer_norm_epsilon"):
                if epsilon and hasattr(layer, attribute):
                    setattr(layer, attribute, epsilon)
            activation = getattr(layer, "activation", None)
            if family.title == "BERT" and "gelu" in getattr(activation, "__name__", ""):
                layer.activation = keras.activations.gelu
            if hasattr(layer, "position_ids"):  # ViT's is an eager tensor, which TFF cannot take.
                layer.position_ids = layer.position_ids.numpy()


@contextlib.contextmanager
def calls_replaced(calls: Mapping[keras.Layer, Callable[..., tf.Tensor]]) -> Iterator[None]:
    """Within this, each of these layers calls the function that it is given."""
    try:
        for layer, call in calls.items():
            vars(layer)["call"] = call  # Keras would track what is set in the usual way.
        yield
    finally:
        for layer in calls:
            vars(layer).pop("call", None)


def _add_token_type(network: keras.Model, base: BaseModel) -> None:
    """KerasHub drops the one vector that RoBERTa adds at every position. Fine-tuning moves it."""
    safetensors = extra.library("safetensors")
    positions = network.embeddings.position_embedding.position_embeddings
    for file in (name for name in base.digests if name.endswith(".safetensors")):
        with safetensors.safe_open(base.folder / file, "np") as weights:
            for key in weights.keys():  # noqa: SIM118, since it is no dict.
                if key.endswith("token_type_embeddings.weight"):
                    positions.assign(positions + weights.get_tensor(key)[0].astype("float32"))


def _from_files(base: BaseModel) -> keras.Model:
    keras_hub = extra.library("keras_hub")
    # Dropout's draws would depend on a batch's longest text, and so on windows and on lanes.
    no_dropout = {
        "ResNet": {},
        "ViT": {"dropout_rate": 0.0, "attention_dropout": 0.0},
    }.get(base.family.title, {"dropout": 0.0})
    try:
        return keras_hub.models.Backbone.from_preset(str(base.folder), **no_dropout)
    except Exception as error:  # safetensors has errors of its own, for a file that is cut short.
        if is_out_of_memory(error):
            raise InputError(
                f"Out of memory: the weights of --model={base.name} do not fit. Choose a smaller "
                "one, or raise --memory_limit_mb."
            ) from error
        raise InputError(
            f"--model={base.name} does not hold the weights of a whole {base.family.title}: "
            f"{building.short_message(error)} Download or save it again, or choose another."
        ) from error
