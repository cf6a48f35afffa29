"""The roles of columns, which CSV, Parquet and JSON Lines share."""

import json

import numpy as np
import pandas as pd
import pytest

from fedsim.base.errors import InputError


def labelled(labels):
    return "x,label\n" + "".join(f"{i},{label}\n" for i, label in enumerate(labels))


@pytest.mark.parametrize(
    ("labels", "label_type", "classes"),
    [
        (["Yes", "no", "YES "], None, ["no", "yes"]),
        (["a", "A", "b"], None, ["A", "a", "b"]),
        ([10, -1, 2], None, ["-1", "2", "10"]),
        (range(1, 31), None, [str(n) for n in range(1, 31)]),
        (range(40, 70), None, []),
        ([0.5, 1.5], None, []),
        ([0.5, 1.5], "class", ["0.5", "1.5"]),
        ([0, 1], "number", []),
    ],
)
def test_labels_are_classes_or_targets(labels, label_type, classes, table, store):
    stored = store(table(labelled(labels)), label_type=label_type)
    assert (stored.classes, stored.kind) == (classes, "classification" if classes else "regression")


@pytest.mark.parametrize("labels", [[0, "", 1, "?"], ["no", "", "yes", "?"]])
def test_rows_without_a_label_are_left_out_and_counted(labels, table, store):
    stored = store(table(labelled(labels)))
    assert stored.array("x").tolist() == [[0], [2]]
    assert stored.notes[-1] == 'Rows left out because "label" is missing: 2.'


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("a,b\n1,2\n", {}, "Set --label_column.*Its columns are: a, b"),
        (labelled([1, 1]), {}, 'Every label is "1"'),
        (labelled("ab"), {"label_type": "number"}, "are to be numbers"),
        (labelled("ab"), {"client_column": "x"}, "no column of inputs"),
        (labelled("ab"), {"client_column": "x", "label_column": "x"}, "also the client column"),
        (labelled("ab"), {"categorical_columns": ["label"]}, "not an input"),
        ("id,y\n" + "".join(f"p{i},{i % 2}\n" for i in range(60)), {}, '"id" has 60 values'),
    ],
)
def test_columns_that_make_no_task_are_refused(content, options, message, table, store):
    with pytest.raises(InputError, match=message):
        store(table(content), **options)


def test_a_column_named_client_is_the_client_unless_a_flag_claims_it(table, store, contents):
    path = table("Client ID,x,y\n07,1,0\n8,2,1\n")
    assert contents(store(path)) == {"07": [([1], "0")], "8": [([2], "1")]}
    assert contents(store(path, ignore_columns=["client_id"])) == {"": [([1], "0"), ([2], "1")]}


def test_a_client_column_outranks_file_names_and_says_so(write, store):
    stored = store(write({"1.csv": "client,x,y\na,1,0\n", "2.csv": "client,x,y\na,2,1\n"}))
    assert list(stored.strings("ids")) == ["a"]
    assert 'The column "client" names the clients' in stored.notes[0]


def test_files_may_order_their_columns_differently_but_not_lack_one(write, store, contents):
    folder = write({"a.csv": "p,q,y\n1,2,0\n", "b.csv": "Y;Q;P\n1;4;3\n", "c.csv": "p,q,y\n"})
    assert contents(store(folder)) == {"a": [([1, 2], "0")], "b": [([3, 4], "1")], "c": []}
    with pytest.raises(InputError, match=r"d\.csv differs .* columns q"):
        store(write({"d.csv": "p,y\n1,0\n"}))


def test_the_three_formats_give_one_corpus(tmp_path, store):
    frame = pd.DataFrame(
        {
            "who": [7, 7, 8, 8],
            "size": [1.5, None, 3, 4],
            "colour": pd.Categorical(["red", "blue", None, "red"]),
            "member": [True, False, True, True],
            "label": [3, 5, 3, 5],
        },
        index=[9, 4, 6, 1],
    )
    frame.to_csv(tmp_path / "a.csv")
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    csv, jsonl, parquet = (store(path, client_column="who") for path in sorted(tmp_path.iterdir()))
    assert csv.id == parquet.id == jsonl.id


def test_json_lines_may_hold_lists_gaps_and_ids_of_either_type(table, store):
    records = [
        {"who": 7, "v": [1, 2], "age": 30, "more": {"a": 1}, "y": 0},
        {"who": "007", "v": [3, 4], "more": {}, "y": 1},
    ]
    path = table("\n\n".join(map(json.dumps, records)), "a.jsonl")
    with pytest.raises(InputError, match=r'"more" .* is nested'):
        store(path, client_column="who")
    stored = store(path, client_column="who", ignore_columns=["more"])
    assert list(stored.strings("ids")) == ["007", "7"]
    np.testing.assert_array_equal(stored.array("x"), [[1, 2, 30], [3, 4, np.nan]])


def test_a_broken_json_line_is_named(table, store):
    with pytest.raises(InputError, match="line 2"):
        store(table('{"x": 1, "y": 0}\n{"x": 1,}\n', "a.jsonl"))
