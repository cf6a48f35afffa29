"""usage: fedsim corpus build PATH [--flag=value ...]

Parses the data into the cache folder (FEDSIM_CACHE moves it) and prints the id, which --data
takes. One corpus serves every seed, partition and atomizer: give those to `fedsim train`.
"""

import sys
from collections.abc import Sequence

from fedsim.base import flagfiles
from fedsim.base.options import options_of
from fedsim.cli import flags
from fedsim.cli.printing import print_facts
from fedsim.data.config import CorpusConfig, ReadConfig


def main(arguments: Sequence[str]) -> None:
    arguments = flagfiles.expand(arguments)
    flags.refuse(
        arguments,
        options_of(CorpusConfig).keys() - options_of(ReadConfig).keys(),
        "is not stored: one corpus serves every value of it. Build without it, and give it to "
        "`fedsim train`, `corpus show` or `corpus export`.",
    )
    config = flags.parse(ReadConfig, arguments, __doc__, positional="data", spec=CorpusConfig)
    from fedsim.data import summary
    from fedsim.data.building.finding import find_or_build

    stored = find_or_build(config)
    print_facts(summary.contents(stored), sys.stderr)
    print(stored.id)
