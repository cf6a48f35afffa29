"""usage: fedsim sweep --root_output_dir=FOLDER --range=FLAG=log:LOW:HIGH [--flag=value ...]

Searches the ranges for the best validation metric, with the other flags as for fedsim train, and
writes the best trial as a flagfile. The same command again, later or at once, shares the study.
Exit status: 0 done, 1 some trials crashed, 2 bad input, 3 all diverged, 130 interrupted.
"""

from collections.abc import Sequence

from fedsim.cli import grid_flags
from fedsim.sweeps.config import SweepConfig


def main(arguments: Sequence[str]) -> None:
    options = grid_flags.parse(SweepConfig, arguments, __doc__, repeated=("range",))
    from fedsim.sweeps import sweep, values

    sweep.run(options, values.parse_ranges(options.config.range))
