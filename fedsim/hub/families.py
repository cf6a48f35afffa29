"""The architectures that can be fine-tuned, and what a model's config says of each."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

from fedsim.base.errors import InputError

_END_OF_TEXT = 50_256
_TIMM_RESNETS = re.compile(r"resnet(18|26|34|50|101|152)")


@dataclasses.dataclass(frozen=True)
class Family:
    """An architecture that KerasHub has.

    Attributes:
      title: Its name in a sentence.
      reads: What it takes, in the words of the table of models.
      sizes: The keys in its config that fedsim itself needs: for text, the number of tokens and
        then that of positions.
      epsilon: The key in its config of its layer norms' epsilon, if that can be set.
      allowed: Keys that KerasHub does not read, with the values for which it computes the same.
    """

    title: str
    reads: str
    sizes: tuple[str, ...] = ()
    epsilon: str | None = None
    allowed: Mapping[str, tuple[object, ...]] = dataclasses.field(default_factory=dict)


_TEXT_SIZES = ("vocab_size", "max_position_embeddings")
_OF_BERT = {
    "hidden_act": ("gelu",),
    "position_embedding_type": ("absolute",),
    "is_decoder": (False,),
}
_OF_GPT2 = {
    "activation_function": ("gelu_new", "gelu_pytorch_tanh"),
    "n_inner": (None,),
    "scale_attn_weights": (True,),
    "scale_attn_by_inverse_layer_idx": (False,),
    "tie_word_embeddings": (True,),
}
_OF_VIT = {"hidden_act": ("gelu",), "num_channels": (3,), "qkv_bias": (True,)}

BERT = Family("BERT", "labelled texts", _TEXT_SIZES, "layer_norm_eps", _OF_BERT)
DISTILBERT = Family("DistilBERT", "labelled texts", _TEXT_SIZES, None, {"activation": ("gelu",)})
ROBERTA = Family("RoBERTa", "labelled texts", _TEXT_SIZES, "layer_norm_eps", _OF_BERT)
GPT2 = Family("GPT-2", "text", ("vocab_size", "n_positions"), "layer_norm_epsilon", _OF_GPT2)
VIT = Family("ViT", "images", ("image_size",), "layer_norm_eps", _OF_VIT)
RESNET = Family("ResNet", "images", allowed={"model_args": ({}, None)})

# By the config's `model_type`. timm's configs have an `architecture` instead.
FAMILIES = {"bert": BERT, "distilbert": DISTILBERT, "roberta": ROBERTA, "gpt2": GPT2, "vit": VIT}


def family_of(config: Mapping[str, Any], flag: str) -> Family:
    """Returns the model's family, or refuses a model that would not be computed as published."""
    if "auto_map" in config or "registered_name" in config:
        raise InputError(
            f"{flag} names code to load along with it, which fedsim never runs. Choose a model "
            "that transformers or timm loads by itself."
        )
    architecture = str(config.get("model_type", config.get("architecture")))
    if "model_type" in config and architecture in FAMILIES:
        family = FAMILIES[architecture]
    elif "model_type" not in config and _TIMM_RESNETS.fullmatch(architecture):
        family = RESNET
    else:
        titles = ", ".join(family.title for family in FAMILIES.values())
        raise InputError(
            f'{flag} has the architecture "{architecture}", which fedsim cannot train. Choose a '
            f"{titles}, or a ResNet of timm's, such as hf://timm/resnet50.a1_in1k."
        )
    for key, values in family.allowed.items():
        if key in config and config[key] not in values:
            raise InputError(
                f"{flag} has {key} = {config[key]!r}, and fedsim's {family.title} has only "
                f"{' or '.join(map(repr, values))}. Choose another model."
            )
    if key_at_fault := _wrong_number(config, family):
        raise InputError(f"{flag}: its config.json has no valid {key_at_fault}. Correct it there.")
    return family


def text_ends(config: Mapping[str, Any]) -> dict[str, Any]:
    """Returns GPT-2's tokens before and after a text, with the defaults of transformers."""
    return {key: config.get(key, _END_OF_TEXT) for key in ("bos_token_id", "eos_token_id")}


def _wrong_number(config: Mapping[str, Any], family: Family) -> str | None:
    """Returns the key of the first number that fedsim needs, and cannot use."""
    for key in family.sizes:
        if not isinstance(config.get(key), int) or config[key] < 1:
            return key
    if family.epsilon in config and not isinstance(config[str(family.epsilon)], float):
        return family.epsilon
    for key, token in text_ends(config).items() if family is GPT2 else ():
        if not isinstance(token, int) or not 0 <= token < config["vocab_size"]:
            return key
    return None
