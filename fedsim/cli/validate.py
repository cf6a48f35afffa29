"""usage: fedsim validate [MODEL] --root_output_dir=FOLDER [--flag=value ...]

Scores a model on the held-out examples of the clients that lately took part in training it:
their validation examples if the run has any, and otherwise their test examples.
"""

import shlex
from collections.abc import Sequence

from fedsim.cli import flags
from fedsim.registry.config import ValidateConfig


def main(arguments: Sequence[str]) -> None:
    config = flags.parse(ValidateConfig, arguments, __doc__, positional="model")
    from fedsim.registry.validating import validate

    subject, scores, folder = validate(config)
    print(f"{subject}:")
    for name, value in scores.items():
        print(f"  {name:<29} {value:.6g}")
    print(f'As "{folder.name}" in: tensorboard --logdir {shlex.quote(str(folder.parent))}')
