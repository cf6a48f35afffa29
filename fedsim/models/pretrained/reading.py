"""Has KerasHub read a base model's files, and corrects what it would compute otherwise."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np

from fedsim.base.errors import InputError
from fedsim.hub import extra, families, sources
from fedsim.hub.base_model import WEIGHTS, BaseModel
from fedsim.models.keras import building
from fedsim.models.keras.keras3 import Keras3Network
from fedsim.windows.out_of_memory import is_out_of_memory

# Dropout's draws would depend on a batch's longest text, and so on windows and on lanes.
_NO_DROPOUT = {
    "ResNet": {},
    "ViT": {"dropout_rate": 0.0, "attention_dropout": 0.0},
}
# KerasHub finds these families' weights only as they are named within a model that has a head.
_PREFIXES = {"DistilBERT": "distilbert.", "RoBERTa": "roberta.", "ViT": "vit."}


def network_of(base: BaseModel) -> keras.Model:
    """Returns the network with its weights, without a head and without dropout."""
    keras_hub = extra.library("keras_hub")
    options = _NO_DROPOUT.get(base.family.title, {"dropout": 0.0})
    try:
        with _weights_in(base) as file_of, _as_keras_hub_wants(base, file_of) as folder:
            network = keras_hub.models.Backbone.from_preset(str(folder), **options)
            if base.family is families.ROBERTA:
                _add_token_type(network, file_of)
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
    for layer in Keras3Network(network).layers():
        _correct(layer, base)
    return network


@contextlib.contextmanager
def _weights_in(base: BaseModel) -> Iterator[dict[str, Any]]:
    """Yields the open file of each weight, by the weight's name."""
    safetensors = extra.library("safetensors")
    with contextlib.ExitStack() as stack:
        paths = [base.folder / name for name in base.digests if name.endswith(".safetensors")]
        files = [stack.enter_context(safetensors.safe_open(path, "np")) for path in paths]
        yield {name: file for file in files for name in file.keys()}  # noqa: SIM118


@contextlib.contextmanager
def _as_keras_hub_wants(base: BaseModel, file_of: dict[str, Any]) -> Iterator[Path]:
    """Yields the base's folder, or a copy with the prefix or the unused pooler that it lacks."""
    prefix = _PREFIXES.get(base.family.title, "")
    if any(name.startswith(prefix) for name in file_of):
        prefix = ""
    pooler = {}
    if base.family is families.BERT and not any("pooler." in name for name in file_of):
        size = base.config["hidden_size"]
        shapes = {"pooler.dense.weight": (size, size), "pooler.dense.bias": (size,)}
        pooler = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
    if not prefix and not pooler:
        yield base.folder
        return
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(base.folder / sources.CONFIG, folder)
        weights = {prefix + name: file.get_tensor(name) for name, file in file_of.items()}
        extra.library("safetensors.numpy").save_file(weights | pooler, Path(folder, WEIGHTS))
        del weights
        yield Path(folder)


def _add_token_type(network: keras.Model, file_of: dict[str, Any]) -> None:
    """KerasHub drops the one vector that RoBERTa adds at every position. Fine-tuning moves it."""
    positions = network.embeddings.position_embedding.position_embeddings
    for name, file in file_of.items():
        if name.endswith("token_type_embeddings.weight"):
            positions.assign(positions + file.get_tensor(name)[0].astype(np.float32))


def _correct(layer: keras.Layer, base: BaseModel) -> None:
    """KerasHub ignores the config's epsilon, and gives BERT an approximation of its GELU."""
    epsilon = base.config.get(str(base.family.epsilon))
    for attribute in ("epsilon", "layer_norm_epsilon"):
        if epsilon and hasattr(layer, attribute):
            setattr(layer, attribute, epsilon)
    activation = getattr(layer, "activation", None)
    if base.family is families.BERT and "gelu" in getattr(activation, "__name__", ""):
        layer.activation = keras.activations.gelu
    if hasattr(layer, "position_ids"):  # ViT's is an eager tensor, which TFF cannot take.
        layer.position_ids = layer.position_ids.numpy()
