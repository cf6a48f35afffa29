import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from fedsim.data.config import CorpusConfig
from fedsim.data.loading import load_corpus
from fedsim.registry import holdouts, ratings_db
from fedsim.registry.loading import corpus_of
from fedsim.registry.matches import Game, Pair
from fedsim.training.outputs.generations import Generation
from fedsim.training.outputs.registry import Registry
from tests.support import sentences, write_texts


def games_in(folder):
    with sqlite3.connect(folder / "ratings.db") as database:
        return pd.read_sql("SELECT * FROM games", database)


def test_a_match_agrees_with_numpy_and_counts_once(train, cli, tmp_path):
    train(rounds_per_model=1, num_clients=21)
    a, b = map(Registry(tmp_path).find, ("e:1", "e:2"))
    test = corpus_of(a).test

    def loss(model, client):
        (x, y), (kernel, bias) = test.load(np.array([client])), model.weights()[0]
        return -special.log_softmax(x.reshape(-1, 64) @ kernel + bias, 1)[range(len(y)), y].mean()

    gaps = np.array([loss(a, client) - loss(b, client) for client in range(21)])
    printed = cli("match", "e:1", "e:2")
    assert f"e:1 has {sum(gaps < 0)} wins, {sum(gaps > 0)} losses, 0 draws" in printed
    interval = stats.t.interval(0.95, 20, gaps.mean(), stats.sem(gaps))
    numbers = re.search(r"e:2: (\S+) \(95% interval (\S+) to (\S+)\)", printed).groups()
    assert list(map(float, numbers)) == pytest.approx([gaps.mean(), *interval], 1e-3)

    again = cli("match", "e:2", "e:1")
    assert f"e:2 has {sum(gaps > 0)} wins" in again and "counts once" in again
    assert "e:3 has 0 wins, 0 losses, 21 draws" in cli("match", "e:3", "latest")
    games = games_in(tmp_path)
    assert sorted(games.client) == sorted(test.ids)
    assert games.leg.value_counts().to_dict() == {1: 11, 2: 10}


divisions = st.fixed_dictionaries(
    {
        "seed": st.integers(0, 2),
        "partition": st.sampled_from(["iid", "shards"]),
        "test_fraction": st.sampled_from([0.1, 0.5]),
        "unseen_test_fraction": st.sampled_from([0, 0.2]),
    }
)


@given(divisions, divisions)
def test_legs_share_no_example_and_have_none_that_either_model_trained_on(first, second):
    origins = [load_corpus(CorpusConfig(**options)).origin for options in (first, second)]
    legs = [set(leg.groups.rows) for leg in holdouts.of_legs(*origins)]
    trained = {row for origin in origins for row in origin.division.splits["train"].rows}
    assert not legs[0] & legs[1]
    assert legs[0] | legs[1] == set(range(1797)) - trained


def test_models_of_other_corpora_and_vocabularies_meet_on_unseen_text(train, cli, tmp_path):
    ours, theirs = sentences(0), sentences(1, clients=6)
    theirs["c0"] += ["zebra!"] * 3 + ours["c1"]  # Some of which one model holds out.
    for name, texts, batching in (("a", ours, "padded"), ("b", theirs, "windows")):
        options = {"model": "rnn", "rnn_size": 4, "batching": batching, "test_fraction": 0.3}
        train(experiment_name=name, data=write_texts(tmp_path / name, texts), **options)
    assert "bits per character" in cli("match", "a", "b")
    games = games_in(tmp_path)
    assert games.client.is_unique and set(games.leg) == {1, 2}

    def texts_of(origin, groups):
        return set(origin.stored.strings("x")[groups.rows])

    models = Registry(tmp_path).all
    origins = [corpus_of(model).origin for model in models]
    assert len(games) == 6
    forwards, backwards = holdouts.of_legs(*origins), holdouts.of_legs(*origins[::-1])
    assert [texts_of(*leg) for leg in forwards] == [texts_of(*leg) for leg in backwards[::-1]]
    trained = [texts_of(origin, origin.division.splits["train"]) for origin in origins]
    assert texts_of(origins[0], origins[0].division.splits["test"]) & trained[1]
    for leg in holdouts.of_legs(*origins):
        assert texts_of(*leg)
        assert not texts_of(*leg) & (trained[0] | trained[1])

    train()
    assert "differ in the kind of task" in cli("match", "a", "e", status=2)


