"""Metrics against scikit-learn's, and a user's own."""

import re
import shlex

import numpy as np
import pytest
import scipy.special
import sklearn.metrics
import tensorflow as tf

import fedsim
from fedsim.base.task import Task
from fedsim.cli.main import main
from fedsim.metrics.client_scores import ClientScores
from fedsim.metrics.metric_set import MetricSet
from tests.metrics.test_contract import TASKS, examples, sums_of
from tests.support import config_of, results_of


def results(kind, *chosen):
    metrics = MetricSet(TASKS[kind], False, config_of(eval_metrics=chosen).eval_metrics)
    return metrics.results(sums_of(metrics, *examples(kind)))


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
