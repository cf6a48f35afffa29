"""The quirks of the formats that hold arrays, and client ids from a side file."""

import h5py
import numpy as np
import pytest
from PIL import Image

from fedsim.base.errors import InputError

X, Y = np.arange(8.0).reshape(4, 2), np.array([0, 1, 0, 1])


@pytest.fixture
def npz(tmp_path):
    def npz(**arrays):
        np.savez(tmp_path / "a.npz", **arrays)
        return tmp_path / "a.npz"

    return npz


def test_one_npz_may_hold_both_splits_as_keras_saves_them(npz, store, contents):
    stored = store(npz(x_train=X, y_train=Y[:, None], x_test=X[:1] + 9, y_test=Y[:1]))
    assert contents(stored, "test") == {"": [([9, 10], "0")]}
    assert stored.splits["train"]["examples"] == 4


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": X, "y": Y[:3]}, "a row for each example"),
        ({"x": X, "y": np.ones((4, 2, 2))}, r"labels of shape \[2, 2\]"),
        ({"x": X, "y": X * np.nan}, "label is missing"),
        ({"a": Y.astype(str), "b": Y, "y": Y}, '"a" in .* is not numbers'),
        ({"x": X * np.nan, "y": Y}, "missing or infinite"),
        ({"x": X, "y": Y * np.nan}, "label is missing"),
        ({"x": X, "y": Y, "client": Y[:2]}, "2 ids for 4 examples"),
        ({"x_train": X, "y_train": Y, "x_test": X[:, :1], "y_test": Y}, "differ in form"),
    ],
)
def test_unusable_arrays_are_refused(arrays, message, npz, store):
    with pytest.raises(InputError, match=message):
        store(npz(**arrays))


@pytest.mark.parametrize(
    ("name", "extra"),
    [
        ("sample_weight", Y + 0.5),
        ("index", np.arange(4)),
        ("y_onehot", np.eye(2)[Y]),
        ("anything", X),
        ("class_names", np.array(["cat", "dog"])),
        ("mean", np.float32(3)),
    ],
)
def test_an_array_beside_x_is_left_out_and_named(name, extra, npz, store):
    clean = store(npz(x=X, y=Y))
    stored = store(npz(**{name: extra}, x=X, y=Y))
    assert (stored.digest, stored.notes) == (clean.digest, [f"Arrays left out: {name}."])
    assert stored.found_in == {"inputs": 'the array "x"', "label": 'the array "y"'}


def test_images_under_any_name_are_not_flattened_to_join_another_array(npz, store):
    stored = store(npz(scans=np.ones((4, 2, 2), np.uint8), age=Y, label=Y))
    assert (stored.shapes["x"], stored.notes) == (("uint8", [4, 2, 2]), ["Arrays left out: age."])


def test_columns_are_joined_aloud_and_in_one_order(tmp_path, store, contents):
    np.savez(tmp_path / "a.npz", x=[1], y=[2], z=[3], label=[0], sample_weight=[9])
    np.savez(tmp_path / "b.npz", z=[3], y=[2], x=[1], label=[1])
    stored = store(tmp_path)
    assert contents(stored) == {"a": [([1, 2, 3], "0")], "b": [([1, 2, 3], "1")]}
    assert "These arrays are joined as the inputs: x, y, z." in stored.notes[1]


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float32])
def test_one_hot_labels_are_class_numbers(dtype, npz, store):
    clean = store(npz(x=X, y=Y))
    stored = store(npz(x=X, y=np.eye(2, dtype=dtype)[Y]))
    assert stored.digest == clean.digest and "one-hot over 2 classes" in stored.notes[0]


def test_an_array_may_name_each_examples_fold(npz, store, contents):
    path = npz(x=X, y=Y, client=list("aabb"), fold=[0, 1, 2, 1])
    stored = store(path, split_column="fold", test_values=["1"])
    assert contents(stored, "test") == {"a": [([2, 3], "1")], "b": [([6, 7], "1")]}
    assert contents(stored) == {"a": [([0, 1], "0")], "b": [([4, 5], "0")]}


def test_a_part_without_labels_is_left_out_and_named(npz, store):
    stored = store(npz(Xtrain=X, Ytrain=Y, Xtest=X))
    assert list(stored.splits) == ["train"] and "Xtest" in stored.notes[0]


def test_784_numbers_are_said_to_become_an_image(npz, store):
    stored = store(npz(x=np.zeros((4, 784)), y=Y))
    assert stored.shapes["x"][1] == [4, 28, 28] and "28 by 28" in stored.notes[0]


def test_an_npz_that_zipfile_cannot_open_gets_a_message(npz, store):
    content = bytearray((path := npz(x=X, y=Y)).read_bytes())
    content[content.index(b"PK\1\2") + 8] |= 1  # The flag of an encrypted entry.
    path.write_bytes(content)
    with pytest.raises(InputError, match="as NumPy arrays"):
        store(path)


