"""usage: fedsim grid --root_output_dir=FOLDER --axis=FLAG=VALUE,VALUE,... [--flag=value ...]

Trains every combination of the axes' values, with the other flags as for fedsim train. The same
command again skips finished cells and resumes the rest. With --tune, it finds each setting's best
values on one seed, and repeats only those with the other seeds.
Exit status: 0 done, 1 some cells crashed, 2 bad input, 130 interrupted.
"""

from collections.abc import Sequence

from fedsim.cli import grid_flags
from fedsim.sweeps.config import GridConfig


def main(arguments: Sequence[str]) -> None:
    options = grid_flags.parse(GridConfig, arguments, __doc__, repeated=("axis", "together"))
    from fedsim.sweeps import grid, values

    grid.run(options, values.parse_axes(options.config.axis))
