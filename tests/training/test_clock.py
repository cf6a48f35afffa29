"""Whole runs with a clock."""

import signal
import subprocess

import numpy as np
import pandas as pd
import pytest

import fedsim
from fedsim.training.outputs import generations
from fedsim.training.trainer import Trainer
from tests.support import FEDSIM, assert_same_results, flags_of, results_of, started

IN_FLIGHT = {"model": "linear", "algorithm": "fedbuff", "concurrency": 12, "buffer_size": 4}
IN_FLIGHT |= {"selection": "oort", "selection_arg": "pacer_rounds=2", "max_staleness": 6}
IN_FLIGHT |= {"top_k_fraction": 0.5, "error_feedback": True, "rounds_per_checkpoint": 3}


def participation(folder):
    return pd.read_csv(folder / "e.participation.csv.bz2")


def test_a_kill_or_an_interrupt_with_updates_in_flight_changes_no_bit(train, tmp_path, monkeypatch):
    broken = tmp_path / "broken"
    command = [*FEDSIM, "train", *flags_of(broken, total_rounds=10**6, **IN_FLIGHT)]
    with started(command, stdout=subprocess.PIPE) as run:
        next(line for line in run.stdout if line.startswith(b"round 8/"))
        run.send_signal(signal.SIGKILL)
    options = {"total_rounds": len(results_of(broken)) + 6, **IN_FLIGHT}

    calls = iter(range(3))

    def evaluate(trainer, state, original=Trainer.evaluate):
        if next(calls, None) is None:  # The round has been planned and trained by now.
            raise KeyboardInterrupt
        return original(trainer, state)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "evaluate", evaluate)
        train(root_output_dir=broken, resume=True, **options)
    resumed = train(root_output_dir=broken, resume=True, workers=1, **options)
    np.testing.assert_equal(resumed.model_weights, train(**options).model_weights)
    assert_same_results(results_of(broken), results_of(tmp_path))
    assert_same_results(participation(broken), participation(tmp_path))
    assert results_of(tmp_path)["clients/late"].sum() == participation(tmp_path)["late"].sum() > 0


@pytest.mark.parametrize(
    "options", [{"client_dropout_rate": 0.3}, {"update_clip": 1, "noise_multiplier": 1}]
)
def test_a_clock_that_only_watches_changes_no_result(options, train, tmp_path):
    train(**options)
    train(experiment_name="timed", client_profiles="pareto", **options)
    plain, timed = results_of(tmp_path), results_of(tmp_path, "timed")
    assert set(timed) - set(plain) == {"clock/seconds", "clients/late", "clients/lost"}
    assert_same_results(timed[plain.columns], plain)
    assert not (tmp_path / "e.participation.csv.bz2").exists()
    took_part = [
        generations.Generation.at(next(tmp_path.glob(f"models/{n}/*.zip"))) for n in ("e", "timed")
    ]
    np.testing.assert_equal(*(each.clients() for each in took_part))


def test_fedbuff_without_staleness_is_fedavg(train):
    options = {"num_clients": 5, "client_profiles": "equal", "client_steps_per_round": 2}
    fedavg = train(client_weighting="uniform", **options)
    fedbuff = train(algorithm="fedbuff", overwrite=True, **options)
    np.testing.assert_equal(fedbuff.weights, fedavg.weights)


def test_a_table_that_runs_out_saves_the_run_and_may_move_but_not_change(train, tmp_path):
    table = tmp_path / "online.csv"
    table.write_text("client,start_s,end_s\n0,0,100\n1,0,1\n")
    options = {"num_clients": 2, "client_profiles": "equal", "median_seconds_per_example": 0.05}
    with pytest.raises(fedsim.InputError, match=r"Round 4 cannot finish.*--total_rounds=3"):
        train(total_rounds=9, availability=table, **options)
    rows = results_of(tmp_path)
    assert rows["clients/lost"].tolist()[1:] == [1, 0, 1] and rows["clock/seconds"][3] == 100
    assert rows["bytes/down"].tolist()[1:] == [5200, 2600, 2600]
    table = table.rename(tmp_path / "moved.csv")
    assert train(total_rounds=3, resume=True, availability=table, **options).model
    table.write_text("client,start_s,end_s\n0,0,900\n")
    with pytest.raises(fedsim.InputError, match="--availability is not the table"):
        train(total_rounds=4, resume=True, availability=table, **options)


def test_a_run_in_which_nothing_arrived_says_so(train, caplog):
    brief = {"availability": "daily", "online_hours": 0.001, "median_seconds_per_example": 10}
    lost = train(client_profiles="equal", **brief).results["clients/lost"].sum()
    assert f"model is untrained: 0 clients were late, and {lost:.0f} went offline" in caplog.text


def whole_process(setup):
    import tensorflow_federated as tff

    optimizer = tff.learning.optimizers.build_sgdm(0.1)
    return tff.learning.algorithms.build_weighted_fed_avg(setup.functional_model(), optimizer)


def test_a_whole_tff_process_gets_a_clock_but_no_selection_by_loss(train, tmp_path):
    options = {"algorithm": whole_process, "total_rounds": 1, "clients_per_round": 2}
    found = train(client_profiles="pareto", overselect=2, **options).results.iloc[1]
    assert (found["clients/trained"], found["clients/late"]) == (2, 2)
    kept = participation(tmp_path).query("arrived > 0")
    assert found["clock/seconds"] == kept["seconds"].max()
    with pytest.raises(fedsim.InputError, match="reports none"):
        train(selection="oort", overwrite=True, **options)


class Overlapping(fedsim.FedAvg):
    is_asynchronous = True


@pytest.mark.parametrize(
    "options, words",
    [
        ({"round_deadline_s": 5}, "only with --client_profiles"),
        ({"buffer_size": 5}, "only with --algorithm=fedbuff"),
        ({"algorithm": "fedasync", "buffer_size": 5}, "does not go with"),
        ({"algorithm": "fedbuff", "overselect": 2}, "does not go with"),
        ({"algorithm": "fedbuff", "concurrency": 5, "clients_per_round": 6}, "would be ignored"),
        ({"algorithm": "fedbuff", "concurrency": 101}, "--concurrency must be at most 100"),
        ({"algorithm": "centralized", "client_profiles": "equal"}, "does not go with"),
        ({"algorithm": fedsim.FedAvg, "max_staleness": 0}, "does not set is_asynchronous"),
        ({"algorithm": Overlapping}, "Set --client_profiles"),
        ({"algorithm": Overlapping, "client_dropout_rate": 0.1}, "waits for no cohort"),
        ({"algorithm": "fedasync", "aggregator": "median"}, "only one update"),
        (
            {"algorithm": "fedbuff", "attack": "little_is_enough", "attacker_fraction": 0.2},
            "no cohort",
        ),
        (
            {"algorithm": "fedbuff", "concurrency": 50, "aggregator": "multi_krum"}
            | {"aggregator_arg": "num_selected=11"},
            "from 1 to 10",
        ),
        ({"client_profiles": "log-normal"}, 'Did you mean "lognormal"'),
        ({"selection": "oort", "selection_arg": "penalty=-1"}, "from 0 to 10"),
    ],
)
def test_what_would_be_ignored_or_cannot_work_is_refused(options, words, train, tmp_path):
    with pytest.raises(fedsim.InputError, match=words):
        train(**options)
    assert not list(tmp_path.glob("e.*"))
