"""How a run may start: from a published model, over an earlier run, with arguments of its own."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import fedsim
from fedsim.training.outputs import checkpoints
from tests.support import assert_same_results, results_of


def test_a_run_starts_from_a_published_model_and_resumes_only_from_that_one(train, tmp_path):
    earlier = train(experiment_name="pre", total_rounds=2)
    start = train(init_from="pre:latest", total_rounds=0)
    assert all(map(np.array_equal, start.weights.values(), earlier.weights.values()))
    assert start.results["eval/loss"][0] == earlier.results["eval/loss"][2]

    train(experiment_name="pre", total_rounds=3, resume=True)
    with pytest.raises(fedsim.InputError, match="not the model that the run began with"):
        train(init_from="pre:latest", resume=True)
    train(init_from="pre:1", resume=True)
    train(experiment_name="by_path", init_from=min(tmp_path.glob("models/pre/*")))
    assert_same_results(results_of(tmp_path), results_of(tmp_path, "by_path"))

    for options, message in [
        ({"init_from": "pre:1", "model": "2nn"}, "has 2 weights, and this model has 6"),
        ({"init_from": "pree:1"}, '--init_from: .* Did you mean "pre"'),
        ({"init_from": "gone.zip"}, "There is no file"),
        ({"init_from": "e:1"}, "of this very experiment"),
    ]:
        with pytest.raises(fedsim.InputError, match=message):
            train(overwrite=True, **options)
    assert len(results_of(tmp_path)) == 4  # A run that was refused has removed nothing.


def test_weights_of_the_right_shapes_are_not_taken_for_other_words_or_targets(train, caplog):
    frame = pd.DataFrame({"note": ["good day", "bad day"] * 9, "a": np.arange(18) / 4})
    frame["b"] = -frame["a"]
    options = {"model": None, "text_column": "note", "num_clients": 2, "total_rounds": 0}
    options |= {"data": frame, "label_column": ["a", "b"]}
    train(**options | {"total_rounds": 1}, experiment_name="pre")
    other_words = frame.replace("bad day", "poor day")
    with pytest.raises(fedsim.InputError, match="another vocabulary"):
        train(**options | {"data": other_words}, init_from="pre:1")
    train(**options | {"label_column": ["b", "a"]}, init_from="pre:1")
    assert "with other targets, or another order of them, so" in caplog.text


def test_overwriting_leaves_nothing_of_the_earlier_run_and_spares_the_others(train, tmp_path):
    train(total_rounds=4, rounds_per_model=1, record_clients=True, validation_fraction=0.2)
    train(experiment_name="e.other", total_rounds=2, seed=1)
    train(total_rounds=2, seed=1, overwrite=True)
    assert_same_results(results_of(tmp_path), results_of(tmp_path, "e.other"))
    left = [*tmp_path.glob("*/e/*.zip"), *tmp_path.glob("e.by_client*")]
    assert sorted(path.name[:6] for path in left) == ["000001", "round_"]
    with pytest.raises(fedsim.InputError, match="not both"):
        train(overwrite=True, resume=True)


class Scaled(fedsim.FedAvg):
    def __init__(self, setup, factor: float = 1.0):
        super().__init__(setup)
        self.factor = factor

    def server_update(self, change, extra, shared, weight):
        return fedsim.vectors.times(self.factor, change), shared


def test_an_algorithms_argument_is_a_hyperparameter_like_any_other(train, tmp_path):
    train(algorithm=Scaled, algorithm_arg={"factor": 0.5}, total_rounds=1)
    found = train(algorithm=Scaled, algorithm_arg="factor=5e-1", resume=True).results
    expected = train(experiment_name="flag", server_learning_rate=0.5).results
    assert found["eval/loss"].tolist() == expected["eval/loss"].tolist()
    assert (
        pd.read_csv(tmp_path / "e.hparams.csv", index_col=0)["0"]["algorithm_arg.factor"] == "0.5"
    )
    for options, message in [
        (
            {"algorithm_arg": "factor=2", "resume": True},
            "algorithm_arg.factor was 0.5 and is now 2",
        ),
        ({"algorithm_arg": "facter=2", "overwrite": True}, 'Did you mean "factor"'),
        ({"algorithm_arg": "factor=big", "overwrite": True}, "must be a number"),
        ({"algorithm_arg": "factor=2", "algorithm": "fedavg"}, "an --algorithm of your own"),
    ]:
        with pytest.raises(fedsim.InputError, match=message):
            train(**{"algorithm": Scaled} | options)


def compiled(task):
    layers = tf.keras.layers
    model = tf.keras.Sequential([layers.Flatten(input_shape=task.input_shape), layers.Dense(10)])
    loss = tf.keras.losses.CategoricalCrossentropy(from_logits=True, label_smoothing=0.3)
    model.compile(loss=loss, metrics=["accuracy", tf.keras.metrics.TopKCategoricalAccuracy()])
    return model


def test_a_compiled_model_brings_its_loss_and_metrics_but_not_to_an_earlier_releases_run(
    train, tmp_path
):
    options = {"model": compiled, "total_rounds": 1, "eval_metrics": "top_5_accuracy"}
    found = train(**options).results
    assert found["eval/top_k_categorical_accuracy"].tolist() == pytest.approx(
        found["eval/top_5_accuracy"].tolist()
    )
    flags = {"loss": "cross_entropy", "label_smoothing": 0.3}
    expected = train(experiment_name="flags", **options, **flags).results
    assert found["train/loss"][1] == pytest.approx(expected["train/loss"][1], rel=1e-5)

    checkpoint = checkpoints.load_newest(tmp_path / "checkpoints/e")
    del checkpoint.facts["uses_compile"]
    checkpoints.save(tmp_path / "checkpoints/e", checkpoint)
    resumed = train(**options | {"total_rounds": 2}, resume=True).results
    assert resumed["eval/top_k_categorical_accuracy"].isna().tolist() == [False, False, True]
