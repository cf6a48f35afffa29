"""usage: fedsim models export [MODEL] --root_output_dir=FOLDER --output=PATH

Writes a model that plain TensorFlow loads, and its vocabulary, classes and scaling as PATH.json.
"""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from fedsim.base.options import option
from fedsim.cli import flags
from fedsim.registry.config import OneModelConfig


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExportConfig(OneModelConfig):
    output: str = option(
        dataclasses.MISSING, "A new file that ends in .keras, or a new folder for a SavedModel."
    )


def main(arguments: Sequence[str]) -> None:
    config = flags.parse(ExportConfig, arguments, __doc__, positional="model")
    from fedsim.registry.exporting import export
    from fedsim.training.outputs.registry import Registry

    model = Registry(config.root_output_dir).find(config.model)
    model_path, json_path = export(model, Path(config.output).expanduser())
    print(f"Wrote {model_path} and {json_path}")
