"""What the names in a folder say about splits and clients."""

import gzip

import numpy as np
import pytest

from fedsim.base.errors import InputError

TABLE = "x,y\n1,0\n2,1\n"


def clients(stored, contents):
    return {split: list(contents(stored, split)) for split in stored.splits}


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("a.csv b.csv README.md .c.csv", {"train": ["a", "b"]}),
        ("all/a/1.csv all/a/2.csv all/b/1.csv", {"train": ["a", "b"]}),
        ("Train.csv TEST.csv val.csv", {"train": [""], "test": [""], "validation": [""]}),
        ("train/a.csv train/b.csv test/a.csv", {"train": ["a", "b"], "test": ["a"]}),
        ("a/train.csv a/test.csv b/train.csv", {"train": ["a", "b"], "test": ["a"]}),
        ("a_train.csv a_test.csv b_train.csv", {"train": ["a", "b"], "test": ["a"]}),
        ("train.csv dev.csv", {"train": [""], "validation": [""]}),
        ("train1.csv train2.csv test1.csv", {"train": ["1", "2"], "test": ["1"]}),
        (
            "dev_1/train.csv dev_1/test.csv b/train.csv",
            {"train": ["b", "dev_1"], "test": ["dev_1"]},
        ),
        (
            "train/a_train.csv train/b_train.csv test/a_test.csv",
            {"train": ["a", "b"], "test": ["a"]},
        ),
        ("0.csv 1.csv", {"train": ["0", "1"]}),
        ("x.csv y.csv", {"train": ["x", "y"]}),
        ("a_batch1.csv b_batch2.csv", {"train": ["a_batch1", "b_batch2"]}),
        ("shard_0/a.csv shard_1/a.csv", {"train": ["shard_0", "shard_1"]}),
        ("a_part1.csv a_part2.csv b_part1.csv", {"train": ["a", "b"]}),
        ("a/part-00000-x.csv a/part-00001-x.csv b/part-00000-y.csv", {"train": ["a", "b"]}),
        ("contest.csv trainer.csv", {"train": ["contest", "trainer"]}),
    ],
)
def test_names_give_splits_and_clients(names, expected, write, store, contents):
    assert clients(store(write(dict.fromkeys(names.split(), TABLE))), contents) == expected


@pytest.mark.parametrize(
    "names",
    [
        "d/train-00000-of-00002-5f.csv d/train-00001-of-00002-9a.csv d/test-00000-of-00001-c1.csv",
        "train-00000.csv train-00001.csv test-00000.csv",
        "train.csv/part-00000-a-c000.csv train.csv/part-00001-a-c000.csv test.csv/part-00000-b.csv",
        "train/a.csv train/b.csv train/_SUCCESS test.csv",
        "train/chunk_1.csv train/chunk_2.csv test/chunk_1.csv",
        "set_train_Batch1.csv set_train_Batch2.csv set_test.csv",
        "train/part.0.csv train/part.1.csv test/part.0.csv",
    ],
)
def test_shards_give_what_the_whole_files_give(names, write, store):
    whole = write({"train.csv": TABLE + "1,0\n2,1\n", "test.csv": TABLE}, "whole")
    stored = store(write(dict.fromkeys(names.split(), TABLE)))
    assert stored.digest == store(whole).digest
    assert "are shards, not clients" in stored.notes[0] and "clients" not in stored.found_in


def test_missing_shards_and_further_splits_are_named(write, store):
    names = ["train-00000-of-00003.csv", "train-00002-of-00003.csv", "extra-00000-of-00001.csv"]
    stored = store(write(dict.fromkeys(names, TABLE)))
    assert stored.splits == {"train": {"examples": 4, "clients": 0}}
    assert stored.notes[1:3] == [
        "Some shards are missing: train has 2 of 3.",
        "Splits left out: extra.",
    ]


def test_shards_of_text_are_cut_into_passages(write, store):
    stored = store(write(dict.fromkeys(["part1.txt", "part2.txt"], "To be or not.\n" * 400)))
    assert stored.splits["train"]["clients"] == 0 and stored.splits["train"]["examples"] > 10


