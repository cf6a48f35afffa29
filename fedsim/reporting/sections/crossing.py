"""Lays settings out as a table with some axes down its rows and others across its columns."""

import dataclasses
from collections.abc import Sequence

from fedsim.reporting import arrangement
from fedsim.reporting.analysis import Analysis
from fedsim.reporting.settings import Key, Setting, group_by
from fedsim.reporting.tables import Cell

_MAX_HEADING_COLUMNS = 3  # With more, one label stands for them all.


class Crossing:
    """The rows and the columns of the settings that a report shows.

    Attributes:
      rows, columns: A setting of each row, and one of each column.
    """

    def __init__(self, analysis: Analysis):
        self._analysis = analysis
        self._row_axes = analysis.arrangement.rows
        self._column_axes = analysis.arrangement.columns
        self._row_families = arrangement.families(self._row_axes, analysis.shown)
        if len(self._row_families) > _MAX_HEADING_COLUMNS:
            self._row_families = [self._row_axes]
        self._column_families = arrangement.families(self._column_axes, analysis.shown)
        self.rows = self._examples(self._row_families)
        self.columns = self._examples(self._column_families)
        self._settings = {self._place(setting, setting): setting for setting in analysis.shown}

    def at(self, row: Setting, column: Setting) -> Setting | None:
        """Returns the setting of a cell, or None if it was not run."""
        return self._settings.get(self._place(row, column))

    def row_headings(self, row: Setting) -> list[Cell]:
        """Returns the cells that begin a row. An outer value is given only where it changes."""
        index = self.rows.index(row)
        cells = []
        outer_axes: list[str] = []
        for family in self._row_families:
            outer_axes += family
            is_repeat = index > 0 and self.rows[index - 1].key(outer_axes) == row.key(outer_axes)
            text = "" if is_repeat else self._row_text(row, family)
            cells.append(Cell(self._row_heading(family), text, {}, is_number=False))
        return cells

    def headed(self, cell: Cell, column: Setting, is_one_of_several: bool) -> Cell:
        """Puts a cell under its column's headings. Its own heading says what it holds."""
        labels = [self._label(column, family) for family in self._column_families]
        *above, heading = [*labels, cell.heading] if is_one_of_several else [cell.heading, *labels]
        return dataclasses.replace(cell, heading=heading, above=tuple(above))

    def _examples(self, families: Sequence[Sequence[str]]) -> list[Setting]:
        axes = [axis for family in families for axis in family]
        in_order = self._analysis.in_order(self._analysis.shown, axes)
        return [group[0] for group in group_by(in_order, lambda setting: setting.key(axes))]

    def _place(self, row: Setting, column: Setting) -> tuple[Key, Key]:
        return row.key(self._row_axes), column.key(self._column_axes)

    def _row_heading(self, family: Sequence[str]) -> str:
        names = self._analysis.names
        is_named_by_first = len(family) == 1 or family[0] in names.self_explanatory
        return names.heading(family[0]) if is_named_by_first else "Setting"

    def _row_text(self, row: Setting, family: Sequence[str]) -> str:
        if len(family) == 1:
            return self._analysis.labels.value(family[0], row)
        return self._label(row, family)

    def _label(self, setting: Setting, family: Sequence[str]) -> str:
        return self._analysis.labels.heading(setting, family)
