"""A table, and its forms: terminal text, CSV, Markdown and LaTeX. Users' text stays text."""

import dataclasses
import functools
import itertools
import math
import re
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from fedsim.reporting import latex
from fedsim.reporting.names import plain
from fedsim.training.outputs.results import to_csv

Emphasis = Literal["", "bold", "underlined"]

_MAX_PRINTED_ROWS = 40
_GAP = 2  # Between columns, in characters.
# How many characters of a table's text fit across one column of a paper, and across its page.
_COLUMN_CHARACTERS = 48
_PAGE_CHARACTERS = 100
# Markup, and the colon or dot that would make an address into a link.
_MARKDOWN_SPECIAL = re.compile(r"[\\`*_\[\]<>|~&$#@]|:(?=\S)|(?<=www)\.")
_IN_TERMINAL = {"": "{}", "bold": "*{}*", "underlined": "_{}_"}
_IN_MARKDOWN = {"": "{}", "bold": "**{}**", "underlined": "<u>{}</u>"}
_IN_LATEX = {"": "{}", "bold": r"{{\bfseries\boldmath {}}}", "underlined": r"\underline{{{}}}"}


@dataclasses.dataclass(frozen=True)
class Cell:
    """A cell of a table, which also says what its column is called and how it is aligned."""

    heading: str
    text: str
    data: Mapping[str, object]  # The columns that the CSV file has in its place, at full precision.
    is_number: bool = True
    emphasis: Emphasis = ""
    above: tuple[str, ...] = ()  # Headings that it shares with its neighbours, from the top down.


class Span(NamedTuple):
    """A heading over some neighbouring columns."""

    text: str
    start: int
    length: int


