"""The options that say what of a pretrained model trains."""

import dataclasses

from fedsim.base.errors import InputError
from fedsim.base.options import Condition, Config, option, when_given

# The values of --lora_layers, with the names that KerasHub gives such layers.
LORA_LAYERS = {
    "query": ("query",),
    "key": ("key",),
    "value": ("value",),
    "output": ("attention_output",),
    "mlp": ("feedforward_intermediate_dense", "feedforward_output_dense", "dense_1", "dense_2"),
    "conv": ("_conv",),  # It ends the name.
}

_PRETRAINED = Condition("a pretrained --model", lambda config: config.pretrained is not None)


@dataclasses.dataclass(frozen=True, kw_only=True)
class PretrainedConfig(Config):
    """Without any of these options, all of a pretrained model trains."""

    freeze_base: bool = option(
        False, "Train only the new head, on features that are computed once.", only=_PRETRAINED
    )
    lora_rank: int | None = option(
        None,
        "Freeze the pretrained weights, and train LoRA adapters of this rank and the head.",
        at_least=1,
        at_most=1024,
        only=_PRETRAINED,
    )
    lora_alpha: float | None = option(
        None,
        "An adapter's product is multiplied by this over the rank. By default it is the rank.",
        above=0,
        only=when_given("lora_rank"),
    )
    lora_layers: tuple[str, ...] = option(
        (),
        "The layers that get adapters; by default query,value, or conv for a ResNet. output is "
        "attention's last layer, and mlp is the two that follow it.",
        choices=LORA_LAYERS,
        only=when_given("lora_rank"),
    )
    lora_freeze_a: bool = option(
        False,
        "FFA-LoRA: each adapter's first factor keeps its random start, so that the mean of the "
        "clients' factors is the mean of their products.",
        only=when_given("lora_rank"),
    )
    model_image_size: int | None = option(
        None,
        "The side to which a pretrained ResNet resizes images; by default its own, such as 224.",
        at_least=16,
        at_most=2048,
        only=_PRETRAINED,
    )

    @property
    def lora_scale(self) -> float:
        """What an adapter's product is multiplied by."""
        return self.lora_alpha / self.lora_rank if self.lora_alpha and self.lora_rank else 1.0

    def check(self) -> None:
        super().check()
        if self.freeze_base and self.lora_rank:
            raise InputError(
                "--freeze_base trains the head alone, and --lora_rank trains adapters too, on a "
                "base that it freezes itself. Give one."
            )
