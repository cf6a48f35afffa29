"""From stored values to a model's inputs, by what training rows alone show."""

import numpy as np
import pytest
from sklearn.preprocessing import StandardScaler

from fedsim.base.errors import InputError
from fedsim.data import scaling

TRAIN = "size,same,colour,y\n1,5,red,0.5\n3,5,blue,2.5\n?,5,,1.5\n"
TEST = "size,same,colour,y\n1002,7,green,900.5\nNA,5,red,1.5\n"


def test_scale_gaps_and_categories_come_from_training_rows(write, load, examples):
    corpus = load(write({"train.csv": TRAIN, "test.csv": TEST}))
    assert examples(corpus.train)[0].tolist() == [[-1, 0, 0, 1], [1, 0, 1, 0], [0, 0, 0, 0]]
    x, y = examples(corpus.test)
    assert x.tolist() == [[1000, 2, 0, 0], [0, 0, 0, 1]]
    assert (corpus.task.target_mean, corpus.task.target_scale) == pytest.approx(
        (1.5, (2 / 3) ** 0.5)
    )
    assert y * corpus.task.target_scale + corpus.task.target_mean == pytest.approx([900.5, 1.5])


def test_without_scaling_values_stay_and_gaps_get_the_training_mean(write, load, examples):
    x, y = examples(load(write({"train.csv": TRAIN, "test.csv": TEST}), scaling="none").test)
    assert (x[:, 0].tolist(), y.tolist()) == ([1002, 2], [900.5, 1.5])


def test_numbers_may_be_declared_categories(write, load, examples):
    folder = write({"train.csv": TRAIN, "test.csv": TEST})
    corpus = load(folder, categorical_columns=["SIZE"], ignore_columns=["same", "colour"])
    assert examples(corpus.train)[0].tolist() == [[1, 0], [0, 1], [0, 0]]


def test_no_kind_of_held_out_row_shapes_the_scale(table, load, examples):
    rows = "".join(f"{i % 10},{i**3},{i**2}.5\n" for i in range(100))
    options = {"validation_fraction": 0.3, "unseen_test_fraction": 0.3, "client_column": "who"}
    for values in examples(load(table("who,x,y\n" + rows), **options).train):
        assert (values.mean(), values.std()) == pytest.approx((0, 1), abs=1e-5)


def test_moments_agree_with_scikit_learn_across_chunks():
    rng = np.random.default_rng(0)
    x = rng.normal([1e6, 0, -3], [2, 1e-3, 0], (150_000, 3)).astype(np.float32)
    x[rng.random(x.shape) < 0.2] = np.nan
    rows = rng.permutation(len(x))[:120_000]
    expected = StandardScaler().fit(x[rows].astype(float))
    np.testing.assert_allclose(scaling.moments(x, rows), [expected.mean_, expected.scale_], 1e-5)


def test_held_out_text_shapes_no_vocabulary_yet_decodes_exactly(write, load, examples):
    folder = write({"train.csv": "text\nabab\nbaba\n", "test.csv": "text\nazé\n"})
    corpus = load(folder, text_column="text", sequence_length=4, batching="windows")
    assert corpus.vocabulary.atoms == ("a", "b")
    assert corpus.vocabulary.decode(examples(corpus.test)[0].ravel()) == "azé"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "too little text"),
        ({"partition": "dirichlet"}, "needs labels"),
        ({"scaling": "none"}, "would be ignored"),
    ],
)
def test_text_that_cannot_be_used_so_is_refused(options, message, table, load):
    with pytest.raises(InputError, match=message):
        load(table("text\nabab\nbaba\n"), text_column="text", **options)
