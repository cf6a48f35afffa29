"""usage: fedsim ratings --root_output_dir=FOLDER

Fits Bradley-Terry ratings on the Elo scale to the matches in ratings.db. Prints them, and writes
them as a table and as a plot over generations.
"""

from collections.abc import Sequence
from pathlib import Path

from fedsim.cli import flags
from fedsim.registry.config import RegistryConfig


def main(arguments: Sequence[str]) -> None:
    config = flags.parse(RegistryConfig, arguments, __doc__, positional="root_output_dir")
    from fedsim.registry import standings

    table, paths = standings.write(Path(config.root_output_dir).expanduser())
    print(table.text())
    print(f"\nWrote {', '.join(map(str, paths))}")
