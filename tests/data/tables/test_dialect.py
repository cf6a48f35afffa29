"""Headers that do not look like headers, spaces as separators, and numbers that read two ways."""

import csv

import numpy as np
import pandas as pd
import pytest

from fedsim.base.errors import InputError

X = np.round(np.random.default_rng(0).normal(size=(30, 3)), 2).astype(np.float32)
LABELS = ["cat", "dog"] * 15


def lines(separator, start=""):
    rows = enumerate(zip(X, LABELS, strict=True), 1)
    return "".join(
        start.format(n) + separator.join([*map(str, x), label]) + "\n" for n, (x, label) in rows
    )


@pytest.mark.parametrize(
    "content",
    [
        lines(","),
        "0,1,2,3\n" + lines(","),
        "2019,2020,2021,kind\n" + lines(","),
        "400.5,401.5,402.5,label\n" + lines(","),
        lines(" "),
        lines("   ", start="  "),
        lines(" \t"),
        "# a b c label\n" + lines(" "),
        "a b c label\n" + lines(" "),
        '"a" "b" "c" "label"\n' + lines(" ", start='"{}" '),
        "a\tb\tc\tlabel\n" + lines("\t", start="row{}\t"),
        "a,b,c,label\n" + lines(",", start="{},"),
    ],
    ids=lambda content: content.partition("\n")[0],
)
def test_every_row_is_read_and_no_other(content, table, store, contents):
    last = {"0,1": "3", "201": "kind"}.get(content[:3])
    stored = store(table(content), label_column=last)
    assert contents(stored) == {"": list(zip(X.tolist(), LABELS, strict=True))}


def test_a_long_cell_is_read_and_the_csv_module_keeps_its_limit(table, store, contents):
    limit = csv.field_size_limit()
    text = "a" * 200_000
    stored = store(table(f"text\n{text}\n"), text_column="text")
    assert contents(stored) == {"": [text]}
    assert csv.field_size_limit() == limit < len(text)


def test_a_table_of_words_without_a_header_keeps_its_first_row(table, store):
    stored = store(table("low,big,no\nhigh,big,yes\nlow,small,yes\n" * 4))
    assert len(stored.array("y")) == 12


@pytest.mark.parametrize(("header", "rows"), [("yes", 2), ("no", 3)])
def test_a_flag_settles_the_first_row(header, rows, table, store):
    stored = store(table("1,2,3\n4,5,0\n7,8,1\n"), header=header, label_column="3")
    assert len(stored.array("y")) == rows


@pytest.mark.parametrize(
    "content", ["pay;y\n1.250;0\n950;1\n", "pay,y\n1.250,0\n950,1\n", "pay;y\n1.250;0\n2.500;1\n"]
)
def test_a_point_that_may_mark_thousands_needs_a_flag(content, table, store):
    with pytest.raises(InputError, match="can be read two ways"):
        store(table(content))
    assert store(table(content), decimal_mark="comma").array("x")[0] == [1250]
    assert store(table(content), decimal_mark="point").array("x")[0] == [1.25]


def test_another_column_can_show_what_the_point_means(table, store):
    stored = store(table("pay;rate;y\n1.250;0,5;0\n950;1,25;1\n"))
    assert stored.array("x").tolist() == [[1250, 0.5], [950, 1.25]]


@pytest.mark.parametrize("offset", [1.7e9, 1.7e12, -3e7])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_small_steps_of_large_numbers_survive_scaling(offset, suffix, tmp_path, load, examples):
    values = offset + np.arange(40)
    frame = pd.DataFrame({"time": values, "label": values + 0.5})
    getattr(frame, f"to_{suffix}")(path := tmp_path / f"a.{suffix}", index=False)
    x, y = examples(load(path, num_clients=1).train)
    for column in (x, y):
        assert len(np.unique(column)) == 36
        assert (column.mean(), column.std()) == pytest.approx((0, 1), abs=1e-5)
