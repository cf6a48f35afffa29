"""The colour, dashes and marker of each line. An algorithm has the same in every figure.

Any of the three tells lines apart by itself, so a figure also reads in grey.
"""

import collections
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colors

from fedsim.reporting.runs import Run
from fedsim.reporting.settings import Setting

Style = dict[str, Any]  # Arguments of Matplotlib's `plot`.

# The palette of Okabe and Ito, without its faint yellow, which stays distinct for the colour-blind.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#000000", "#56B4E9")
_DASHES = (
    "-",
    (0, (4, 1.5)),
    (0, (5, 1.2, 1, 1.2)),
    (0, (1, 1)),
    (0, (8, 2)),
    (0, (2, 2)),
    (0, (4, 1, 1, 1, 1, 1)),
)
_MARKERS = ("o", "s", "^", "D", "v", "P", "X", "<", ">", "*", "p")
# These have their style in every folder, so that the figures of one paper agree.
_RESERVED = {"fedavg": 0, "fedprox": 1, "scaffold": 2, "fedadam": 3, "fednova": 4, "centralized": 5}
# Further lines of one algorithm are mixed with white or black, by this share.
_SHADES = (("white", 0.0), ("white", 0.45), ("black", 0.45))


class Styles:
    """Hands out the styles of one report."""

    def __init__(self, runs: Sequence[Run]):
        """`runs` are all of the folder's, so that leaving some out changes no style."""
        algorithms = sorted({run.algorithm for run in runs})
        self._index = {name: _RESERVED[name] for name in algorithms if name in _RESERVED}
        free = (index for index in itertools.count() if index not in self._index.values())
        for name in algorithms:
            if name not in self._index:
                self._index[name] = next(free)

    def of(self, lines: Sequence[Setting]) -> list[Style]:
        """Returns a style for each line of a figure, given a setting of each."""
        algorithms = [setting.runs[0].algorithm for setting in lines]
        if len(set(algorithms)) == 1 and len(lines) > 1:  # They differ in something else.
            return [line_style(index) for index in range(len(lines))]
        seen: collections.Counter[str] = collections.Counter()
        styles = []
        for algorithm in algorithms:
            styles.append(line_style(self._index[algorithm], variant=seen[algorithm]))
            seen[algorithm] += 1
        return styles


def line_style(index: int, variant: int = 0) -> Style:
    """Once the colours run out, they come again with other dashes and markers."""
    lap, place = divmod(index, len(COLOURS))
    tint, share = _SHADES[variant % len(_SHADES)]
    own = np.array(colors.to_rgb(COLOURS[place]))
    red, green, blue = (1 - share) * own + share * np.array(colors.to_rgb(tint))
    colour = colors.to_hex((red, green, blue))
    return {
        "color": colour,
        "linestyle": _DASHES[(place + lap) % len(_DASHES)],
        "marker": _MARKERS[(index + variant) % len(_MARKERS)],
        "markerfacecolor": "white" if variant else colour,
    }
