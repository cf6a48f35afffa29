"""Metrics against scikit-learn's, and a user's own."""

import re
import shlex

import numpy as np
import pytest
import scipy.special
import sklearn.metrics
import tensorflow as tf

import fedsim
from fedsim.base import parts
from fedsim.base.task import Task
from fedsim.cli.main import main
from fedsim.metrics.client_scores import ClientScores
from fedsim.metrics.config import METRICS, goal_of
from fedsim.metrics.metric_set import MetricSet
from fedsim.metrics.streaming import Scored
from tests.metrics.test_contract import TASKS, examples, scores_of, sums_of
from tests.metrics.test_contract import results_of as values_of
from tests.support import config_of, results_of


def results(kind, *chosen):
    task = TASKS.get(kind, kind)
    metrics = MetricSet(task, False, config_of(eval_metrics=chosen).eval_metrics)
    return values_of(metrics, *examples(task))


@pytest.mark.parametrize("kind", ["classification", "text"])
def test_those_of_classes_equal_scikit_learns(kind):
    outputs, y = examples(kind)
    logits, labels = outputs[y >= 0], y[y >= 0]
    loss = sklearn.metrics.log_loss(labels, scipy.special.softmax(logits, 1), labels=range(8))
    expected = {
        "loss": loss,
        "sparse_categorical_accuracy": sklearn.metrics.accuracy_score(labels, logits.argmax(1)),
        "perplexity": np.exp(loss),
        "top_5_accuracy": sklearn.metrics.top_k_accuracy_score(labels, logits, k=5),
    }
    if kind == "text":
        expected["bits_per_character"] = loss / np.log(2)
    assert results(kind, "perplexity", "top_5_accuracy") == pytest.approx(expected, rel=1e-5)


def binary(positive_class):
    return Task("classification", (6,), "float32", 2, positive_class=positive_class)


@pytest.mark.parametrize("task", [binary(0), binary(1), "classification", "multi_label"])
def test_those_of_counts_and_of_ranks_equal_scikit_learns(task):
    task = TASKS.get(task, task)
    outputs, y = examples(task)
    outputs = outputs.round(1)  # So that scores tie.
    if task.kind == "multi_label":
        truth, scores, predicted = y, outputs, outputs > 0
    else:
        truth, predicted = np.eye(task.num_outputs)[y], outputs.argmax(1)
        scores = scipy.special.log_softmax(outputs.astype(float), 1)
    options = {"average": "macro", "zero_division": 0}
    if task.is_binary:
        options = {"pos_label": task.positive_class}
        truth = truth[:, task.positive_class]
        scores = np.diff(outputs.astype(float))[:, 0] * (1 if task.positive_class else -1)
    expected = {
        "auc": sklearn.metrics.roc_auc_score(truth, scores),
        "average_precision": sklearn.metrics.average_precision_score(truth, scores),
        "f1": sklearn.metrics.f1_score(y, predicted, **options),
        "precision": sklearn.metrics.precision_score(y, predicted, **options),
        "recall": sklearn.metrics.recall_score(y, predicted, **options),
    }
    if task.kind == "classification":
        expected["balanced_accuracy"] = sklearn.metrics.balanced_accuracy_score(y, predicted)
    found = values_of(MetricSet(task, False, list(expected)), outputs, y)
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("order", ["shuffled", "best first", "worst first", "by class"])
def test_ranks_stay_right_in_bounded_memory_with_rare_positives_and_crowded_scores(order):
    rng = np.random.default_rng(0)
    y = (rng.random(600_000) < 0.01).astype(np.int32)
    scores = (-9 + 1e-3 * (rng.normal(size=len(y)) + 2 * y)) + rng.normal(size=len(y)) * 1e-4
    rows = {"best first": -scores, "worst first": scores, "by class": y}.get(
        order, np.zeros(len(y))
    )
    for name, reference in [
        ("auc", "roc_auc_score"),
        ("average_precision", "average_precision_score"),
    ]:
        tally = parts.load("eval_metrics", name, METRICS)(binary(1)).start()
        for part in np.array_split(np.argsort(rows, kind="stable"), 8):
            logits = np.stack([np.zeros(len(part)), scores[part]], 1)
            tally.add(Scored(y[part], logits, np.zeros(len(part), int)))
            assert len(tally.by_class[0].scores) <= len(part) + 2**16
        expected = getattr(sklearn.metrics, reference)(y, scores)
        assert tally.result() == pytest.approx(expected, abs=2e-4)


def test_a_client_of_one_class_has_no_auc_and_is_left_out_of_the_spread():
    outputs, y = examples(binary(1))
    clients = [np.flatnonzero(y[:10] == 0), np.arange(10, 25), np.arange(25, 40)]
    scores = scores_of(MetricSet(binary(1), False, ["auc"]), outputs, y, [clients])
    own = [sklearn.metrics.roc_auc_score(y[rows], np.diff(outputs[rows])) for rows in clients[1:]]
    assert scores.by_client("auc") == pytest.approx([np.nan, *own], nan_ok=True)
    spread = {"mean": np.mean(own), "min": min(own), "max": max(own)}
    assert scores.summary()["by_client"]["auc"] == pytest.approx(spread)


