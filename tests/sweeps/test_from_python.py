"""`fedsim.grid` and `fedsim.sweep`, with Python objects as data and as parts."""

import dataclasses
import functools
import logging
import shlex
import threading

import numpy as np
import pandas as pd
import psutil
import pytest

import fedsim
from fedsim.cli import flags
from fedsim.training.outputs import tensorboard_log
from tests.support import assert_same_results, results_of

OWN_FILE = """
import fedsim

class Scaled(fedsim.FedAvg):
    def __init__(self, setup, factor: float = 1.0, repeats: int = 1):
        super().__init__(setup)
        self.factor = factor * repeats

    def server_update(self, change, extra, shared, weight):
        return fedsim.vectors.times(self.factor, change), shared
"""


@pytest.fixture
def config(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(200, 3)), columns=[*"abc"])
    frame = frame.assign(site=rng.integers(3, size=200), label=frame["a"] + frame["b"] > 0.5)
    names = {"experiment_name": "g", "root_output_dir": tmp_path / "out"}
    return fedsim.RunConfig(
        data=frame, client_column="site", model="linear", total_rounds=2, **names
    )


def build(task, units: int = 4):
    import tf_keras as keras

    layers = [keras.layers.Dense(units, input_shape=task.input_shape), keras.layers.Dense(2)]
    model = keras.Sequential(layers)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(loss=loss, metrics=[keras.metrics.SparseTopKCategoricalAccuracy(1, name="hits")])
    return model


def brier(y_true, y_pred):
    raise AssertionError("Nothing is trained.")


def test_a_dataframe_and_arguments_reach_workers_and_none_is_left(
    config, runtime, tmp_path, capsys
):
    (tmp_path / "own.py").write_text(OWN_FILE)
    own = {"algorithm": f"{tmp_path}/own.py:Scaled", "algorithm_arg": {"repeats": 2}}
    config = dataclasses.replace(config, **own)
    axes = {"algorithm_arg.factor": [0.25, 1], "class_weight": [None, {True: 3, False: 1}]}
    children = psutil.Process().children()
    results = fedsim.grid(config, axes, together=list(axes), jobs=1)
    assert psutil.Process().children() == children
    assert "Running 1 at a time" in capsys.readouterr().out

    alone = {"experiment_name": "e", "algorithm_arg": {"factor": 2.0}}
    fedsim.run(dataclasses.replace(config, class_weight="True=3,False=1", **alone), quiet=True)
    [name] = results.loc[results["algorithm_arg.factor"] == 1, "experiment_name"].unique()
    assert_same_results(results_of(tmp_path / "out", name), results_of(tmp_path / "out"))
    pd.testing.assert_frame_equal(fedsim.grid(config, axes, together=list(axes)), results)
    assert "of which 2 are finished" in capsys.readouterr().out

    # Another value is another run, though the folder has runs that differ in nothing else.
    axes["algorithm_arg.factor"] = [0.5, 2]
    assert fedsim.grid(config, axes, together=list(axes), dry_run=True).empty
    lines = capsys.readouterr().out.splitlines()
    printed = flags.parse(fedsim.RunConfig, shlex.split(lines[0])[2:], "")
    assert printed.algorithm_arg == ("factor=0.5", "repeats=2")
    assert printed.experiment_name.startswith("g-algorithm_arg.factor=0.5,")


def test_objects_run_here_and_resume_only_if_a_change_would_show(config, runtime, capsys):
    handlers = list(logging.getLogger("fedsim").handlers)
    axes = {"algorithm": [functools.partial(fedsim.FedAvg), "fedavg"]}
    results = fedsim.grid(config, axes)
    assert "in this process, since --algorithm=<FedAvg> cannot" in capsys.readouterr().out
    own, built_in = (list(rows["eval/loss"]) for _, rows in results.groupby("algorithm"))
    assert own == built_in and len(own) == 3
    assert logging.getLogger("fedsim").handlers == handlers

    lock = threading.Lock()

    def unwatched(setup):
        with lock:
            return fedsim.FedAvg(setup)

    fedsim.grid(config, {"algorithm": [unwatched]}, quiet=True)
    with pytest.raises(fedsim.InputError, match=r"would not notice a change.*--overwrite"):
        fedsim.grid(config, {"algorithm": [unwatched]})
    shorter = fedsim.grid(config, {"algorithm": [unwatched]}, overwrite=True, total_rounds=1)
    assert list(shorter["round_num"]) == [0, 1]
    assert len(fedsim.load_results(config.root_output_dir)) == 3 + 3 + 2