@dataclasses.dataclass(frozen=True)
class Table:
    """Rows of cells. Every form but CSV leaves out a column that has no text in any row."""

    name: str  # Of its files.
    caption: str
    rows: list[list[Cell]]
    # The rows of the CSV file, if they are not those of the table.
    records: Sequence[Mapping[str, object]] | None = None

    @functools.cached_property
    def body(self) -> list[tuple[Cell, ...]]:
        """The rows, with the cells that are shown."""
        columns = zip(*self.rows, strict=True)
        shown = [column for column in columns if any(cell.text for cell in column)]
        return list(zip(*shown, strict=True))

    @property
    def spans(self) -> list[list[Span]]:
        """The lines of shared headings, from the top down."""
        first_row = self.body[0]
        levels = []
        for depth in range(1, max(len(cell.above) for cell in first_row) + 1):
            level = []
            start = 0
            for above, group in itertools.groupby(cell.above[:depth] for cell in first_row):
                length = len(list(group))
                level.append(Span(plain(above[-1]) if len(above) == depth else "", start, length))
                start += length
            levels.append(level)
        return levels

    @property
    def lines(self) -> list[tuple[str, ...]]:
        """The columns' own headings, and then the texts of each row."""
        headings = tuple(plain(cell.heading) for cell in self.body[0])
        return [headings, *(tuple(plain(cell.text) for cell in row) for row in self.body)]

    def text(self, max_rows: int = _MAX_PRINTED_ROWS) -> str:
        """Returns the first rows in aligned columns, for the terminal."""
        rows = [[_in_terminal(cell, self._is_emphasized) for cell in row] for row in self.body]
        lines = [list(self.lines[0]), *rows[:max_rows]]
        widths = self._widths(lines)
        lines.insert(1, ["-" * width for width in widths])
        printed = [
            [span.text.center(_width_of(span, widths)) for span in level] for level in self.spans
        ]
        for line in lines:
            columns = zip(line, widths, self.body[0], strict=True)
            printed.append(
                [(text.rjust if cell.is_number else text.ljust)(w) for text, w, cell in columns]
            )
        if len(self.rows) > max_rows:
            printed.append([f"and {len(self.rows) - max_rows:,} more in {self.name}.csv"])
        return "\n".join((" " * _GAP).join(line).rstrip() for line in printed)

    def csv(self) -> bytes:
        """Returns the cells' data as a CSV file, in which NaN is left empty."""
        rows = [[item for cell in row for item in cell.data.items()] for row in self.rows]
        if self.records is not None:
            rows = [list(record.items()) for record in self.records]
        header = [name for name, _ in rows[0]]
        return to_csv([header, *([_none_if_nan(value) for _, value in row] for row in rows)])

    def markdown(self) -> str:
        """Returns the table in Markdown, with its caption below. A heading repeats those above."""
        first_row = self.body[0]
        levels = [level for level in self.spans if sum(bool(span.text) for span in level) > 1]
        headings: list[list[str]] = [[] for _ in first_row]
        for span in itertools.chain(*levels):
            for index in range(span.start, span.start + span.length):
                headings[index] += [span.text] if span.text else []
        lines = [
            [
                escape_markdown(", ".join([*above, cell.heading]))
                for above, cell in zip(headings, first_row, strict=True)
            ],
            ["---:" if cell.is_number else ":---" for cell in first_row],
        ]
        for row in self.body:
            lines.append([_IN_MARKDOWN[c.emphasis].format(escape_markdown(c.text)) for c in row])
        body = "".join(f"| {' | '.join(line)} |\n" for line in lines)
        return f"{body}\n{escape_markdown(self.caption)}\n"

    def latex(self) -> str:
        """Returns a LaTeX `table`, with the label tab:NAME.

        If it is too wide for a column it spans the page, and if it is too wide for that it shrinks.
        """
        widths = self._widths(self.lines)
        width = sum(widths) + _GAP * len(widths)
        environment = "table*" if width > _COLUMN_CHARACTERS else "table"
        tabular = self._tabular()
        packages = "booktabs"
        if width > _PAGE_CHARACTERS:
            without_graphicx = r"\providecommand{\resizebox}[3]{#3}"
            tabular = [without_graphicx, r"\resizebox{\linewidth}{!}{%", *tabular, "}"]
            packages += ",graphicx"
        lines = [
            rf"% Needs \usepackage{{{packages}}}.",
            rf"\begin{{{environment}}}",
            r"\centering\small",
            rf"\caption{{{latex.escape(self.caption)}}}",
            rf"\label{{tab:{self.name}}}",
            r"\smallskip",
            *tabular,
            rf"\end{{{environment}}}",
        ]
        return "\n".join(lines) + "\n"

    def _tabular(self) -> list[str]:
        alignment = "".join("r" if cell.is_number else "l" for cell in self.body[0])
        lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule"]
        for level in self.spans:
            texts = (rf"\multicolumn{{{s.length}}}{{c}}{{{latex.escape(s.text)}}}" for s in level)
            rules = (
                rf"\cmidrule(lr){{{s.start + 1}-{s.start + s.length}}}" for s in level if s.text
            )
            lines += [" & ".join(texts) + r" \\", "".join(rules)]
        lines += [" & ".join(map(latex.escape, self.lines[0])) + r" \\", r"\midrule"]
        for row in self.body:
            texts = (_IN_LATEX[cell.emphasis].format(latex.escape(cell.text)) for cell in row)
            lines.append(" & ".join(texts) + r" \\")
        return [*lines, r"\bottomrule", r"\end{tabular}"]

    @functools.cached_property
    def _is_emphasized(self) -> bool:
        return any(cell.emphasis for row in self.rows for cell in row)

    def _widths(self, lines: Sequence[Sequence[str]]) -> list[int]:
        """Returns the characters that each column needs, with room for the headings above it."""
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        for span in itertools.chain(*reversed(self.spans)):
            widths[span.start] += max(0, len(span.text) - _width_of(span, widths))
        return widths


def escape_markdown(text: str) -> str:
    """Returns Markdown that shows just this text."""
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", plain(text))


def _in_terminal(cell: Cell, leaves_room: bool) -> str:
    """With `leaves_room`, a plain number stays in line with those that have a mark after them."""
    text = _IN_TERMINAL[cell.emphasis].format(plain(cell.text))
    return f"{text} " if leaves_room and cell.is_number and not cell.emphasis else text


def _width_of(span: Span, widths: Sequence[int]) -> int:
    return sum(widths[span.start : span.start + span.length]) + _GAP * (span.length - 1)


def _none_if_nan(value: object) -> object:
    return None if isinstance(value, float) and math.isnan(value) else value