def test_a_client_whose_loss_is_not_finite_is_left_out_of_the_auc():
    outputs, y = examples(binary(1))
    outputs[3] = np.nan
    metrics = MetricSet(binary(1), False, ["auc"])
    found = values_of(metrics, outputs, y, [[slice(0, 10), slice(10, 40)]])["auc"]
    assert found == pytest.approx(sklearn.metrics.roc_auc_score(y[10:], np.diff(outputs[10:])))
    assert np.isnan(values_of(metrics, outputs, y)["auc"])


@pytest.mark.parametrize("width, mean", [(1, 1e9), (3, 0.0)])
def test_r2_equals_scikit_learns_even_far_from_zero(width, mean):
    task = Task("regression", (6,), "float32", width, target_mean=mean)
    predicted, targets = (part.astype(float) for part in examples(task))
    expected = sklearn.metrics.r2_score(targets, predicted)
    assert results(task, "r2")["r2"] == pytest.approx(expected, rel=1e-5)


def test_keras_metrics_and_functions_are_given_what_they_expect():
    import keras

    outputs, y = examples(binary(0))
    is_positive, predicted = y == 0, outputs.argmax(1) == 0
    found = results(
        binary(0),
        "auc",
        "keras:AUC",
        "keras:Recall",
        "keras:Accuracy",
        "keras:F1Score",
        keras.metrics.Precision(name="of_keras_3"),
        "precision",
        keras.metrics.Precision(),
        keras.metrics.MeanIoU(2),
        keras.metrics.sparse_categorical_crossentropy,
        sklearn.metrics.matthews_corrcoef,
        sklearn.metrics.roc_auc_score,
        sklearn.metrics.log_loss,
    )
    assert found.pop("keras_auc") == pytest.approx(found["auc"], abs=5e-3)
    expected = {
        "recall": sklearn.metrics.recall_score(is_positive, predicted),
        "accuracy": np.mean(is_positive == predicted),
        "f1_score": sklearn.metrics.f1_score(is_positive, predicted, average="macro"),
        "of_keras_3": sklearn.metrics.precision_score(is_positive, predicted),
        "keras_precision": found["precision"],
        "mean_iou": sklearn.metrics.jaccard_score(is_positive, predicted, average="macro"),
        "sparse_categorical_crossentropy": found["loss"],
        "matthews_corrcoef": sklearn.metrics.matthews_corrcoef(is_positive, predicted),
        "roc_auc_score": found["auc"],
        "log_loss": found["loss"],
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-5)


def test_keras_metrics_of_classes_are_not_for_numbers():
    with pytest.raises(fedsim.InputError, match="is for classes, but this is a regression"):
        results("regression", "keras:AUC")
    targets = (("sick", binary(1)), ("age", TASKS["regression"]))
    task = Task("multi_output", (6,), "float32", 3, targets=targets)
    outputs, y = map(np.column_stack, zip(*(examples(own) for _, own in targets), strict=True))
    found = values_of(MetricSet(task, False, ["keras:Recall"]), outputs, y.astype(np.float32))
    assert [name for name in found if name.endswith("/recall")] == ["sick/recall"]


def test_each_of_several_targets_has_the_metrics_that_suit_it():
    targets = (("sick", binary(1)), ("age", TASKS["regression"]))
    task = Task("multi_output", (6,), "float32", 3, targets=targets)
    outputs, y = map(np.column_stack, zip(*(examples(own) for _, own in targets), strict=True))
    found = values_of(MetricSet(task, False, ["auc", "rmse"]), outputs, y.astype(np.float32))
    expected = {f"sick/{name}": value for name, value in results(binary(1), "auc").items()}
    expected |= {f"age/{name}": value for name, value in results("regression", "rmse").items()}
    assert found == pytest.approx(expected | {"loss": expected["sick/loss"] + expected["age/loss"]})


def test_a_metrics_name_tells_which_end_is_good():
    expected = {
        "auc": "max",
        "age/r2": "max",
        "rmse": "min",
        "false_negatives": "min",
        "mine": None,
    }
    assert {name: goal_of(name) for name in expected} == expected


def test_a_model_that_cannot_tell_classes_apart_is_not_always_in_the_top_five():
    metrics = MetricSet(TASKS["classification"], False, ["top_5_accuracy"])
    sums = sums_of(metrics, np.zeros((8, 8), np.float32), np.arange(8, dtype=np.int32))
    assert metrics.result(sums, "top_5_accuracy") == 5 / 8


def test_top_five_accuracy_is_not_perfect_for_a_diverged_model_or_few_classes():
    metrics = MetricSet(TASKS["classification"], False, ["top_5_accuracy"])
    outputs, y = examples("classification")
    assert metrics.result(sums_of(metrics, outputs * np.nan, y), "top_5_accuracy") == 0
    with pytest.raises(fedsim.InputError, match="would always be 1"):
        MetricSet(Task("classification", (6,), "float32", 5), False, ["top_5_accuracy"])


