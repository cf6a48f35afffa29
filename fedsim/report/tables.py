"""A table, and its forms: terminal text, CSV, Markdown and LaTeX. Users' text stays text."""

import dataclasses
import math
import re
from typing import Any

from fedsim.report.labels import plain
from fedsim.training.outputs.results import to_csv

_MOST_PRINTED = 40
_LATEX = str.maketrans(
    {c: f"\\{c}" for c in "&%$#_{}"}
    | {c: f"{{{c}}}" for c in "[]*`"}  # After \\ or a rule, [ and * would be arguments.
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"±": r"$\pm$", "∞": r"$\infty$", "†": r"$\dagger$"}
)


@dataclasses.dataclass(frozen=True)
class Cell:
    heading: str
    text: str
    data: dict[str, Any]  # What the CSV file holds in its place, at full precision.
    is_number: bool = True


@dataclasses.dataclass(frozen=True)
class Table:
    name: str
    caption: str
    rows: list[list[Cell]]

    @property
    def _filled(self) -> list[tuple[Cell, ...]]:
        return [column for column in zip(*self.rows, strict=True) if any(c.text for c in column)]

    @property
    def numeric(self) -> list[bool]:
        return [column[0].is_number for column in self._filled]

    @property
    def lines(self) -> list[tuple[str, ...]]:
        """The headings and then each row, without the columns that are empty."""
        columns = [[column[0].heading, *(cell.text for cell in column)] for column in self._filled]
        return [tuple(map(plain, line)) for line in zip(*columns, strict=True)]

    def text(self, max_rows: int = _MOST_PRINTED) -> str:
        lines, numeric = self.lines[: max_rows + 1], self.numeric
        more = len(self.rows) - max_rows
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, tuple("-" * width for width in widths))
        forms = [f"{'>' if right else '<'}{w}" for right, w in zip(numeric, widths, strict=True)]
        text = "\n".join("  ".join(map(format, line, forms)).rstrip() for line in lines)
        return text + f"\nand {more:,} more in {self.name}.csv" * (more > 0)

    def csv(self) -> bytes:
        def written(value: Any) -> Any:
            return None if isinstance(value, float) and math.isnan(value) else value

        names = [name for cell in self.rows[0] for name in cell.data]
        rows = ([written(v) for cell in row for v in cell.data.values()] for row in self.rows)
        return to_csv([names, *rows])

    def markdown(self) -> str:
        lines = [list(map(_markdown, line)) for line in self.lines]
        lines.insert(1, ["---:" if right else ":---" for right in self.numeric])
        body = "".join(f"| {' | '.join(line)} |\n" for line in lines)
        return f"{body}\n{_markdown(plain(self.caption))}\n"

    def latex(self) -> str:
        head, *body = (" & ".join(map(_latex, line)) + r" \\" for line in self.lines)
        alignment = "".join("r" if right else "l" for right in self.numeric)
        lines = [r"% Needs \usepackage{booktabs}.", r"\begin{table}", r"\centering\small"]
        lines += [rf"\caption{{{_latex(plain(self.caption))}}}", rf"\label{{tab:{self.name}}}"]
        lines += [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", head, r"\midrule", *body]
        return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""])


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|~&$#@]|:(?=\S)|(?<=www)\.", r"\\\g<0>", text)


def _latex(text: str) -> str:
    escaped = re.sub("-(?=-)", "-{}", text.translate(_LATEX))
    return re.sub(r"^-(?=\d)", "$-$", escaped)
