"""usage: fedsim models export [MODEL] --root_output_dir=FOLDER --output=PATH

Writes a model that plain Keras or TensorFlow loads, and a description of it as PATH.json. With
--client=ID, it is that client's personal model.
"""

from collections.abc import Sequence

from fedsim.cli import flags
from fedsim.registry.config import ExportConfig


def main(arguments: Sequence[str]) -> None:
    config = flags.parse(ExportConfig, arguments, __doc__, positional="model")
    from fedsim.registry.exporting.writing import export

    model_path, facts_path, usage = export(config)
    print(f"Wrote {model_path} and {facts_path}", *usage, sep="\n")
