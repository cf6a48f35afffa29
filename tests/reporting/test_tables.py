import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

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
