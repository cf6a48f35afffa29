"""Parquet as Hugging Face, Spark and PyArrow lay it out."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fedsim.base.errors import InputError

ROWS = {"a": [1.5, 2.5], "label": [0, 1]}


@pytest.fixture
def save(tmp_path):
    def save(name, columns=ROWS, **classes):
        features = {name: {"_type": "ClassLabel", "names": classes[name]} for name in classes}
        metadata = {"huggingface": json.dumps({"info": {"features": features}})}
        (path := tmp_path / "set" / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns, metadata=metadata), path)
        return tmp_path / "set"

    return save


@pytest.mark.parametrize(
    "names",
    [
        "data/train-00000-of-00002 data/train-00001-of-00002 data/test-00000-of-00001",
        "default/train/0000 default/train/0001 default/test/0000",
        "split=train/part-0 split=train/part-1 split=test/part-0",
        "train/part-00000-a1-c000.snappy train/part-00001-a1-c000.snappy test/part-00000-b.snappy",
    ],
)
def test_a_repository_of_shards_names_no_clients(names, save, write, store):
    for name in names.split():
        save(f"{name}.parquet")
    stored = store(write({"README.md": "# Set", "dataset_infos.json": "{}"}, "set"))
    assert stored.splits == {
        "train": {"examples": 4, "clients": 0},
        "test": {"examples": 2, "clients": 0},
    }
    assert stored.shapes["x"][1] == [6, 1]


def test_class_labels_keep_their_numbers_and_are_named(save, store):
    classes = {"label": ["yes", "no", "maybe"], "colour": ["red", "blue"]}
    save("train.parquet", {"colour": [0, 1, 0], "label": [0, 2, -1]}, **classes)
    stored = store(save("test.parquet", {"colour": [0], "label": [-1]}, **classes))
    assert (stored.array("y").tolist(), list(stored.splits)) == ([0, 2], ["train"])
    assert stored.traits["columns"] == {"colour": ["red", "blue"]}
    assert "The classes 0 to 2 are yes, no, maybe." in stored.notes
    assert "The test part is left out" in stored.notes[-1]


def test_files_that_number_their_classes_differently_are_refused(save, store):
    save("a.parquet", label=["yes", "no"])
    with pytest.raises(InputError, match='numbers the classes of "label" otherwise'):
        store(save("b.parquet", label=["no", "yes"]))


def test_partition_folders_become_columns(tmp_path, store, contents):
    table = pa.table({"a": [1.0, 2, 3], "site": ["St. Ann/1", "007", "007"], "label": [0, 0, 1]})
    pq.write_to_dataset(table, tmp_path / "set", partition_cols=["site", "label"])
    assert contents(store(tmp_path / "set", client_column="site")) == {
        "007": [([2], "0"), ([3], "1")],
        "St. Ann/1": [([1], "0")],
    }
    stored = store(tmp_path / "set")
    assert list(stored.traits["columns"]) == ["a"] and "not inputs: site" in str(stored.notes)
    assert stored.splits["train"]["clients"] == 2 and "--client_column" in str(stored.notes)
    stored = store(tmp_path / "set", categorical_columns=["site"])
    assert list(stored.traits["columns"]) == ["a", "site"]
    assert stored.splits["train"]["clients"] == 0


def test_the_key_of_partition_folders_can_be_the_weight(tmp_path, store):
    table = pa.table(ROWS | {"trust": [1, 3]})
    pq.write_to_dataset(table, tmp_path / "set", partition_cols=["trust"])
    assert store(tmp_path / "set", weight_column="trust").array("weights").tolist() == [1, 3]


def test_a_delta_table_is_refused(save, write, store):
    save("part-00000-a.parquet")
    with pytest.raises(InputError, match="is a Delta table"):
        store(write({"_delta_log/00000000000000000000.json": "{}"}, "set"))


def test_a_clone_without_its_large_files_is_told_how_to_get_them(table, store):
    with pytest.raises(InputError, match="git lfs pull"):
        store(table("version https://git-lfs.example/spec/v1\n", "train.parquet"))