@pytest.mark.parametrize(
    ("names", "said"),
    [("a.csv b.csv", "the files' names"), ("a/train.csv b/train.csv", "the folders' names")],
)
def test_files_and_folders_are_said_to_be_the_clients(names, said, write, store):
    assert store(write(dict.fromkeys(names.split(), TABLE))).found_in["clients"] == said


def test_a_table_of_client_ids_within_the_folder_is_no_data(write, store, contents):
    folder = write({"rows.csv": TABLE, "ids.csv": "client\na\nb\n"})
    stored = store(folder, client_ids=[folder / "ids.csv"])
    assert list(contents(stored)) == ["a", "b"] and "ids.csv" not in str(stored.notes)


@pytest.mark.parametrize("name", ["train_FD001.txt", "numbers.dat"])
@pytest.mark.parametrize("row", ["{} -0.0007 {}  \n", "{:e} -7e-4 {:e}\r\n", "{},-0.0007,{}\n"])
def test_a_text_file_of_numbers_is_a_table(name, row, table, store):
    path = table("".join(row.format(number + 5, number % 2) for number in range(6)), name)
    stored = store(path)
    assert (stored.format, stored.shapes["x"][1], stored.classes) == ("csv", [6, 2], ["0", "1"])
    assert store(path, data_format="text").kind == "text"


def test_a_description_in_json_does_not_hide_the_data(write, store):
    assert store(write({"rows.csv": TABLE, "config.json": '{"rows": 2}'})).format == "csv"


def test_an_archive_within_the_data_is_pointed_out(write, store):
    with pytest.raises(InputError, match=r"holds the archive inner\.zip"):
        store(write({"inner.zip": "", "inner.names": ""}))


def test_a_file_of_no_split_among_splits_is_refused(write, store):
    with pytest.raises(InputError, match=r"other\.csv, which is neither"):
        store(write(dict.fromkeys(["train.csv", "test.csv", "other.csv"], TABLE)))


def test_test_data_is_refused_where_the_data_has_its_own(write, store):
    folder = write({"train.csv": TABLE, "test.csv": TABLE})
    with pytest.raises(InputError, match="has a test part"):
        store(folder, test_data=folder / "test.csv")
    assert store(folder / "train.csv", test_data=folder / "test.csv").id == store(folder).id


def test_data_in_another_format_is_not_passed_over_in_silence(write, store):
    stored = store(write({"a.csv": TABLE, "b.csv": TABLE, "c.xlsx": "", "notes.txt": ""}))
    assert stored.notes[0] == "Files left out because they are not csv data: c.xlsx."


def test_a_name_that_tells_no_format_needs_the_flag(table, store):
    with pytest.raises(InputError, match="Set --data_format"):
        store(path := table(TABLE, "export.out"))
    assert store(path, data_format="csv").classes == ["0", "1"]


def test_a_clients_only_text_is_cut_into_passages_without_loss(write, store, contents):
    text = "".join(f"Line {number} of the book.\n" for number in range(300))
    found = contents(store(write({"a.txt": "\ufeff" + text.replace("\n", "\r\n"), "b.txt": ""})))
    assert "".join(found["a"]) == text
    assert len(found["a"]) > 10 and all(passage.endswith("\n") for passage in found["a"])
    assert found["b"] == []


def test_a_compressed_copy_beside_its_file_is_not_read_twice(write, store):
    images = b"\0\0\x08\x03" + np.array([4, 1, 1], ">u4").tobytes() + bytes(range(4))
    labels = b"\0\0\x08\x01" + np.array([4], ">u4").tobytes() + bytes([0, 1, 0, 1])
    plain = {"train-images-idx3-ubyte": images, "train-labels-idx1-ubyte": labels}
    packed = {f"{name}.gz": gzip.compress(content) for name, content in plain.items()}
    both = store(write(plain | packed, "both"))
    assert both.digest == store(write(plain, "plain")).digest
    assert "left out: train-images-idx3-ubyte.gz, train-labels" in " ".join(both.notes)
    other = {"train-images-idx3-ubyte.gz": gzip.compress(images[:-1] + b"\x09")}
    assert len(store(write(plain | packed | other, "other")).array("y")) == 8
