"""Several labels for each example: multi-label tasks, vectors, and several outputs."""

import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import StandardScaler

from fedsim.base.errors import InputError

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "id": np.arange(40.0),
        "a": RNG.integers(2, size=40),
        "b": RNG.choice(["No", "Yes"], 40),
        "c": RNG.choice([False, True], 40),
        "kind": RNG.choice(["Cat", "Dog", "Eel"], 40),
        "cost, net": RNG.normal(100, 20, 40).round(2),
    }
)
X = np.arange(40.0)[:, None]


@pytest.fixture
def load_labels(table, load, examples):
    """Loads some labels of FRAME, and returns the corpus, and its training rows with their y."""

    def load_labels(labels, **options):
        frame = FRAME[["id", *labels]]
        corpus = load(table(frame.to_csv(index=False)), label_column=labels, **options)
        assert corpus.origin
        return (
            corpus,
            frame.iloc[corpus.origin.division.splits["train"].rows],
            examples(corpus.train)[1],
        )

    return load_labels


def test_columns_of_yes_and_no_are_multi_label(load_labels):
    corpus, rows, y = load_labels(["c", "a", "b"])
    assert (corpus.task.kind, corpus.task.classes) == ("multi_label", ("c", "a", "b"))
    assert y.dtype == np.float32
    np.testing.assert_array_equal(y, np.stack([rows.c, rows.a, rows.b == "Yes"], axis=1))
    assert "multi-label" in corpus.origin.stored.notes[-1]
    answers = {"c": ["False", "True"], "a": ["0", "1"], "b": ["No", "Yes"]}
    assert corpus.origin.stored.details["answers"] == answers


def test_other_columns_get_a_head_each_and_numbers_are_scaled(load_labels):
    corpus, rows, y = load_labels(["kind", "cost, net", "a"])
    kind, cost, a = corpus.task.heads
    assert (corpus.task.num_outputs, y.shape[1:], y.dtype) == (6, (3,), np.float32)
    assert np.array(kind.task.classes)[y[:, 0].astype(int)].tolist() == rows.kind.tolist()
    expected = StandardScaler().fit_transform(rows[["cost, net"]])
    np.testing.assert_allclose(y[:, cost.labels], expected, atol=1e-5)
    assert cost.task.target_mean == pytest.approx(rows["cost, net"].mean())
    assert (a.task.is_binary, y[:, 2].tolist()) == (True, rows.a.tolist())


@pytest.mark.parametrize(("label_type", "outputs"), [("class", [2, 2]), ("number", [1, 2])])
def test_the_label_type_overrides_what_is_inferred(label_type, outputs, load_labels):
    corpus, _, _ = load_labels(["a", "b"], label_type=label_type)
    assert [head.task.num_outputs for head in corpus.task.heads] == outputs


def test_a_name_with_a_comma_is_one_column(table, load):
    path = table("A title\n" + FRAME.to_csv(index=False))
    assert load(path, label_column="Cost, net").task.kind == "regression"
    assert load(path, label_column="a, b").task.classes == ("a", "b")


def test_a_row_that_lacks_any_label_is_left_out(table, store):
    stored = store(table("1,0,1\n2,,1\n3,1,0\n4,1,?\n"), label_column="2,3")
    assert stored.array("y").tolist() == [[0, 1], [1, 0]]
    assert 'Rows left out because "3" is missing: 1.' in stored.notes


def test_a_column_of_lists_is_read_as_an_array_is(table, store):
    rows = '{"x": 1, "y": [0, 1]}\n{"x": 2, "y": [1, %d]}\n'
    kinds = [store(table(rows % last, "a.jsonl"), label_column="y").kind for last in (0, 1, 2)]
    assert kinds == ["classification", "multi_label", "regression"]


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (["a", "b"], {"partition": "dirichlet"}, "one label an example.*multi_label"),
        (["a", "kind"], {"partition": "shards"}, "one label an example.*multi_output"),
        (["a", "kind"], {"label_type": "multi_label"}, '"kind" holds more than 0 and 1'),
        (["a"], {"label_type": "multi_label"}, "needs several labels"),
        (["a", "b"], {"positive_class": "1"}, "multi_label task"),
    ],
)
def test_what_does_not_fit_several_labels_is_refused(labels, options, message, load_labels):
    with pytest.raises(InputError, match=message):
        load_labels(labels, **options)


def test_one_client_with_one_hot_rows_does_not_decide(tmp_path, store):
    np.savez(tmp_path / "a.npz", x=X[:2], y=np.eye(2))
    np.savez(tmp_path / "b.npz", x=X[:2], y=np.tri(2))
    stored = store(tmp_path)
    assert (stored.kind, stored.array("y").sum()) == ("multi_label", 5)
    assert store(tmp_path / "a.npz", label_type="multi_label").kind == "multi_label"


def test_a_vector_of_numbers_is_a_regression_with_one_scale(tmp_path, load, examples):
    targets = X * [1.5, -2, 3]
    np.savez(tmp_path / "a.npz", x=X, y=targets)
    corpus = load(tmp_path)
    x, y = examples(corpus.train)
    task = corpus.task
    assert (task.kind, task.label_shape) == ("regression", (3,))
    assert (y.mean(), y.std()) == pytest.approx((0, 1), abs=1e-5)
    np.testing.assert_allclose(
        y * task.target_scale + task.target_mean, x * [1.5, -2, 3], atol=1e-4
    )


def test_named_target_arrays_are_outputs_in_one_file_or_several(tmp_path, load):
    arrays = {"x": X, "digit": np.eye(4)[np.arange(40) % 4], "box": X * [0.5, 2]}
    np.savez(tmp_path / "a.npz", **arrays)
    (tmp_path / "files").mkdir()
    for name, array in arrays.items():
        np.save(tmp_path / "files" / f"{name}.npy", array)
    one, several = (load(tmp_path / name, label_column="digit,box") for name in ("a.npz", "files"))
    assert one.digest == several.digest
    heads = [(head.name, head.task.kind, head.task.num_outputs) for head in one.task.heads]
    assert heads == [("digit", "classification", 4), ("box", "regression", 2)]