def test_a_sweep_ranks_by_a_compiled_metric_in_the_best_round(config, runtime, tmp_path):
    config = dataclasses.replace(config, model=build, total_rounds=40, client_learning_rate=2.0)
    ranges = {"model_arg.units": "log:2:16"}
    options = {"validation_fraction": 0.3, "early_stopping_rounds": 2, "pruner": "none"}
    sweep = functools.partial(fedsim.sweep, config, ranges, goal="max", **options)
    with pytest.raises(fedsim.CrashedError, match='Did you mean "validation/hits"'):
        sweep(metric="validation/hit", trials=1)
    results = sweep(metric="validation/hits", trials=2, overwrite=True)

    assert set(results["status"]) == {"done"} and results["round_num"].max() < 40
    assert results["model_arg.units"].dtype == int
    best_rounds = results.loc[results.groupby("experiment_name")["validation/loss"].idxmin()]
    best = best_rounds.loc[best_rounds["validation/hits"].idxmax()]
    assert set(results.loc[results["is_best"], "experiment_name"]) == {best["experiment_name"]}
    flagfile = (tmp_path / "out" / "g.best.flags").read_text()
    assert f"validation/hits {best['validation/hits']:.6g}." in flagfile
    assert f"--model_arg=units={best['model_arg.units']}\n" in flagfile
    declared = tensorboard_log.read_file(tmp_path / "out" / "logdir").opening.experiment
    assert "eval/by_client/hits/min" in [info.name.tag for info in declared.metric_infos]

    pd.testing.assert_frame_equal(sweep(metric="validation/hits", trials=2), results)
    with pytest.raises(fedsim.InputError, match="began with another --goal"):
        sweep(metric="validation/hits", goal="min")


def test_a_sweep_ranks_by_the_personal_models(config, runtime):
    metric = "personalized_validation/loss"
    ranges = {"ditto_strength": "log:0.001:5"}
    options = {"algorithm": "ditto", "validation_fraction": 0.3, "pruner": "none"}
    results = fedsim.sweep(config, ranges, metric=metric, trials=3, **options)
    last = results.groupby("experiment_name").last()
    assert last[metric].nunique() == 3 and last["validation/loss"].nunique() == 1
    assert last[metric].idxmin() == last["is_best"].idxmax()


def test_a_sweep_whose_metric_ignores_its_range_says_so(config, runtime, caplog):
    options = {"algorithm": "ditto", "validation_fraction": 0.3, "pruner": "none"}
    fedsim.sweep(config, {"ditto_strength": "log:0.001:5"}, trials=2, **options)
    assert "arbitrary. To rank the personal models, use --metric=personalized_val" in caplog.text


def test_a_sweep_ranks_by_an_attacks_success(config, runtime):
    metric = "validation/attack_success_rate"
    options = {"attack": "backdoor", "attacker_fraction": 0.4, "validation_fraction": 0.3}
    options |= {"attack_arg": {"size": 1}, "client_learning_rate": 1.0}
    ranges = {"attack_arg.fraction": "linear:0.0:1.0"}
    results = fedsim.sweep(config, ranges, metric=metric, goal="max", trials=2, **options)
    last = results.groupby("experiment_name").last()
    assert last.loc[last["is_best"], metric].item() == last[metric].max() > last[metric].min()


@pytest.mark.parametrize(
    ("axes", "options", "words"),
    [
        ({"seed": [0]}, {"job": 2}, 'no option "job". Did you mean "jobs"'),
        ({"sed": [0]}, {}, 'Did you mean "seed"'),
        ({"seed": 3}, {}, "must have a list"),
        ({"seed": [0.5]}, {}, "whole number"),
        (["seed=0"], {}, "Give a dict"),
        ({"model_arg.unit": [2]}, {"model": build}, 'Did you mean "units"'),
        ({"model_arg.units": [2.5]}, {"model": build}, "must be a whole number"),
        ({"seed": [0]}, {"eval_metrics": [brier], "dry_run": True}, "<brier> is a Python object"),
        ({"seed": [0]}, {"launcher": "kubernetes"}, "<DataFrame> is a Python object"),
        ({"seed": [0]}, {"runtime": "ray", "ray_address": "127.0.0.1:1"}, "--runtime=ray cannot"),
    ],
)
def test_a_bad_grid_is_refused_before_anything_is_written(config, tmp_path, axes, options, words):
    with pytest.raises(fedsim.InputError, match=words):
        fedsim.grid(config, axes, **options)
    assert not (tmp_path / "out").exists()


def test_a_pair_of_numbers_is_not_guessed_to_be_bounds_or_choices(config):
    with pytest.raises(fedsim.InputError, match="two bounds or two choices"):
        fedsim.sweep(config, {"client_learning_rate": (0.01, 1)})


def test_objects_of_one_name_make_cells_of_their_own(config, capsys):
    frame = config.data.target
    fedsim.grid(config, {"data": [frame, frame[:100]], "seed": np.arange(2)}, dry_run=True)
    words = shlex.split(capsys.readouterr().out)
    assert len({word for word in words if word.startswith("--experiment_name=")}) == 4
    assert len({word for word in words if word.startswith("--data=")}) == 2


def test_a_manifest_has_a_flag_for_each_argument(command, tmp_path):
    (tmp_path / "own.py").write_text(OWN_FILE)
    own = f"--algorithm={tmp_path}/own.py:Scaled", "--algorithm_arg=repeats=2"
    axis = "--axis=algorithm_arg.factor=0.5"
    status, printed = command("grid", *own, axis, "--launcher=kubernetes", "--dry_run")
    assert status == 0, printed
    assert (
        "- --algorithm_arg=factor=0.5\n" in printed and "- --algorithm_arg=repeats=2\n" in printed
    )
