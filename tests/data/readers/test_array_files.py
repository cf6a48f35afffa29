"""Arrays with a file each: NumPy's own files, and UCI HAR's text."""

import numpy as np
import pandas as pd
import pytest

from fedsim.base.errors import InputError

X = np.array([[0.5, 1.5], [2.5, 3.5], [4.5, 5.5]])
Y = np.array([0, 1, 1])
ROWS = [([0.5, 1.5], "0"), ([2.5, 3.5], "1"), ([4.5, 5.5], "1")]


@pytest.fixture
def save(tmp_path):
    def save(arrays):
        for name, array in arrays.items():
            (tmp_path / "set" / name).parent.mkdir(parents=True, exist_ok=True)
            (np.save if name.endswith(".npy") else np.savetxt)(tmp_path / "set" / name, array)
        return tmp_path / "set"

    return save


@pytest.mark.parametrize(
    "names",
    [
        "X_{}.npy y_{}.npy",
        "{}_x.npy {}_Y.npy",
        "X{}.npy Y{}.npy",
        "mnist-{}-images.npy mnist-{}-labels.npy",
        "{}/data.npy {}/targets.npy",
        "X_{}.txt y_{}.txt",
    ],
)
def test_files_pair_up_by_their_names(names, save, store, contents):
    x, y = names.split()
    for split, size in (("train", 3), ("test", 2), ("val", 1)):
        folder = save({x.format(split): X[:size], y.format(split): Y[:size]})
    stored = store(folder)
    found = [contents(stored, split) for split in ("train", "test", "validation")]
    assert found == [{"": ROWS}, {"": ROWS[:2]}, {"": ROWS[:1]}]


@pytest.mark.parametrize("names", ["{}/X.npy {}/y.npy", "{}_x.npy {}_y.npy"])
def test_each_pair_is_a_client(names, save, store, contents):
    x, y = names.split()
    for client in ("client_1", "client_2"):
        folder = save({x.format(client): X, y.format(client): Y})
    assert contents(store(folder)) == {"client_1": ROWS, "client_2": ROWS}


def test_flags_name_files_and_the_rest_are_left_out(save, store, contents):
    arrays = {"X": X, "kind": Y, "site": [7, 7, 8], "fold": [0, 1, 0], "weights": Y}
    folder = save({f"{name}.npy": array for name, array in arrays.items()})
    with pytest.raises(InputError, match="--image_column and --label_column"):
        store(folder)
    flags = {"client_column": "site", "split_column": "fold", "test_values": ["1"]}
    stored = store(folder, label_column="kind", **flags)
    assert contents(stored) == {"7": ROWS[:1], "8": ROWS[2:]}
    assert stored.notes[0] == "Files left out: weights.npy."


def test_the_inputs_given_alone_find_their_labels_and_see_them_change(save, store, contents):
    path = save({"X_train.npy": X, "y_train.npy": Y, "y_test.npy": Y}) / "X_train.npy"
    assert contents(store(path)) == {"": ROWS}
    save({"y_train.npy": Y[:2]})
    with pytest.raises(InputError, match=r"has 3 rows but y_train\.npy has 2"):
        store(path)


@pytest.mark.parametrize("index", [True, False])
def test_what_pandas_saves_gains_no_row_from_its_headers(index, tmp_path, store, contents):
    pd.DataFrame(np.tile(X, (3, 1))).to_csv(tmp_path / "X_train.csv", index=index)
    pd.Series(np.tile(Y, 3)).to_csv(tmp_path / "y_train.csv", index=index)
    assert contents(store(tmp_path)) == {"": ROWS * 3}


def test_a_first_row_that_may_be_pandas_names_is_pointed_out(tmp_path, store, contents):
    pd.DataFrame(X).to_csv(tmp_path / "X_train.csv", index=False)
    pd.Series(Y).to_csv(tmp_path / "y_train.csv", index=False)
    assert "set --header=yes" in str(store(tmp_path).notes)
    assert contents(store(tmp_path, header="yes")) == {"": ROWS}


def test_a_table_is_not_paired_with_a_list_of_its_classes(write, store):
    assert store(write({"data.csv": "a,y\n1,0\n2,1\n", "labels.txt": "no\nyes\n"})).format == "csv"


def test_uci_har_opens_as_published(write, store, contents):
    rows = "  2.5000000e-001 -5.0000000e-001\r\n -7.5000000e-001  1.0000000e+000\r\n"
    files = {
        "README.txt": "Human Activity Recognition",
        "features.txt": "1 tBodyAcc-mean()-X\n2 tBodyAcc-mean()-Y\n",
        "features_info.txt": "Feature Selection",
        "activity_labels.txt": "1 WALKING\n2 SITTING\n",
    }
    for split, subjects in (("train", "1\n3\n"), ("test", "2\n2\n")):
        files[f"{split}/X_{split}.txt"] = rows
        files[f"{split}/y_{split}.txt"] = "2\n1\n"
        files[f"{split}/subject_{split}.txt"] = subjects
        for axis in "xyz":
            files[f"{split}/Inertial Signals/body_acc_{axis}_{split}.txt"] = rows
    stored = store(write(files, "UCI HAR Dataset"))
    assert contents(stored) == {"1": [([0.25, -0.5], "SITTING")], "3": [([-0.75, 1], "WALKING")]}
    assert list(contents(stored, "test")) == ["2"]
    assert stored.found_in["clients"] == "the file subject_train.txt"
    (note,) = stored.notes
    assert "body_acc_x_test.txt" in note and "activity_labels" not in note
