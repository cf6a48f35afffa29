"""The frozen config of a sampler."""

import dataclasses

from fedsim.base import specs
from fedsim.base.errors import InputError
from fedsim.base.options import Config, changed, option, options_of, when_given
from fedsim.registry.config import OneModelConfig

_SAMPLES_PER_KERNEL = 1000  # The default of --max_samples, for each of --min_kernels.


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Kernels(Config):
    """What each sample is like. A spec file has these options under "kernels"."""

    start_text: str | None = option(
        None, "What every sample begins with. By default nothing, or __kernel void A( for OpenCL."
    )
    args: tuple[str, ...] = option(
        (), "For OpenCL, begin with a signature of these arguments: '__global float*,const int'."
    )
    temperature: float = option(
        1.0,
        "Divides the logits: lower is safer, and 0 takes the likeliest token.",
        at_least=0,
        at_most=1000,
    )
    top_k: int | None = option(None, "Draw only among this many likeliest tokens.", at_least=1)
    max_length: int = option(
        1000, "The most characters to add to the start.", at_least=1, at_most=50_000
    )
    seed: int = option(0, "Fixes the samples.", at_least=0, at_most=2**63 - 1)
    from_text: str | None = option(
        None, "For a VAE: go from this text's latent to --to_text's, in place of the prior."
    )
    to_text: str | None = option(None, "See --from_text.")
    interpolations: int = option(
        8,
        "Even steps on that line, ends included, through which the samples cycle.",
        at_least=2,
        only=when_given("from_text"),
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Sampler(Config):
    """How many samples are drawn, and how they are checked. A spec has these under "sampler"."""

    min_samples: int = option(10, "Draw at least this many.", at_least=0, defines_run=False)
    min_kernels: int = option(
        0, "Go on until this many distinct samples pass the checker.", at_least=0, defines_run=False
    )
    max_samples: int | None = option(
        None,
        "Give up on --min_kernels after this many; by default 1,000 for each, or --min_samples.",
        at_least=1,
        defines_run=False,
    )
    batch_size: int = option(
        128,
        "Samples that are drawn at once. A pretrained model draws at most 16.",
        at_least=1,
        at_most=4096,
    )
    checker: str | None = option(
        None,
        "A command that must also accept a sample, by exit status 0. It runs without a shell, "
        "with the sample's file as a further argument.",
    )
    checker_seconds: int = option(
        60,
        "The longest that it may take for a sample.",
        at_least=1,
        at_most=86_400,
        only=when_given("checker"),
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class SamplerConfig(_Kernels, _Sampler, OneModelConfig):
    """Everything that `fedsim sample` takes, under the same names. It is checked on creation."""

    def check(self) -> None:
        super().check()
        if self.args and self.start_text is not None:
            raise InputError("--args and --start_text both say how to begin. Give one.")
        if (self.from_text is None) != (self.to_text is None):
            raise InputError("--from_text and --to_text go together. Give both.")
        if self.sample_limit < max(self.min_samples, self.min_kernels):
            raise InputError("--max_samples must be at least --min_samples and --min_kernels.")

    @property
    def sample_limit(self) -> int:
        """The value of --max_samples, or else its default."""
        return self.max_samples or max(self.min_samples, _SAMPLES_PER_KERNEL * self.min_kernels)

    @classmethod
    def _spec_keys(cls) -> specs.Keys:
        sections = {"": OneModelConfig, "sampler": _Sampler, "kernels": _Kernels}
        return {name: list(options_of(section)) for name, section in sections.items()}


def identity(config: SamplerConfig) -> dict[str, object]:
    """Returns the options that decide the samples and their verdicts, but not their number."""
    options = options_of(SamplerConfig)
    return {name: value for name, value in changed(config).items() if options[name].defines_run}
