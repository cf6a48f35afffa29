"""A column that names each row's split or fold."""

import pytest

from fedsim.base.errors import InputError


def with_column(name, values):
    rows = (f"{row},{value},{row % 2}\n" for row, value in enumerate(values))
    return f"x,{name},label\n" + "".join(rows)


@pytest.fixture
def rows_of(contents):
    def rows_of(stored):
        return {split: [x for (x,), _ in contents(stored, split)[""]] for split in stored.splits}

    return rows_of


@pytest.mark.parametrize("options", [{}, {"split_column": "Part"}], ids=["found", "flagged"])
def test_words_name_the_splits_and_are_no_input(options, table, store, rows_of):
    path = table(with_column("part", ["Train", "test", "training ", "dev", "TEST"]))
    stored = store(path, **options)
    assert rows_of(stored) == {"train": [0, 2], "validation": [3], "test": [1, 4]}
    assert 'The column "part" gives the splits' in str(stored.notes)


def test_folds_are_held_out_by_their_values(table, store, rows_of):
    path = table(with_column("fold", [0, 1, "2.0", 3, 0, 2]))
    stored = store(path, split_column="fold", test_values=["2", "3"], validation_values=["1"])
    assert rows_of(stored) == {"train": [0, 4], "validation": [1], "test": [2, 3, 5]}


def test_folds_without_a_flag_are_left_out_aloud(table, store, rows_of):
    stored = store(table(with_column("fold", [0, 1, 2])))
    assert rows_of(stored) == {"train": [0, 1, 2]}
    assert '"fold" is left out' in str(stored.notes)


def test_the_test_rows_reach_the_run_as_they_are(table, load, examples):
    corpus = load(table(with_column("split", ["train"] * 18 + ["test"] * 3)), scaling="none")
    assert sorted(examples(corpus.splits()["test"])[0].ravel()) == [18, 19, 20]


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ([0, 1], {}, "Name the values to hold out in --test_values"),
        ([0, 1], {"test_values": ["5"]}, 'no row has "5".*Its values are: 0, 1'),
        (["train", ""], {}, "A row has no split"),
    ],
)
def test_an_unclear_split_is_refused(values, options, message, table, store):
    with pytest.raises(InputError, match=message):
        store(table(with_column("fold", values)), split_column="fold", **options)
