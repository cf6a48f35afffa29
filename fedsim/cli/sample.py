"""usage: fedsim sample [MODEL] --root_output_dir=FOLDER [--flag=value ...]

Generates text or code from a published model, has code checked, and stores each sample with its
verdict. The same command with a higher --min_samples or --min_kernels adds to them.
"""

from collections.abc import Sequence

from fedsim.cli import flags
from fedsim.sampler.config import SamplerConfig


def main(arguments: Sequence[str]) -> None:
    flags.refuse(
        arguments,
        ["client"],
        "is not for sampling, which uses only the global model. Remove it, or write that client's "
        "model to a file with `fedsim models export --client=ID`.",
    )
    config = flags.parse(SamplerConfig, arguments, __doc__, positional="model", spec=SamplerConfig)
    from fedsim.sampler.sampling import sample

    sample(config)