class MeanPrediction(fedsim.Metric):
    def measure(self, predictions):
        return {"total": predictions.outputs}

    def result(self, sums):
        return sums["total"] / sums["num_labels"]


def test_those_of_a_regression_are_in_the_datas_own_unit():
    predicted, targets = (50 + 7 * part.ravel().astype(float) for part in examples("regression"))
    found = results("regression", "rmse", MeanPrediction)
    assert found.pop("loss") == pytest.approx(np.mean((predicted - targets) ** 2) / 7**2)
    assert found == pytest.approx(
        {
            "mean_absolute_error": sklearn.metrics.mean_absolute_error(targets, predicted),
            "rmse": sklearn.metrics.root_mean_squared_error(targets, predicted),
            "mean_prediction": predicted.mean(),
        }
    )


class MacroRecall(fedsim.Metric):
    def measure(self, predictions):
        actual = tf.one_hot(predictions.labels, 8)
        predicted = tf.one_hot(tf.argmax(predictions.outputs, 1), 8)
        return {"confusion": actual[:, :, None] * predicted[:, None, :]}

    def result(self, sums):
        return np.mean(np.diag(sums["confusion"]) / sums["confusion"].sum(1))


@pytest.mark.parametrize("kind", ["classification", "text"])
def test_a_sum_may_be_an_array(kind):
    outputs, y = examples(kind)
    expected = sklearn.metrics.balanced_accuracy_score(y[y >= 0], outputs[y >= 0].argmax(1))
    assert results(kind, MacroRecall)["macro_recall"] == pytest.approx(expected)


class Undefined(MeanPrediction):
    def measure(self, predictions):
        return {"total": predictions.outputs * np.nan}


def test_a_metric_that_is_not_finite_takes_no_client_out_of_the_others():
    metrics = MetricSet(TASKS["regression"], False, config_of(eval_metrics=Undefined).eval_metrics)
    row = [*sums_of(metrics, *examples("regression")), 0]
    summary = ClientScores(metrics, [row]).summary()
    assert np.isnan(summary["undefined"]) and "non_finite_clients" not in summary


class AlreadySummed(MeanPrediction):
    def measure(self, predictions):
        return {"total": tf.reduce_sum(predictions.outputs)}


class SummedByClass(MeanPrediction):
    def measure(self, predictions):
        return {"total": tf.reduce_sum(tf.tile(predictions.outputs, [1, 3]), 0)[:, None]}


class NoDict(MeanPrediction):
    def measure(self, predictions):
        return predictions.outputs


class Misspelt(MeanPrediction):
    def result(self, sums):
        return sums["totl"]


class Loss(MeanPrediction):
    pass


@pytest.mark.parametrize(
    "metric, message",
    [
        (AlreadySummed, "Return a term for each label"),
        (SummedByClass, "Return a term for each label"),
        (NoDict, "must return a dict of tensors"),
        (Misspelt, "--eval_metrics=<Misspelt> failed: KeyError: 'totl'"),
        (Loss, 'already a column "loss"'),
        (repr, "Make it a subclass of fedsim.Metric"),
        ("keras:MeanSquareError", 'Did you mean "MeanSquaredError"'),
        ("keras:MeanMetricWrapper", "missing 1 required positional argument: 'fn'"),
        (sklearn.metrics.f1_score, "It is given the targets and the predictions"),
        ("rsme", 'Did you mean "rmse"'),
    ],
)
def test_a_mistake_gets_a_message_before_anything_is_measured(metric, message):
    with pytest.raises(fedsim.InputError, match=message):
        MetricSet(TASKS["regression"], False, config_of(eval_metrics=[metric]).eval_metrics)


class OutOfRange(MeanPrediction):
    def measure(self, predictions):
        return {"total": tf.gather([1.0], predictions.labels)}


def test_a_metric_that_fails_as_it_runs_is_named(train):
    with pytest.raises(fedsim.InputError, match="--eval_metrics=<OutOfRange> failed as it ran"):
        train(eval_metrics=OutOfRange)


def test_the_how_to_works_as_written(pytestconfig, tmp_path, monkeypatch, capsys):
    page = (pytestconfig.rootpath / "docs/how-to/new-metric.md").read_text()
    code, command = re.search(r"```python\n(.*?)```\s*```sh\n(.*?)```", page, re.DOTALL).groups()
    monkeypatch.chdir(tmp_path)
    (tmp_path / "brier.py").write_text(code)
    arguments = shlex.split(command.replace("\\\n", ""))[1:]
    assert main(arguments) == 0 and "brier_score" in capsys.readouterr().out
    scores = results_of(tmp_path / "out", "brier")["eval/brier_score"]
    assert scores[0] == pytest.approx(0.9, abs=0.05) and scores.iloc[-1] < scores[0]
    (tmp_path / "brier.py").write_text(code.replace("tf.square", "tf.abs"))
    assert main([*arguments, "--resume"]) == 2
    assert "the code of --eval_metrics=brier.py:BrierScore has changed" in capsys.readouterr().err
