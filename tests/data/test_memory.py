"""Data that is given from Python as objects."""

import copy
import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest

import fedsim
from fedsim.base.errors import InputError
from fedsim.data.building.finding import with_stored_data
from fedsim.data.config import CorpusConfig
from fedsim.data.loading import load_corpus

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "site": RNG.choice(["a", "b", "c"], 60),
        "age": np.where(RNG.random(60) < 0.1, np.nan, RNG.normal(50, 9, 60)),
        "visits": pd.array([1, None, 3] * 20, "Int64"),
        "mixed": [1, "?", 2.5] * 20,
        "colour": pd.Categorical(RNG.choice(["Red", "Blue", None], 60)),
        "smokes": RNG.random(60) < 0.5,
        "outcome": RNG.choice(["Ill", "Well"], 60),
    },
    index=RNG.permutation(60),
)
COLUMNS = {"client_column": "site", "label_column": "outcome"}
X = RNG.normal(size=(60, 3))
Y = np.arange(60) % 2


def test_a_frame_is_the_corpus_that_its_file_is_and_stays_as_it_was(table, load):
    before = FRAME.copy()
    options = COLUMNS | {"partition": "dirichlet", "validation_fraction": 0.2}
    from_file = load(table(FRAME.to_csv(index=False)), **options)
    corpus = load(FRAME, **options)
    assert (corpus.id, corpus.digest) == (from_file.id, from_file.digest)
    assert corpus.task.to_json() == from_file.task.to_json()
    pair = (FRAME.drop(columns="outcome"), FRAME.outcome.reset_index(drop=True))
    assert load(pair, **options | {"label_column": None}).digest == corpus.digest
    pd.testing.assert_frame_equal(FRAME, before)
    assert "outcome" not in pair[0]


def test_the_content_is_the_identity_and_the_option_a_short_text():
    config = CorpusConfig(data=FRAME.copy(), **COLUMNS)
    assert config.to_json()["data"] == "<DataFrame>"
    digest = load_corpus(config).digest
    assert load_corpus(copy.deepcopy(config)).digest == digest
    config.data.target.loc[0, "age"] = 1.0
    assert load_corpus(config).digest != digest
    with pytest.raises(InputError, match="was a Python object"):
        load_corpus(CorpusConfig.from_json(dict(config.to_json(), data="<DataFrame>")))


@pytest.mark.usefixtures("runtime")
def test_a_run_resumes_with_equal_data_and_refuses_other_data(tmp_path):
    config = fedsim.RunConfig(
        data=FRAME, **COLUMNS, experiment_name="a", root_output_dir=tmp_path, total_rounds=0
    )
    fedsim.run(config, quiet=True)
    config = dataclasses.replace(config, data=FRAME.copy(), resume=True, total_rounds=1)
    assert fedsim.run(config, quiet=True).results.round_num.tolist() == [0, 1]
    with pytest.raises(InputError, match="are not those that the run began with"):
        fedsim.run(dataclasses.replace(config, data=FRAME[1:]), quiet=True)


def test_a_config_can_name_the_stored_corpus_in_place_of_the_objects():
    config = CorpusConfig(data=({"a": X, "b": X}, Y), test_data=({"b": X, "a": X}, Y), seed=3)
    named = with_stored_data(config)
    assert len(pickle.dumps(named)) < len(pickle.dumps(X))
    corpus = load_corpus(named)
    assert corpus.digest == load_corpus(config).digest
    assert [part.name for part in corpus.task.inputs] == ["a", "b"]


def test_arrays_are_the_corpus_that_their_file_is(tmp_path, store):
    arrays = {"x_train": X, "y_train": Y, "x_test": X[:9], "y_test": Y[:9]}
    np.savez(tmp_path / "a.npz", **arrays)
    pairs = store((X.tolist(), pd.Series(Y, name="kind")), test_data=(X[:9].astype(object), Y[:9]))
    assert store(tmp_path / "a.npz").id == store(arrays).id == pairs.id


def test_a_dict_of_clients_is_the_corpus_that_a_folder_is(write, tmp_path, store):
    frames = {site: rows.drop(columns="site") for site, rows in FRAME.groupby("site")}
    frames = {"empty": frames["a"][:0]} | frames
    folder = write({f"{site}.csv": rows.to_csv(index=False) for site, rows in frames.items()})
    assert store(frames, label_column="outcome").id == store(folder, label_column="outcome").id
    (tmp_path / "arrays").mkdir()
    np.savez(tmp_path / "arrays" / "1.npz", x=X, y=Y)
    np.savez(tmp_path / "arrays" / "2.npz", x=X[:5], y=Y[:5])
    assert store({2: {"x": X[:5], "y": Y[:5]}, 1: (X, Y)}).id == store(tmp_path / "arrays").id


@pytest.mark.parametrize(
    ("data", "kind", "dtype"),
    [
        ((["good", "bad"] * 30, Y), "classification", "int32"),
        ((X, pd.DataFrame({"a": Y, "b": Y > 2})), "multi_label", "float32"),
        ((X, {"a": Y, "b": X}), "multi_output", "float32"),
        ((pd.DataFrame(X), np.eye(2)[Y]), "classification", "float32"),
        ((pd.DataFrame(X), X), "regression", "float32"),
    ],
)
def test_each_half_of_a_pair_may_take_several_forms(data, kind, dtype, load):
    task = load(data).task
    assert (task.kind, task.input_dtype) == (kind, dtype)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (X, {}, "cannot read the data, of the type ndarray"),
        ((X, Y[:5]), {}, "a row for each example"),
        ((FRAME, Y[:5]), {}, "x has 60 rows"),
        ((FRAME, FRAME.outcome), {}, '"outcome" is both in x'),
        ((FRAME, Y), {"label_column": "outcome"}, "the label already"),
        ((X, ["a", None] * 30), {}, "no gaps"),
        (([[1], [2, 3]], [0, 1]), {}, "rows of one shape"),
        ((X, Y), {"test_data": "a.npz"}, "both as Python objects"),
        ((X, Y), {"test_data": FRAME}, "must be arrays too"),
        ({1: (X, Y), "1": (X, Y)}, {}, "must differ as texts"),
        (FRAME, {"header": "yes"}, "--header would be ignored for a DataFrame"),
        (FRAME, {"label_column": "outcom"}, 'Did you mean "outcome"'),
        (FRAME[:0], COLUMNS, "holds no training examples"),
    ],
)
def test_unusable_objects_are_refused(data, options, message, store):
    with pytest.raises(InputError, match=message):
        store(data, **options)


def test_intervals_and_periods_are_categories_as_in_a_file(table, load):
    ages = np.arange(40)
    months = pd.PeriodIndex(["2020-01", "2020-02"] * 20, freq="M")
    frame = pd.DataFrame({"age": pd.cut(ages, [3, 20, 40]), "month": months, "y": ages % 2})
    assert load(frame).digest == load(table(frame.to_csv(index=False))).digest
