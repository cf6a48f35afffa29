"""The look of every figure, and the row-a-setting plot that several share.

Figures are made without pyplot, so no backend is chosen and no window opens. Sizes are in inches.
"""

import contextlib
import io
import math
import re
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, cast

import matplotlib.style
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.container import Container, ErrorbarContainer
from matplotlib.figure import Figure

from fedsim.reporting.styles import COLOURS

if TYPE_CHECKING:
    from fedsim.reporting.statistics import Estimate

# Of the text of a paper, and of one column where it has two.
WIDTHS = {"page": 6.75, "column": 3.25}
MAX_ROWS = 40  # Of a figure with a row for each setting.
_PNG_DPI = 220
_SCREEN_DPI = 120
_MAX_LEGEND_COLUMNS = 6
# The room that a legend takes, estimated for its font size.
_LEGEND_CHARACTERS_PER_INCH = 13
_LEGEND_CHARACTER_WIDTH = 0.06
_LEGEND_HANDLE_WIDTH = 0.6
_LEGEND_LINE_HEIGHT = 0.16
_LEGEND_PADDING = 0.1
# The height of a figure with a row for each setting.
_ROWS_MARGIN = 0.65
_ROW_HEIGHT = 0.2
_ROW_HEIGHT_PER_EXTRA_LINE = 0.12
_STYLE = {
    "text.parse_math": False,  # A $ in a user's text is a $.
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "0.9",
    "grid.linewidth": 0.6,
    "legend.frameon": False,
    "legend.fontsize": 7.5,
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
    "lines.markeredgewidth": 0.8,
    "legend.handlelength": 3,  # Long enough to show a pattern of dashes.
    "legend.columnspacing": 1.4,
    "axes.linewidth": 0.6,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
}


class Picture(NamedTuple):
    """A finished figure. Its files are called NAME.png and NAME.pdf."""

    name: str
    caption: str
    png: bytes
    pdf: bytes
    inches: float  # Its width.

    @property
    def width_on_screen(self) -> int:
        """Its width in pixels."""
        return round(self.inches * _SCREEN_DPI)


@contextlib.contextmanager
def styled(width: str = "page") -> Iterator[None]:
    """Applies fedsim's style in place of the user's. Make and finish every figure inside it."""
    size: dict[str, object] = {"figure.figsize": (WIDTHS[width], WIDTHS[width])}
    if width == "column":
        size |= {"lines.linewidth": 1, "lines.markersize": 2.8}
    with matplotlib.style.context(["default", _STYLE, size]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def width() -> float:
    """Returns the width that `styled` has been asked for."""
    return float(matplotlib.rcParams["figure.figsize"][0])


def is_narrow() -> bool:
    """Says whether figures have to fit one column of two."""
    return width() <= WIDTHS["column"]


def figure(height: float, at_most: float = math.inf) -> Figure:
    """Returns an empty figure that lays itself out. It is as wide as there is room for."""
    return Figure(figsize=(min(width(), at_most), height), layout="constrained")


def finish(name: str, caption: str, drawn: Figure) -> Picture:
    """Renders a figure. The same figure always gives the same bytes."""
    png = io.BytesIO()
    drawn.savefig(png, format="png", dpi=_PNG_DPI)
    drawn.set_layout_engine("none")  # It is laid out by now.
    pdf = io.BytesIO()
    drawn.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Picture(name, caption, png.getvalue(), pdf.getvalue(), drawn.get_figwidth())


def wrap_label(text: str, width: int = 44) -> str:
    """Wraps a label to at most three lines of `width` characters, after its commas if it can."""
    if ", " in text:
        text = re.sub("(?<!,) ", "\N{NO-BREAK SPACE}", text)
    return textwrap.fill(text, width, max_lines=3, placeholder="…")


def plain_log_ticks(axis: Axis) -> None:
    """Labels a logarithmic axis with plain numbers: 1, 2, 5, 10, or 1, 10, 100 if it is long."""
    low, high = axis.get_view_interval()
    is_short = high < 60 * low
    axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if is_short else (1,)))
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:,g}"))
    axis.set_minor_formatter(ticker.NullFormatter())


def legend(drawn: Figure, entries: Mapping[str, Artist | Container]) -> None:
    """Puts the legend below the panels, and makes the figure taller by as much."""
    inches = drawn.get_figwidth()
    names = [wrap_label(name, int(_LEGEND_CHARACTERS_PER_INCH * inches)) for name in entries]
    num_columns = _legend_columns(names, inches)
    num_lines = sum(name.count("\n") + 1 for name in names)
    text_height = _LEGEND_LINE_HEIGHT * math.ceil(num_lines / num_columns)
    drawn.set_figheight(drawn.get_figheight() + text_height + _LEGEND_PADDING)
    # The space keeps a name that starts with "_", which Matplotlib would hide.
    names = [f" {name}" if name.startswith("_") else name for name in names]
    # Matplotlib takes the container of an error bar as a handle, though its types do not say so.
    handles = cast(list[Artist], list(entries.values()))
    drawn.legend(handles, names, loc="outside lower center", ncols=num_columns)


def _legend_columns(names: Sequence[str], figure_width: float) -> int:
    """Returns the fewest columns that hold the names in as few rows as the width allows."""
    longest = max((len(line) for name in names for line in name.splitlines()), default=0)
    column_width = _LEGEND_CHARACTER_WIDTH * longest + _LEGEND_HANDLE_WIDTH
    columns_that_fit = max(1, min(_MAX_LEGEND_COLUMNS, int(figure_width / column_width)))
    num_rows = math.ceil(len(names) / columns_that_fit)
    return math.ceil(len(names) / num_rows)


def rows_figure(names: Sequence[str], num_panels: int = 1) -> tuple[Figure, list[Axes]]:
    """Returns a figure and its panels, which share a row for each name, from the top down."""
    names = [wrap_label(name, 20 if is_narrow() else 44) for name in names]
    extra_lines = max(name.count("\n") for name in names)
    row_height = _ROW_HEIGHT + _ROW_HEIGHT_PER_EXTRA_LINE * extra_lines
    drawn = figure(_ROWS_MARGIN + row_height * len(names))
    panels = list(drawn.subplots(1, num_panels, sharey=True, squeeze=False)[0])
    panels[0].set_yticks(range(len(names)), names)
    panels[0].set_ylim(len(names) - 0.4, -0.6)
    for panel in panels:
        panel.grid()
        panel.tick_params(axis="y", length=0)
    return drawn, panels


def draw_estimates(
    panel: Axes, estimates: Sequence["Estimate"], scale: float = 1
) -> ErrorbarContainer:
    """Draws a mean and its interval on each row of a `rows_figure`."""
    means = [estimate.mean * scale for estimate in estimates]
    margins = [estimate.margin * scale for estimate in estimates]
    rows = range(len(estimates))
    return panel.errorbar(
        means, rows, xerr=margins, fmt="o", color=COLOURS[0], capsize=2, linewidth=1
    )
