"""Pickles are refused unread, and the two lines in each message convert them."""

import gzip
import pickle
import shutil
import sys
import types

import joblib
import numpy as np
import pandas as pd
import pytest

from fedsim.base.errors import InputError

X = np.array([[1.0, 2.0], [3.0, 4.0]])
Y = np.array([0, 1])
ROWS = [([1, 2], "0"), ([3, 4], "1")]


@pytest.fixture
def convert(store):
    """Follows the message for some data, and returns the corpus that results."""

    def convert(data):
        with pytest.raises(InputError, match="loads no pickle") as refusal:
            store(data)
        message, setup, loop = str(refusal.value).splitlines()
        variables = {}
        exec(f"{setup}\n{loop}", variables)
        assert f"give {variables['new']} as" in message
        return store(variables["new"])

    return convert


SAVERS = {
    "a.pkl": lambda path: path.write_bytes(pickle.dumps({"x": X, "y": Y})),
    "a.pickle": lambda path: path.write_bytes(pickle.dumps((X, Y))),
    "a.pkl.gz": lambda path: path.write_bytes(gzip.compress(pickle.dumps((X, Y)))),
    "frame.pkl": lambda path: pd.DataFrame(X).assign(label=Y).to_pickle(path),
    "a.joblib": lambda path: joblib.dump((X, Y), path),
    "a.npz": lambda path: np.savez(path, x=X.astype(object), y=Y),
    "dict.npy": lambda path: np.save(path, {"x": X, "y": Y}),
}


@pytest.mark.parametrize("name", SAVERS)
def test_the_lines_convert_a_file(name, tmp_path, convert, contents):
    SAVERS[name](tmp_path / name)
    assert contents(convert(tmp_path / name)) == {"": ROWS}


def test_the_lines_convert_a_folder_of_single_arrays(write, convert, contents):
    folder = write({"X_train.pkl": pickle.dumps(X), "y_train.pkl": pickle.dumps(Y)})
    assert contents(convert(folder)) == {"": ROWS}


def test_the_lines_convert_labels_of_objects_beside_plain_inputs(write, convert, contents):
    folder = write({"README.md": ""})
    np.save(folder / "X.npy", X)
    np.save(folder / "y.npy", np.array(["0", "1"], object))
    assert contents(convert(folder / "X.npy")) == {"": ROWS}


def test_the_lines_convert_torchs_files(table, convert, contents, monkeypatch):
    # PyTorch is no dependency, so its load is played by pickle's.
    def load(path, map_location, *, weights_only):
        return pickle.loads(path.read_bytes())

    monkeypatch.setitem(sys.modules, "torch", types.SimpleNamespace(load=load))
    assert contents(convert(table(pickle.dumps((X, Y)), "training.pt"))) == {"": ROWS}


def test_the_lines_convert_pfllibs_clients(write, convert, contents):
    folder = write({"config.json": "{}", "train/.keep": "", "test/.keep": ""})
    for name in ("train/0", "train/1", "test/0", "test/1"):
        np.savez_compressed(folder / name, data={"x": X, "y": Y})
    stored = convert(folder)
    assert contents(stored) == contents(stored, "test") == {"0": ROWS, "1": ROWS}


@pytest.mark.parametrize(
    ("names", "key", "meta"),
    [
        ("data_batch_1 data_batch_2 test_batch", b"labels", "batches.meta"),
        ("train test", b"fine_labels", "meta"),
    ],
)
def test_the_lines_convert_cifars_archive(names, key, meta, write, convert):
    planes = np.tile(np.arange(3, dtype=np.uint8).repeat(1024), (2, 1))
    files = dict.fromkeys(names.split(), pickle.dumps({b"data": planes, key: [0, 1]}, 2))
    folder = write(files | {meta: pickle.dumps({}, 2)}, "cifar-python")
    stored = convert(shutil.make_archive(folder, "gztar", folder.parent, folder.name))
    assert stored.splits["train"] == {"examples": 2 * len(files) - 2, "clients": 0}
    assert stored.splits["test"]["examples"] == 2
    assert stored.array("x")[0, 5, 7].tolist() == [0, 1, 2]


def test_a_pickle_is_not_loaded_to_be_recognised(tmp_path, store):
    class Marks:
        def __reduce__(self):
            return (tmp_path / "loaded").touch, ()

    (tmp_path / "a.pkl").write_bytes(pickle.dumps(Marks()))
    np.savez(tmp_path / "a.npz", x=np.array([Marks()]), y=[0])
    for name in ("a.pkl", "a.npz"):
        with pytest.raises(InputError, match="loads no pickle"):
            store(tmp_path / name)
    assert not (tmp_path / "loaded").exists()
