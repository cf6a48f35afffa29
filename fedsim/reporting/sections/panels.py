"""A figure with a panel for each value of some axes, which share their scales and one legend."""

import math
from collections.abc import Callable, Sequence

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.container import Container
from matplotlib.figure import Figure

from fedsim.reporting import drawing
from fedsim.reporting.analysis import Analysis
from fedsim.reporting.settings import Key, Setting, group_by
from fedsim.reporting.styles import Style

MAX_LINES = 14
_MAX_ACROSS = 4
_MIN_PANEL_HEIGHT = 1.1
_PANEL_SHAPE = 0.72  # Its height, over its width.
_MAX_PANEL_HEIGHT = 2.2
_MARGIN_HEIGHT = 0.4  # For the numbers and the name of the horizontal axis.
_TITLE_HEIGHT = 0.2
_SINGLE_PANEL_WIDTH = 4.5
_CHARACTERS_PER_INCH = 15

# Draws one line in a panel, from the settings that make it up. Returns the legend's handle.
DrawLine = Callable[[Axes, list[Setting], Style], Artist | Container]


class Panels:
    """Divides settings into panels, and those of a panel into lines.

    Attributes:
      drawn: The settings that there is room for, which are those of the best lines.
      by_panel: Those of each panel.
    """

    def __init__(
        self,
        analysis: Analysis,
        settings: Sequence[Setting],
        along: Sequence[str] = (),
    ):
        """A line joins the settings that differ only on the axes `along`."""
        self._analysis = analysis
        arranged = analysis.arrangement
        self._panel_axes = [axis for axis in arranged.panels if axis not in along]
        taken = (*self._panel_axes, *along)
        self._line_axes = [axis for axis in arranged.axes if axis not in taken]
        keys = dict.fromkeys(self._line_of(setting) for setting in settings)
        self._num_lines = len(keys)
        if len(keys) > MAX_LINES:
            keys = dict.fromkeys(map(self._line_of, analysis.best_first(settings)))
        kept = set(list(keys)[:MAX_LINES])
        self.drawn = [setting for setting in settings if self._line_of(setting) in kept]
        self.by_panel = self._grouped(self.drawn, self._panel_axes)
        self._lines = [line[0] for line in self._grouped(self.drawn, self._line_axes)]

    def place(self, setting: Setting) -> int:
        """Returns the place of a drawn setting's line in the legend."""
        return list(map(self._line_of, self._lines)).index(self._line_of(setting))

    @property
    def note(self) -> str:
        """A sentence that says that some lines are left out, if any are."""
        if self._num_lines <= MAX_LINES:
            return ""
        return f"The best {MAX_LINES} of {self._num_lines} lines are drawn."

    def draw(self, draw_line: DrawLine, x_label: str, y_label: str) -> tuple[Figure, list[Axes]]:
        """Returns the figure and its panels, with every line, the labels and the legend."""
        analysis = self._analysis
        styles = analysis.styles.of(self._lines)
        figure, panels, num_across = _figure(len(self.by_panel), len(self._lines))
        handles = {}
        for panel, settings in zip(panels, self.by_panel, strict=True):
            for line in self._grouped(settings, self._line_axes):
                place = self.place(line[0])
                handles[place] = draw_line(panel, line, styles[place])
            if self._panel_axes:
                title = analysis.labels.heading(settings[0], self._panel_axes)
                width = int(_CHARACTERS_PER_INCH * figure.get_figwidth() / num_across)
                panel.set_title(drawing.wrap_label(title, width))
            panel.grid()
        _label_axes(figure, panels, num_across, x_label, y_label)
        if len(self._lines) > 1:
            labels = [analysis.labels.heading(line, self._line_axes) for line in self._lines]
            drawing.legend(figure, {label: handles[place] for place, label in enumerate(labels)})
        return figure, panels

    def _line_of(self, setting: Setting) -> Key:
        return setting.key(self._line_axes)

    def _grouped(self, settings: Sequence[Setting], axes: Sequence[str]) -> list[list[Setting]]:
        return group_by(self._analysis.in_order(settings, axes), lambda setting: setting.key(axes))


def _figure(num_panels: int, num_lines: int) -> tuple[Figure, list[Axes], int]:
    """Returns an empty figure, its panels, and how many of them stand side by side."""
    width = drawing.width()
    if num_panels == 1 and num_lines <= 4:  # A long legend needs the whole width.
        width = min(width, _SINGLE_PANEL_WIDTH)
    max_across = _MAX_ACROSS
    if drawing.is_narrow():
        max_across = 3 if num_panels % 3 == 0 else 2
    num_down = math.ceil(num_panels / max_across)
    num_across = math.ceil(num_panels / num_down)
    panel_height = min(max(_PANEL_SHAPE * width / num_across, _MIN_PANEL_HEIGHT), _MAX_PANEL_HEIGHT)
    title_height = _TITLE_HEIGHT * (num_panels > 1)
    figure = drawing.figure(num_down * (panel_height + title_height) + _MARGIN_HEIGHT, width)
    grid = figure.subplots(num_down, num_across, sharex=True, sharey=True, squeeze=False)
    panels = list(grid.flat)
    for unused in panels[num_panels:]:
        unused.remove()
    return figure, panels[:num_panels], num_across


def _label_axes(
    figure: Figure, panels: Sequence[Axes], num_across: int, x_label: str, y_label: str
) -> None:
    """Labels the lowest panel of each column, and the first of each row."""
    x_width = int(_CHARACTERS_PER_INCH * figure.get_figwidth() / num_across)
    lowest = panels[-num_across:]
    for panel in lowest:
        panel.tick_params(labelbottom=True)
        panel.set_xlabel(drawing.wrap_label(x_label, x_width))
    if len(x_label) > x_width and num_across % 2 and len(panels) % num_across == 0:
        # A name that is too long for a panel stands once, under the middle one.
        for index, panel in enumerate(lowest):
            whole = drawing.wrap_label(x_label, x_width * num_across)
            panel.set_xlabel(whole if index == num_across // 2 else "")
    num_down = math.ceil(len(panels) / num_across)
    y_width = int(_CHARACTERS_PER_INCH * figure.get_figheight() / num_down)
    for panel in panels[::num_across]:
        panel.set_ylabel(drawing.wrap_label(y_label, y_width))
