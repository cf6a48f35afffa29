"""What a run says of its data and its result, and when it does not call itself done."""

import types

import numpy as np
import pandas as pd
import pytest

import fedsim
from fedsim.data import inspection
from fedsim.training import last_checks
from fedsim.training.health import divergence_at_the_end
from tests.support import corpus_of, results_of


def save(path, x, y, x_test, y_test):
    clients = {"client_train": np.arange(len(x)) % 4, "client_test": np.arange(len(x_test)) % 4}
    np.savez(path, x_train=x, y_train=y, x_test=x_test, y_test=y_test, **clients)
    return path


def separable(count, seed=0):
    x = np.random.default_rng(seed).normal(size=(count, 3)).astype(np.float32)
    return x, (x.sum(1) > 0).astype(int)


def test_a_run_starts_with_how_it_understood_the_data(cli, tmp_path):
    x, y = separable(60)
    table = {
        "site": np.arange(60) % 3,
        "age": x[:, 0],
        "bed": x[:, 1],
        "ill": np.r_[["no", "yes"]][y],
    }
    pd.DataFrame(table).to_csv(tmp_path / "d.csv", index=False)
    flags = "--client_column=site", "--label_column=ill", "--ignore_columns=bed", "--total_rounds=0"
    printed = cli("train", "--exp_name=e", f"--data={tmp_path}/d.csv", *flags)
    facts = [line.strip().split(":", 1) for line in printed.splitlines() if line.startswith("  ")]
    said = {fact[0]: fact[-1] for fact in facts}
    assert "classification" in said["Task"] and "10%" in said["Test"]
    assert "float32 [1], standardised" in said["Inputs"] and "age" in said["Inputs"]
    assert "2 classes (no, yes)" in said["Label"] and "ill" in said["Label"]
    assert "site" in said["Clients"] and any(
        "bed" in fact[-1] for fact in facts if fact[0] == "Note"
    )


def test_what_the_data_decided_is_in_the_hyperparameters_and_makes_no_axis(train, tmp_path):
    train(total_rounds=0)
    hparams = pd.read_csv(tmp_path / "e.hparams.csv", index_col=0).squeeze()
    assert hparams[["num_clients", "partition", "test_fraction"]].tolist() == ["100", "iid", "0.1"]
    np.savez(tmp_path / "d.npz", x=np.eye(40), y=np.arange(40) % 2)
    train(total_rounds=0, experiment_name="small", data=tmp_path / "d.npz")
    columns = fedsim.load_results(tmp_path).columns
    assert "data" in columns and "num_clients" not in columns


@pytest.mark.parametrize("shape, dtype", [((6,), np.float32), ((3, 3), np.uint8)])
def test_repeats_are_counted_by_inputs_and_label(shape, dtype, monkeypatch):
    monkeypatch.setattr(inspection, "_CHUNK_VALUES", 50)
    corpus = corpus_of(shape=shape)
    train, test = corpus.train, corpus.test
    train.x, test.x = (np.abs(30 * split.x).astype(dtype) for split in (train, test))
    test.x[[0, 8, 18]] = train.x[[48, 2, 20]]
    test.y[[0, 8, 18]] = train.y[[48, 2, 20]] + [0, 1, 0]
    assert inspection.inspect(corpus) == (train.x.min(), train.x.max(), {"test": 2})


def test_test_rows_that_occur_in_training_get_a_warning(train, tmp_path, caplog):
    x, y = separable(80)
    train(data=save(tmp_path / "d.npz", x[:60], y[:60], x[55:], y[55:]), total_rounds=0)
    assert "5 of the 25 test examples also occur in training" in caplog.text


def test_only_a_model_that_predicts_one_class_gets_that_warning(train, tmp_path, caplog):
    x, y = separable(400)
    options = {"client_learning_rate": 0.5}
    train(data=save(tmp_path / "d.npz", x[:300], y[:300], x[300:], y[300:]), **options)
    assert not caplog.text
    rare = (np.arange(400) % 25 > 0).astype(int)
    data = save(tmp_path / "rare.npz", x[:300] / 100, rare[:300], x[300:] / 100, rare[300:])
    train(experiment_name="rare", data=data, **options)
    assert 'predicts one class, "1"' in caplog.text and "96.0%" in caplog.text


def test_an_evaluation_leaves_out_and_names_a_client_that_is_not_finite(train, tmp_path, caplog):
    x, y = separable(120)
    x[1] = 1e30
    data = save(tmp_path / "d.npz", x[:80], y[:80], x[80:], y[80:])
    last = train(data=data, model="2nn", finetune_epochs=3).results.iloc[-1]
    assert last["personalized/non_finite_clients"] == 1 and last["personalized/num_examples"] == 30
    assert np.isfinite(last.filter(like="personalized")).all() and last["eval/num_examples"] == 40
    assert "personalized: left out for a non-finite loss: '1'" in caplog.text


def test_a_short_run_that_diverged_publishes_nothing_and_names_scaling(train, tmp_path):
    x, y = separable(120)
    data = save(tmp_path / "d.npz", x[:80] * 1e15, y[:80], x[80:] * 1e15, y[80:])
    options = {"data": data, "model": "2nn", "client_batch_size": 2, "total_rounds": 2}
    with pytest.raises(fedsim.DivergedError, match=r"round 2: .*--scaling=standard"):
        train(**options)
    assert len(results_of(tmp_path)) == 3 and not (tmp_path / "models").exists()
    with pytest.raises(fedsim.DivergedError) as caught:
        train(experiment_name="scaled", scaling="standard", client_learning_rate=1e30, **options)
    assert "--scaling" not in str(caught.value)


@pytest.mark.parametrize(
    "failures, last_loss, has_diverged",
    [([0, 1], 0.5, False), ([0, 1], 9.0, True), ([2, 1], 0.5, True), ([0, 0], np.nan, True)],
)
def test_one_bad_client_in_the_last_round_is_no_divergence(failures, last_loss, has_diverged):
    rows = [{"round_num": 0, "eval/loss": 1.0}]
    for number, count in enumerate(failures, 1):
        clients = {"clients/trained": int(not count), "clients/non_finite": count}
        rows.append({"round_num": number, "eval/loss": last_loss, **clients})
    assert bool(divergence_at_the_end(rows)) == has_diverged


@pytest.mark.parametrize(
    "first, last, has_grown",
    [(2, 19, False), (2, 21, True), (-2, -3, False), (-2, -1, False), (-2, 17, True)],
)
def test_a_loss_of_either_sign_has_grown_only_if_it_rose_far(first, last, has_grown):
    corpus = types.SimpleNamespace(task=types.SimpleNamespace(kind="regression"))
    rows = [{"eval/loss": first}, {"eval/loss": last, "clients/trained": 1}]
    found = last_checks.warnings(corpus, model=None, weights=None, rows=rows, window=1)
    assert [f"grew from {first} to {last}" in warning for warning in found] == [True] * has_grown


def test_a_run_in_which_every_client_dropped_out_says_that_it_is_untrained(train, tmp_path, caplog):
    results = train(clients_per_round=1, client_dropout_rate=0.999, total_rounds=2).results
    assert results["clients/trained"].sum() == 0
    assert "model is untrained" in caplog.text and "--client_dropout_rate" in caplog.text
    assert "model is untrained" in (tmp_path / "e.status.json").read_text()
