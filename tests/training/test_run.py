import numpy as np
import pandas as pd
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import fedsim
from fedsim.training import cohort_sampling
from fedsim.training.health import Health
from fedsim.training.layout import Layout
from fedsim.training.rows import Outcome
from tests import support
from tests.support import assert_same_results, config_of, flags_of, results_of

CONTRACT = [
    "round_num",
    "train/loss",
    "train/num_examples",
    "eval/loss",
    "eval/sparse_categorical_accuracy",
    "clients/trained",
    "clients/empty",
    "clients/non_finite",
    "clients/out_of_memory",
    "window/shrinks",
    "window/min_size",
    "time/train_s",
    "time/eval_s",
]


def test_the_defaults_halve_the_loss_in_50_rounds_and_say_where_the_files_are(tmp_path):
    flags = "--exp_name=e", f"--root_output_dir={tmp_path}", "--total_rounds=50"
    done = support.fedsim("train", *flags)
    assert (done.returncode, done.stderr) == (0, "")
    for words in ("on CPU:0", "round 50/50", "accuracy", "left", "e.results.csv.bz2", "--logdir"):
        assert words in done.stdout
    losses = results_of(tmp_path)["eval/loss"]
    assert losses[50] < losses[0] / 2


def test_a_run_writes_the_files_and_columns_of_the_contract(train, tmp_path):
    result = train(total_rounds=5, rounds_per_eval=2, client_learning_rate=0.3)
    table = result.results
    assert set(CONTRACT) <= set(table) and table["round_num"].tolist() == list(range(6))
    assert table.dropna(subset="eval/loss")["round_num"].tolist() == [0, 2, 4, 5]
    hparams = pd.read_csv(tmp_path / "e.hparams.csv", index_col=0).squeeze()
    assert hparams["client_learning_rate"] == "0.3" and "client_beta_1" not in hparams
    assert hparams["results_file"] == str(result.results_file)
    points = EventAccumulator(str(tmp_path / "logdir/e")).Reload().Scalars("eval/loss")
    assert [point.value for point in points] == pytest.approx(table["eval/loss"].dropna().tolist())
    assert [w.shape for w in result.model_weights.trainable] == [(64, 10), (10,)]


def test_a_seed_repeats_every_bit_in_a_new_process_and_for_any_workers(train, tmp_path):
    options = {"model": "cnn", "total_rounds": 3, "client_batch_size": 5, "seed": 4}
    done = support.fedsim("train", *flags_of(tmp_path / "new", workers=1, **options))
    assert done.returncode == 0, done.stderr
    train(workers=2, **options)
    assert_same_results(results_of(tmp_path / "new"), results_of(tmp_path))
    other = train(experiment_name="other", **options | {"seed": 5}).results
    assert (other["eval/loss"] != results_of(tmp_path)["eval/loss"]).all()


def test_a_run_stops_at_its_target(train):
    accuracy = train(total_rounds=500, target_accuracy=0.5).results[
        "eval/sparse_categorical_accuracy"
    ]
    assert accuracy.iloc[-1] >= 0.5 > accuracy.iloc[:-1].max()


def test_cohorts_are_distinct_clients_drawn_evenly():
    drawn = [cohort_sampling.sample(0, number, 20, 5) for number in range(2000)]
    assert all(len(set(cohort)) == 5 for cohort in drawn)
    assert np.bincount(np.concatenate(drawn)) == pytest.approx(500, abs=70)


def test_a_diverged_run_stops_with_status_3_and_keeps_its_rows(tmp_path):
    done = support.fedsim("train", *flags_of(tmp_path, client_learning_rate=1e30))
    assert done.returncode == 3 and "Training diverged in round 5" in done.stderr
    assert "Traceback" not in done.stderr
    assert results_of(tmp_path)["clients/non_finite"].tolist()[1:] == [10] * 5


def test_non_finite_weights_stop_a_run_at_once(train):
    with pytest.raises(fedsim.DivergedError, match="round 1: the weights"):
        train(client_learning_rate=1e10, server_learning_rate=1e38)


def test_empty_rounds_never_count_as_divergence():
    health = Health()
    for non_finite in [1] * 4 + [0] * 50:
        health = health.after(Outcome({"clients/trained": 0, "clients/non_finite": non_finite}, []))
        assert not health.divergence()
    assert health.non_finite_rounds == 4


def test_two_processes_cannot_write_one_experiment(tmp_path):
    with Layout.of(tmp_path, "e").locked():
        done = support.fedsim("train", *flags_of(tmp_path, resume=True))
    assert done.returncode == 2 and "Another process is running" in done.stderr


def test_a_config_is_frozen():
    with pytest.raises(AttributeError):
        config_of().seed = 1


@pytest.mark.parametrize("name", ["mnist_iid", "mnist_shards", "shakespeare"])
def test_the_flagfiles_learn_on_real_data(name, shared, tmp_path, pytestconfig, monkeypatch):
    from fedsim.cli.main import main

    monkeypatch.chdir(pytestconfig.rootpath)
    small = ["--rnn_size=16"] if name == "shakespeare" else []
    data = shared / "data" / name.partition("_")[0]
    flags = flags_of(tmp_path, data=data, total_rounds=3, rounds_per_eval=3)
    assert main(["train", f"--flagfile=experiments/{name}.flags", *flags, *small]) == 0
    losses = results_of(tmp_path)["eval/loss"]
    assert losses[3] < 0.95 * losses[0]
