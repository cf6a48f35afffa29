"""Tables as people and spreadsheets save them."""

import bz2
import csv
import gzip
import io
import lzma

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedsim.base.errors import InputError

CLEAN = """\
client,age,income,home town,score
007,31,1200.5,Oslo,1.5
007,45,-80.25,São Paulo,2.25
O'Brien,52,31000.75,Oslo,0.5
O'Brien,28,15.125,New York,4.75
NA,60,2500.5,Oslo,3.5
NA,39,7.5,New York,1.25
"""
OPTIONS = {"client_column": "client", "label_column": "score"}
HEADER, _, BODY = CLEAN.partition("\n")
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def each_line(form):
    return "".join(form(number, line) + "\n" for number, line in enumerate(CLEAN.splitlines()))


SAME = {
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": EUROPEAN,
    "decimal commas and thousands": EUROPEAN.replace("31000", "31.000").replace("1200", "1 200"),
    "thousands": CLEAN.replace("31000.75", '"31,000.75"'),
    "minus sign": CLEAN.replace("-", "\u2212"),
    "title": "Survey of 2024\n\n" + CLEAN,
    "padded title": "Survey,,,,\nSaved by,Ann,,,\n,,,,\n" + CLEAN,
    "separator line": "sep=;\n" + EUROPEAN,
    "blank rows": each_line(lambda _, line: f"{line}\n\n,,,,\n  "),
    "header case": HEADER.upper() + "\n" + BODY,
    "spaces": CLEAN.replace(",", " , "),
    "quoted": each_line(lambda _, line: '"' + line.replace(",", '","') + '"'),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "pandas index": each_line(lambda number, line: f"{number or ''},{line}"),
    "row of totals": CLEAN + "Total,255,34644.125,,13.75\n",
    "category case": CLEAN.replace("Oslo", "OSLO", 1),
    "category spacing": CLEAN.replace("New York", "New\u00a0York", 1),
    "category accents": CLEAN.replace("ã", "a\u0303"),
    "all at once": "\ufeffSurvey;;;;\r\n\r\n" + EUROPEAN.replace("\n", "\r\n") + ";;;;\r\n",
}


def test_a_clean_table_gives_its_values(table, store, contents):
    stored = store(table(CLEAN), **OPTIONS)
    assert stored.traits["columns"]["home town"] == ["oslo", "são paulo", "new york"]
    assert contents(stored) == {
        "007": [([31, 1200.5, 0], 1.5), ([45, -80.25, 1], 2.25)],
        "NA": [([60, 2500.5, 0], 3.5), ([39, 7.5, 2], 1.25)],
        "O'Brien": [([52, 31000.75, 0], 0.5), ([28, 15.125, 2], 4.75)],
    }


@pytest.mark.parametrize("form", SAME)
def test_another_way_of_saving_gives_the_clean_result(form, table, store):
    clean = store(table(CLEAN), **OPTIONS)
    assert store(table(SAME[form], "other.csv"), **OPTIONS).id == clean.id


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("a.csv.gz", gzip.compress),
        ("a.TSV.bz2", bz2.compress),
        ("a.data.xz", lzma.compress),
        ("a.txt", bytes),
    ],
)
def test_names_and_compression_change_nothing(name, pack, table, store):
    packed = table(pack(SAME["all at once"].encode()), name)
    assert store(packed, **OPTIONS).id == store(table(CLEAN), **OPTIONS).id


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("7.5", "n.d."), r"data row 6, \"income\": 'n.d.' is not a plain number"),
        (CLEAN.replace("7.5", "1e99"), "too large a number"),
        (CLEAN.replace("NA,60", ",60"), "data row 5.*no client id"),
        (CLEAN.replace(",45,", ","), "data row 2: 4 cells where the others have 5"),
        (CLEAN.replace("São", '"São'), "stray quote at line 3"),
        (CLEAN.replace("income", "AGE"), 'two columns named "AGE"'),
        (CLEAN.replace("income", ""), "Column 3 .* has no name"),
        (CLEAN.replace("client", "clients"), 'no column "client".*Did you mean "clients"'),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.encode("cp1252"), "not UTF-8"),
        (HEADER, "no training examples"),
    ],
)
def test_a_fault_is_named_with_its_place(content, message, table, store):
    with pytest.raises(InputError, match=message):
        store(table(content), **OPTIONS)


def test_a_number_that_reads_two_ways_needs_a_flag(table, store):
    path = table('x,label\n"1,234",a\n"5,678",b\n')
    with pytest.raises(InputError, match=r"1,234 can be read two ways; set --decimal_mark"):
        store(path)
    assert store(path, decimal_mark="point").array("x")[0] == 1234
    assert store(path, decimal_mark="comma").array("x")[0] == np.float32(1.234)


def test_a_client_named_total_keeps_its_rows(table, store, contents):
    assert len(contents(store(table(CLEAN.replace("NA", "Total")), **OPTIONS))["Total"]) == 2


def test_without_a_header_columns_are_numbered_and_the_last_is_the_label(table, store, contents):
    path = table("1,?,0\n2,5,1\n")
    assert list(store(path).traits["columns"]) == ["1", "2"]
    assert 'With no header, the column "3" is the label.' in store(path).notes
    named = store(path, column_names=["a", "b", "c"], label_column="a", ignore_columns=["b"])
    assert contents(named) == {"": [([0], "1"), ([1], "2")]}


def test_a_bad_cell_does_not_make_the_first_row_a_header(table, store):
    with pytest.raises(InputError, match=r"data row 1, .*'#DIV/0!' is not a plain number"):
        store(table("#DIV/0!,1,1\n2,5,0\n3,4,1\n"))


def test_a_table_longer_than_one_block_keeps_every_row(table, store):
    rows = "".join(f"c{i % 7},{i},{'padding' * 20},{i % 3}\n" for i in range(60_000))
    stored = store(table("client,x,note,label\n" + rows), client_column="client")
    assert stored.array("x")[:, 0].tolist() == list(range(60_000))
    assert (stored.groups("train").owners() == stored.groups("train").rows % 7).all()


@given(
    texts=st.lists(st.text("ab1 ,;|\t\n\"'é", min_size=1).filter(str.strip), min_size=2),
    separator=st.sampled_from(",;\t"),
)
def test_any_text_survives_pythons_csv_writer(texts, separator, tmp_path_factory, store, contents):
    file = io.StringIO()
    csv.writer(file, delimiter=separator).writerows([("who", "text"), *(("a", t) for t in texts)])
    path = tmp_path_factory.mktemp("texts") / "a.csv"
    path.write_bytes(file.getvalue().encode())
    assert contents(store(path, client_column="who", text_column="text")) == {"a": texts}


@given(
    rows=st.lists(st.tuples(*[st.integers(-(10**6), 10**6)] * 2), min_size=2, max_size=8),
    form=st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), ("\t", ".")]),
    header=st.booleans(),
)
def test_any_numbers_survive_either_decimal_mark(rows, form, header, tmp_path_factory, store):
    lines = [[f"{v / 4:.2f}".replace(".", form[1]) for v in row] for row in rows]
    lines = [["x", "z", "label"]] * header + [[*line, str(i % 2)] for i, line in enumerate(lines)]
    path = tmp_path_factory.mktemp("numbers") / "a.csv"
    path.write_text("\n".join(map(form[0].join, lines)))
    assert (store(path).array("x") == np.array(rows) / 4).all()
