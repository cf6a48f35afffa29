"""A table, and its forms: terminal text, CSV, Markdown and LaTeX. Users' text stays text."""

import dataclasses
import math
import re
from collections.abc import Mapping

from fedsim.reporting.labels import plain
from fedsim.training.outputs.results import to_csv

_MAX_PRINTED_ROWS = 40
_LATEX_ESCAPES = str.maketrans(
    {
        **{char: f"\\{char}" for char in "&%$#_{}"},
        # After \\ or a rule, [ and * would be arguments.
        **{char: "{" + char + "}" for char in "[]*`"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "∞": r"$\infty$",
        "²": "$^2$",
        "†": r"$\dagger$",
    }
)
# Markup, and the colon or dot that would make an address into a link.
_MARKDOWN_SPECIAL = re.compile(r"[\\`*_\[\]<>|~&$#@]|:(?=\S)|(?<=www)\.")


@dataclasses.dataclass(frozen=True)
class Cell:
    """A cell of a table, which also says what its column is called and how it is aligned."""

    heading: str
    text: str
    data: Mapping[str, object]  # The columns that the CSV file has in its place, at full precision.
    is_number: bool = True


@dataclasses.dataclass(frozen=True)
class Table:
    """Rows of cells. Every form but CSV leaves out a column that has no text in any row."""

    name: str  # Of its files.
    caption: str
    rows: list[list[Cell]]

    @property
    def _columns(self) -> list[tuple[Cell, ...]]:
        columns = zip(*self.rows, strict=True)
        return [column for column in columns if any(cell.text for cell in column)]

    @property
    def numeric(self) -> list[bool]:
        """For each column of `lines`, whether it holds numbers and so is aligned to the right."""
        return [column[0].is_number for column in self._columns]

    @property
    def lines(self) -> list[tuple[str, ...]]:
        """The headings, and then the texts of each row."""
        columns = [[column[0].heading, *(cell.text for cell in column)] for column in self._columns]
        return [tuple(map(plain, line)) for line in zip(*columns, strict=True)]

    def text(self, max_rows: int = _MAX_PRINTED_ROWS) -> str:
        """Returns the first rows in aligned columns, for the terminal."""
        lines = self.lines[: 1 + max_rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, tuple("-" * width for width in widths))
        numeric = self.numeric
        printed = []
        for line in lines:
            padded = [
                text.rjust(width) if is_number else text.ljust(width)
                for text, width, is_number in zip(line, widths, numeric, strict=True)
            ]
            printed.append("  ".join(padded).rstrip())
        if len(self.rows) > max_rows:
            printed.append(f"and {len(self.rows) - max_rows:,} more in {self.name}.csv")
        return "\n".join(printed)

    def csv(self) -> bytes:
        """Returns the cells' data as a CSV file, in which NaN is left empty."""
        header = [name for cell in self.rows[0] for name in cell.data]
        rows = [
            [_none_if_nan(value) for cell in row for value in cell.data.values()]
            for row in self.rows
        ]
        return to_csv([header, *rows])

    def markdown(self) -> str:
        """Returns the table in Markdown, with its caption below."""
        lines = [[_escape_markdown(text) for text in line] for line in self.lines]
        lines.insert(1, ["---:" if is_number else ":---" for is_number in self.numeric])
        body = "".join(f"| {' | '.join(line)} |\n" for line in lines)
        return f"{body}\n{_escape_markdown(plain(self.caption))}\n"

    def latex(self) -> str:
        """Returns a LaTeX `table` environment, with the label tab:NAME."""
        header, *body = (" & ".join(map(_escape_latex, line)) + r" \\" for line in self.lines)
        alignment = "".join("r" if is_number else "l" for is_number in self.numeric)
        lines = [
            r"% Needs \usepackage{booktabs}.",
            r"\begin{table}",
            r"\centering\small",
            r"\caption{" + _escape_latex(plain(self.caption)) + "}",
            r"\label{tab:" + self.name + "}",
            r"\begin{tabular}{" + alignment + "}",
            r"\toprule",
            header,
            r"\midrule",
            *body,
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"


def _none_if_nan(value: object) -> object:
    return None if isinstance(value, float) and math.isnan(value) else value


def _escape_markdown(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", text)


def _escape_latex(text: str) -> str:
    text = text.translate(_LATEX_ESCAPES)
    text = re.sub("-(?=-)", "-{}", text)  # Two hyphens would become a dash.
    return re.sub(r"^-(?=\d)", "$-$", text)  # A negative number gets a true minus sign.
