"""Each example's weight, and the counts of the classes."""

import numpy as np
import pytest

from fedsim.base.errors import InputError
from fedsim.data import inspection
from fedsim.data.class_counts import class_counts

ROWS = "x;w;y;z\n" + "".join(f"{row};{row},5;{row % 3};{row % 2}\n" for row in range(60))
OPTIONS = {"weight_column": "w", "input_columns": ["x"], "scaling": "none"}


@pytest.mark.parametrize("labels", ["y", "y,z"])
def test_only_the_training_labels_carry_the_weight(labels, table, load, examples):
    options = OPTIONS | {"label_column": labels, "validation_fraction": 0.2}
    corpus = load(table(ROWS), **options)
    plain = load(table(ROWS), **options | {"weight_column": None})
    x, y = examples(corpus.train)
    assert corpus.task.weighted and y.dtype == np.float32 and corpus.digest != plain.digest
    np.testing.assert_array_equal(y, np.column_stack([examples(plain.train)[1], x[:, 0] + 0.5]))
    assert f"its mean is {y[:, -1].mean():.4g}." in corpus.origin.stored.notes[-1]
    for name, split in (corpus.splits() | {"train": corpus.plain_train}).items():
        np.testing.assert_equal(examples(split), examples(plain.splits()[name]))
    assert inspection.sample(corpus)[1].dtype == corpus.task.label_dtype


def test_weights_follow_their_rows_and_a_test_part_needs_none(tmp_path, write, load, examples):
    x = np.arange(30.0)
    np.savez(tmp_path / "a.npz", x_train=x, y_train=x % 2, w_train=2 * x, x_test=x, y_test=x % 2)
    rows = "".join(f"{value},{2 * value},{value % 2}\n" for value in x)
    folder = write({"train.csv": "x,w,y\n" + rows, "test.csv": "x,y\n1,0\n"})
    for data in (tmp_path / "a.npz", folder):
        corpus = load(data, weight_column="w", partition="dirichlet", scaling="none")
        inputs, y = corpus.train.load(np.array([4, 0]))
        np.testing.assert_array_equal(y, np.hstack([inputs % 2, inputs * 2]))


@pytest.mark.parametrize("weight", [-1, np.nan, np.inf])
def test_a_bad_weight_is_refused_by_its_row(weight, table, tmp_path, store):
    with pytest.raises(InputError, match='data row 2, "w"'):
        store(table(f"x,w,y\n1,1,0\n2,{weight},1\n"), weight_column="w")
    np.savez(tmp_path / "a.npz", x=[1, 2], w=[1, weight], y=[0, 1])
    with pytest.raises(InputError, match='example 2, "w": the weight is'):
        store(tmp_path / "a.npz", weight_column="w")


def test_weights_that_are_all_zero_are_refused(table, load):
    with pytest.raises(InputError, match="every training example has the weight 0"):
        load(table("x,w,y\n" + "1,0,0\n2,0,1\n" * 9), weight_column="w")


def test_classes_are_counted_in_the_training_split(table, load, examples):
    corpus = load(table(ROWS), **OPTIONS, label_column="y")
    y = examples(corpus.plain_train)[1]
    np.testing.assert_equal(tuple(class_counts(corpus)), (np.bincount(y), len(y)))
    several = load(table(ROWS), **OPTIONS, label_column="z,y")
    np.testing.assert_equal(class_counts(several, "y"), class_counts(corpus))
    corpus = load(table("x,a,b\n" + "1,1,0\n2,1,1\n3,0,0\n" * 9), label_column="a,b")
    y = examples(corpus.train)[1]
    np.testing.assert_equal(tuple(class_counts(corpus)), (y.sum(axis=0), len(y)))
