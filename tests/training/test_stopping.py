"""Early stopping, targets, and the generation E:best."""

import numpy as np
import pytest

import fedsim
from fedsim.training.outputs.registry import Registry
from tests.support import assert_same_results, results_of

# At this rate, the validation loss goes up and down.
UNSTEADY = {"validation_fraction": 0.2, "client_learning_rate": 30.0, "clients_per_round": 1}


def best_of(folder, name="e"):
    return Registry(folder).find(f"{name}:best")


def test_a_run_stops_by_validation_data_keeps_its_best_model_and_resumes_exactly(train, tmp_path):
    options = UNSTEADY | {"eval_metrics": "f1", "monitor": "f1", "early_stopping_rounds": 3}
    table = train(total_rounds=200, **options).results
    scores = table["validation/f1"]
    best_round = scores.idxmax()
    since_best = [r - scores[: r + 1].idxmax() for r in range(len(scores))]
    assert best_round > 0 and since_best.index(3) == len(table) - 1 < 200
    assert best_of(tmp_path).round_num == best_round and str(best_of(tmp_path)) == "e:best"

    until_best = train(experiment_name="cut", total_rounds=best_round, **options)
    assert all(map(np.array_equal, best_of(tmp_path).weights()[0], until_best.weights.values()))
    for total_rounds in (best_round + 1, 200, 300):
        train(experiment_name="cut", total_rounds=total_rounds, resume=True, **options)
    assert_same_results(results_of(tmp_path, "cut"), results_of(tmp_path))
    assert best_of(tmp_path, "cut").round_num == best_round


def test_an_evaluation_out_of_turn_is_the_best_only_until_the_run_goes_on(train, tmp_path):
    # The model improves for three rounds, and is ruined in the fourth.
    options = {"server_lr_schedule": "piecewise", "server_lr_pieces": "3:1000"}
    options |= {"validation_fraction": 0.2, "rounds_per_eval": 2, "resume": True}
    train(total_rounds=3, **options)
    assert best_of(tmp_path).round_num == 3
    train(total_rounds=4, **options)
    assert best_of(tmp_path).round_num == 2
    assert len(list(tmp_path.glob("models/e/best*"))) == 1


def test_a_run_that_diverges_keeps_its_best_model(train, tmp_path):
    rates = {"server_lr_schedule": "piecewise", "server_lr_pieces": "2:1e40"}
    with pytest.raises(fedsim.DivergedError):
        train(validation_fraction=0.2, **rates)
    assert best_of(tmp_path).round_num == 2


@pytest.mark.parametrize("monitor, target, sign", [("auc", 0.9, 1), ("loss", 2.0, -1)])
def test_any_metric_can_be_a_target(train, tmp_path, monitor, target, sign):
    result = train(total_rounds=99, eval_metrics="auc", monitor=monitor, target_value=target)
    *earlier, last = sign * (result.results[f"eval/{monitor}"] - target)
    assert max(earlier) < 0 <= last
    with pytest.raises(fedsim.InputError, match="has no best generation"):
        best_of(tmp_path)


def test_a_private_run_chooses_no_best_round(train, tmp_path):
    train(validation_fraction=0.2, noise_multiplier=1.0, update_clip=1.0)
    with pytest.raises(fedsim.InputError, match="has no best generation"):
        best_of(tmp_path)


def mystery(y_true, y_pred):
    return 1.0


@pytest.mark.parametrize(
    "options, message",
    [
        ({"early_stopping_rounds": 2}, "never by test data"),
        ({"monitor": "loss"}, "--monitor would be ignored"),
        ({"target_value": 0.5}, "applies only with --monitor"),
        (UNSTEADY | {"monitor": "auc"}, "add it to --eval_metrics"),
        (UNSTEADY | {"monitor": "mystery", "eval_metrics": mystery}, "Add --monitor_goal"),
    ],
)
def test_what_cannot_decide_is_refused_before_any_output(train, tmp_path, options, message):
    with pytest.raises(fedsim.InputError, match=message):
        train(**options)
    assert not list(tmp_path.glob("e.*"))