def test_regressions_meet_in_the_datas_unit_or_not_at_all(train, cli, tmp_path):
    x = np.random.default_rng(0).normal(size=200)
    table = pd.DataFrame({"client": np.arange(200) % 5, "x": x, "label": 50 * x + 100})
    table.to_csv(tmp_path / "all.csv", index=False)
    options = {"data": tmp_path / "all.csv", "total_rounds": 40, "rounds_per_eval": 40}
    train(experiment_name="scaled", **options | {"total_rounds": 1})
    train(experiment_name="raw", scaling="none", client_learning_rate=0.1, **options)
    assert "raw:1 has 5 wins" in cli("match", "raw", "scaled")
    assert games_in(tmp_path)[["first_loss", "second_loss"]].max(axis=1).min() > 100

    for name, rows in (("a", table[:100]), ("b", table[100:])):
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    for name, other in ("ab", "ba"):
        train(
            experiment_name=name, data=tmp_path / f"{name}.csv", test_data=tmp_path / f"{other}.csv"
        )
    assert "each trained on all that the other held out" in cli("match", "a", "b", status=2)


def test_a_table_in_another_order_is_the_same_problem(train, cli, tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"client": np.arange(300) % 5, "x": rng.normal(size=300)})
    table["word"] = table["label"] = rng.choice(list("abc"), 300)
    for name, rising in (("up", True), ("down", False)):
        table.sort_values("word", ascending=rising).to_csv(
            path := tmp_path / f"{name}.csv", index=False
        )
        options = {"test_fraction": 0.5, "client_learning_rate": 1, "total_rounds": 10}
        train(experiment_name=name, data=path, **options)
    cli("match", "up", "down")
    assert games_in(tmp_path)[["first_loss", "second_loss"]].max(axis=None) < 0.3
    origins = [corpus_of(model).origin for model in Registry(tmp_path).all]
    trained = {x for o in origins for x in o.stored.array("x")[o.division.splits["train"].rows, 0]}
    legs = holdouts.of_legs(*origins)
    played = {x for origin, groups in legs for x in origin.stored.array("x")[groups.rows, 0]}
    assert played and not trained & played


def test_code_that_was_prepared_otherwise_is_another_problem(train, cli, tmp_path):
    texts = {"r": [f"def f(name):\n    return name + {n}\n" for n in range(9)]}
    options = {"data": write_texts(tmp_path / "code", texts, ".py"), "language": "python"}
    for name, renames in (("a", False), ("b", True)):
        train(experiment_name=name, rename_identifiers=renames, model="rnn", rnn_size=2, **options)
    assert "differ in the corpus's --rename_identifiers" in cli("match", "a", "b", status=2)


def test_a_model_without_a_finite_loss_loses(train, cli, monkeypatch):
    train(rounds_per_model=2)
    stored = Generation.weights

    def weights(model):
        return [w * np.float32(np.nan) if model.number == 2 else w for w in stored(model)[0]], []

    monkeypatch.setattr(Generation, "weights", weights)
    assert "100 wins, 0 losses, 0 draws; difference none" in cli("match", "--tournament=1")


def test_concurrent_writers_record_each_match_once(train, tmp_path):
    train(total_rounds=5, rounds_per_model=1)
    models = Registry(tmp_path).all
    pairs = [Pair.of(a, b) for a in models for b in models if a != b]
    games = [Game(1, str(client), 1.0, 2.0) for client in range(500)]
    with ThreadPoolExecutor(8) as threads:
        added = list(threads.map(lambda pair: ratings_db.record(tmp_path, pair, games), pairs))
    assert sum(added) == len(ratings_db.read(tmp_path).results) == 10
    assert len(games_in(tmp_path)) == 5000


def test_a_damaged_or_later_database_is_refused(train, cli, tmp_path):
    train(rounds_per_model=1)
    assert "no matches" in cli("ratings", status=2)
    with sqlite3.connect(tmp_path / "ratings.db") as database:
        database.execute("PRAGMA user_version = 2")
    assert "later fedsim" in cli("match", "e:1", "e:2", status=2)
    (tmp_path / "ratings.db").write_text("not a database, " * 100)
    assert "Cannot use" in cli("ratings", status=2)