def test_hdf5_keeps_empty_clients_and_hides_a_coarse_label(tmp_path, store, contents):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for client, size in (("a", 0), ("b", 2)):
            for name, array in (("x", X), ("label", Y), ("coarse_label", Y)):
                file[f"examples/{client}/{name}"] = array[:size]
    assert contents(store(tmp_path)) == {"a": [], "b": [([0, 1], "0"), ([2, 3], "1")]}


def test_the_fine_label_is_no_input_when_the_coarse_one_is_learnt(tmp_path, store):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for name, array in (("image", X), ("label", Y), ("coarse_label", Y)):
            file[f"examples/a/{name}"] = array
    stored = store(tmp_path, label_column="coarse_label")
    assert (stored.shapes["x"][1], stored.notes) == ([4, 2], ["Arrays left out: label."])


def test_hdf5_follows_no_link_to_another_file(tmp_path, store):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["examples/a"] = h5py.ExternalLink("other.h5", "/")
    with pytest.raises(InputError, match="link to another file"):
        store(tmp_path)


def test_hdf5_that_is_damaged_within_gets_a_message(tmp_path, store):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["examples/a/x"] = X
    path.write_bytes(path.read_bytes().replace(b"HEAP", b"JUNK"))
    with pytest.raises(InputError, match="as TFF's HDF5"):
        store(path)


def test_images_become_colour_together_and_must_share_a_size(write, store, contents):
    folder = write({"cat/.keep": "", "dog/.keep": ""})
    Image.new("L", (1, 1), 9).save(folder / "cat/1.png")
    Image.new("RGB", (1, 1), (1, 2, 3)).save(folder / "dog/1.BMP")
    assert contents(store(folder)) == {"": [([[[9, 9, 9]]], "cat"), ([[[1, 2, 3]]], "dog")]}
    Image.new("L", (2, 1)).save(folder / "dog/2.png")
    with pytest.raises(InputError, match=r"2\.png is 2x1 pixels"):
        store(folder)


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        ("b\na\nb\nb\n", {"a": 1, "b": 3}),
        ("b\na\na\na\n", {"a": 3, "b": 1}),
        ("owner\nb\na\nb\nb\n", {"a": 1, "b": 3}),
        ("07\n7\n7\n7\n", {"07": 1, "7": 3}),
    ],
)
def test_a_bare_list_of_ids_may_have_a_header(ids, expected, npz, table, store, contents):
    stored = store(npz(x=X, y=Y), client_ids=[table(ids)])
    assert {client: len(rows) for client, rows in contents(stored).items()} == expected


@pytest.mark.parametrize(
    ("ids", "column", "message"),
    [
        ("client\na\nb\nb\n", None, "3 ids for 4 train examples"),
        ("1\n2\n2\n", None, "3 ids for 4 train examples"),
        ("n,who\n1,a\n2,b\n3,a\n4,b\n", None, "set --client_column"),
        ("n,who\n1,a\n2,\n3,a\n4,b\n", "who", "data row 2: there is no client id"),
    ],
)
def test_ids_that_do_not_match_the_examples_are_refused(ids, column, message, npz, table, store):
    with pytest.raises(InputError, match=message):
        store(npz(x=X, y=Y), client_ids=[table(ids)], client_column=column)


def test_named_inputs_are_joined_as_the_task_describes(npz, tmp_path, load, examples):
    scans = np.arange(24, dtype=np.uint8).reshape(4, 2, 3)
    arrays = {"scans": scans, "age": np.arange(4), "x": X, "label": Y}
    options = {"input_columns": ["age", "scans", "x"], "num_clients": 1}
    corpus = load(npz(**arrays), **options)
    x, _ = examples(corpus.train)
    rows = x[:, 0].astype(int)
    parts = [x[:, each.start : each.end].reshape(-1, *each.shape) for each in corpus.task.inputs]
    np.testing.assert_equal(parts, [rows[:, None], scans[rows] / np.float32(255), X[rows]])
    assert [each.form for each in corpus.task.inputs] == ["numbers", "pixels", "numbers"]
    (tmp_path / "files").mkdir()
    for name, array in arrays.items():
        np.save(tmp_path / "files" / f"{name}.npy", array)
    assert load(tmp_path / "files", **options).digest == corpus.digest


def test_named_inputs_keep_their_shapes_in_every_file(tmp_path, store):
    np.savez(tmp_path / "a.npz", a=X, b=Y, y=Y)
    np.savez(tmp_path / "b.npz", a=Y, b=X, y=Y)
    with pytest.raises(InputError, match=r'"a" in .*b.npz has examples of shape \[\]'):
        store(tmp_path, input_columns=["a", "b"])


def test_a_tables_inputs_may_be_named_too(table, store):
    stored = store(table("a,b,c,y\n1,2,3,0\n4,5,6,1\n"), input_columns=["C", "a"])
    assert stored.array("x").tolist() == [[1, 3], [4, 6]]
    assert stored.notes == ["Columns left out by --input_columns: b."]
