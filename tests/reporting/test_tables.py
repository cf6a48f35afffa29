import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedsim.reporting import latex
from fedsim.reporting.tables import Cell, Table
from tests.reporting.folders import records


def table_of(text):
    return Table("t", text, [[Cell(text, text, {"name": text}, False), Cell("n", "1", {"n": 0.1})]])


@pytest.mark.parametrize(
    ("text", "escaped"),
    [
        (r"\input{x}", r"\textbackslash{}input\{x\}"),
        ("a_b & 5% #1 $", r"a\_b \& 5\% \#1 \$"),
        ("^^5c~", r"\textasciicircum{}\textasciicircum{}5c\textasciitilde{}"),
        ("[1]--a\nb", r"{[}1{]}-{}-a\textbackslash{}nb"),
        ("-1 ± 2", r"$-$1 $\pm$ 2"),
        ("μ = 1, Ω", r"$\mu$~=~1, $\Omega$"),
    ],
)
def test_latex_escapes_cells_and_captions(text, escaped):
    lines = table_of(text).latex().splitlines()
    assert {rf"{escaped} & 1 \\", rf"{escaped} & n \\", rf"\caption{{{escaped}}}"} <= set(lines)


@given(st.text("\\|&%$#_{}^~<>[]*`\n\r\x1ba", min_size=1))
def test_no_text_changes_the_shape_of_a_table(text):
    table = table_of(text)
    assert len(table.text().splitlines()) == 3
    assert "\x1b" not in table.text()
    row = re.sub(r"\\.", "", table.markdown().splitlines()[2])
    assert re.findall(r"[|<>\[\]*_`$&]", row) == ["|"] * 3
    row = table.latex().splitlines()[-4].removesuffix(r"\\")
    row = re.sub(r"\\text[a-z]+\{\}|\\[&%$#_{}]|\{[][*`]\}", "", row)
    assert re.findall(r"[\\&%$#_{}^~]", row) == ["&"]


def test_markdown_makes_no_link():
    assert r"| www\.a.b http\://a.b a\@b.c |" in table_of("www.a.b http://a.b a@b.c").markdown()


def test_a_spreadsheet_gets_no_formula():
    assert records(table_of("=1+1")) == [{"name": "'=1+1", "n": "0.1"}]


@given(st.text("\\&%$#_{}^~'`\n a", min_size=1))
def test_no_command_line_is_more_than_text_in_latex(text):
    _, line, _ = latex.code([text]).splitlines()
    line = line.removeprefix(r"\hangindent=1.5em ").removesuffix(r"\par")
    assert re.fullmatch(r"(\\(char\d+|text[a-z]+)\{\}|\\[&%$# ]|[an])+", line)


def test_shared_headings_span_their_columns_in_every_form():
    cells = [
        Cell(heading, "1", {}, above=(above,), emphasis=emphasis)
        for above, heading, emphasis in (
            ("A_", "x", "bold"),
            ("A_", "y", ""),
            ("B", "x", "underlined"),
        )
    ]
    table = Table("t", "", [[Cell("Name", "n", {}, False), *cells]])
    assert table.latex().splitlines()[8:13] == [
        r"\multicolumn{1}{c}{} & \multicolumn{2}{c}{A\_} & \multicolumn{1}{c}{B} \\",
        r"\cmidrule(lr){2-3}\cmidrule(lr){4-4}",
        r"Name & x & y & x \\",
        r"\midrule",
        r"n & {\bfseries\boldmath 1} & 1 & \underline{1} \\",
    ]
    assert table.markdown().splitlines()[0:3:2] == [
        r"| Name | A\_, x | A\_, y | B, x |",
        "| n | **1** | 1 | <u>1</u> |",
    ]
    assert table.text().splitlines()[-1].split() == ["n", "*1*", "1", "_1_"]


@pytest.mark.parametrize(("length", "spans_page", "shrinks"), [(9, 0, 0), (60, 1, 0), (120, 1, 1)])
def test_a_wide_table_spans_both_columns_and_then_shrinks(length, spans_page, shrinks):
    text = table_of("x" * length).latex()
    assert (r"\begin{table*}" in text, r"\resizebox" in text) == (spans_page, shrinks)
