"""usage: fedsim corpus show ID_OR_PATH [--flag=value ...]

Describes and plots the clients that `fedsim train` would see with the same data flags.
"""

import dataclasses
import sys
from collections.abc import Sequence
from pathlib import Path

from fedsim.base.errors import InputError
from fedsim.base.options import option
from fedsim.cli import flags
from fedsim.cli.printing import print_facts
from fedsim.data.config import CorpusConfig


@dataclasses.dataclass(frozen=True, kw_only=True)
class ShowConfig(CorpusConfig):
    plot: str | None = option(
        None, "Where to save the plot, as .png, .svg or .pdf. By default in the cache folder."
    )

    def check(self) -> None:
        super().check()
        if self.plot is not None and not self.plot.lower().endswith((".png", ".svg", ".pdf")):
            raise InputError(f'--plot must end in .png, .svg or .pdf, and "{self.plot}" does not.')


def main(arguments: Sequence[str]) -> None:
    config = flags.parse(ShowConfig, arguments, __doc__, positional="data", spec=CorpusConfig)
    from fedsim.data import plot, summary
    from fedsim.data.building.finding import find_or_build
    from fedsim.data.store import cache

    stored = find_or_build(config)
    survey = summary.Survey(stored, config)
    print_facts(summary.contents(stored) | survey.facts(), sys.stdout)
    path = Path(config.plot).expanduser() if config.plot else cache.plot_of(stored.id)
    plot.save(survey, path)
    print_facts({"plot": str(path)}, sys.stdout)
