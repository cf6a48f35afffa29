"""NASA's engines, as published: spaces after each row, and the test lives in a file apart."""

import pytest

from fedsim.base.errors import InputError

FILES = {
    "readme.txt": "Data Set: FD001",
    "train_FD001.txt": "1 1 0.5 7.25  \n1 2 0.75 7.5  \n1 3 1.5 7.75  \n2 1 2.5 8.25  \n",
    "test_FD001.txt": "1 1 3.5 9.25  \n1 2 4.5 9.5  \n2 1 5.5 9.75  \n",
    "RUL_FD001.txt": "112 \n98 \n",
}


def lives(rows_by_client):
    return {client: [life for _, life in rows] for client, rows in rows_by_client.items()}


def test_each_engine_is_a_client_whose_label_is_its_remaining_life(write, store, contents):
    stored = store(write(FILES))
    assert stored.kind == "regression"
    assert lives(contents(stored)) == {"FD001-1": [2, 1, 0], "FD001-2": [0]}
    assert lives(contents(stored, "test")) == {"FD001-test-1": [113, 112], "FD001-test-2": [98]}
    assert contents(stored)["FD001-2"][0][0] == [1, 2.5, 8.25]


def test_the_engines_of_two_subsets_stay_apart(write, store, contents):
    second = {name.replace("FD001", "FD002"): text for name, text in FILES.items()}
    stored = store(write(FILES | second))
    assert list(contents(stored)) == ["FD001-1", "FD001-2", "FD002-1", "FD002-2"]
    assert "are pooled" in str(stored.notes)


def test_with_another_label_the_file_is_a_plain_table(write, store, contents):
    stored = store(write(FILES) / "train_FD001.txt", client_column="1", label_column="4")
    assert contents(stored)["2"] == [([1, 2.5], 8.25)]


def test_a_test_engine_without_a_life_is_refused(write, store):
    with pytest.raises(InputError, match="none for the test engine 2"):
        store(write(FILES | {"RUL_FD001.txt": "112\n"}))
