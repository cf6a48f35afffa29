"""What every metric must do. A new line of the table is picked up."""

import dataclasses

import numpy as np
import pytest
import tensorflow as tf

from fedsim import InputError
from fedsim.base import parts
from fedsim.base.task import NO_LABEL, Task
from fedsim.data.corpus import ArraySplit
from fedsim.metrics.client_scores import ClientScores
from fedsim.metrics.config import METRICS
from fedsim.metrics.metric_set import MetricSet
from fedsim.runtime.config import MachineConfig
from fedsim.runtime.startup import open_runtime
from fedsim.training.trainer import Trainer
from tests.support import config_of, corpus_of

TASKS = {
    "classification": Task("classification", (6,), "float32", 8),
    "regression": Task("regression", (6,), "float32", 1, target_mean=50.0, target_scale=7.0),
    "text": Task("text", (6,), "int32", 8),
    "multi_label": Task("multi_label", (6,), "float32", 3),
}


def suits(name, kind):
    return kind in parts.load("eval_metrics", name, METRICS).tasks


each_use = pytest.mark.parametrize(
    "name, kind", [(name, kind) for name in METRICS for kind in TASKS if suits(name, kind)]
)


def examples(task, count=40):
    """Returns a model's outputs, and labels. Each text ends in some padding."""
    rng = np.random.default_rng(0)
    task = TASKS.get(task, task)
    outputs = rng.normal(size=(count, *task.output_shape)).astype(np.float32)
    if task.kind == "regression":
        return outputs, rng.normal(size=(count, *task.label_shape)).astype(np.float32)
    if task.kind == "multi_label":
        return outputs, rng.integers(2, size=outputs.shape).astype(np.float32)
    y = rng.integers(task.num_outputs, size=(count, *task.label_shape), dtype=np.int32)
    if task.kind == "text":
        y[np.arange(6) >= rng.integers(1, 6, size=(count, 1))] = NO_LABEL
    return outputs, y


def sums_of(metrics, outputs, y):
    y = tf.constant(y)
    return metrics.measure(metrics.objective.compute(tf.constant(outputs), y), y).numpy()


def scores_of(metrics, outputs, y, passes=None):
    """Scores as evaluation does. Each pass is a list of its clients' rows."""
    scores = ClientScores(metrics)
    numbers = iter(range(len(y)))
    for clients in passes or [[slice(None)]]:
        table = [[*sums_of(metrics, outputs[rows], y[rows]), next(numbers)] for rows in clients]
        fetched = [np.concatenate([array[rows] for rows in clients]) for array in (y, outputs)]
        scores.add([table, *fetched] if metrics.streaming else table)
    return scores


def results_of(metrics, outputs, y, passes=None):
    summary = scores_of(metrics, outputs, y, passes).summary()
    return {column: summary[column] for column in metrics.named}


@pytest.mark.parametrize("name", METRICS)
def test_it_is_for_some_task_and_is_refused_on_the_others(name):
    assert any(suits(name, kind) for kind in TASKS)
    for kind in (kind for kind in TASKS if not suits(name, kind)):
        with pytest.raises(InputError, match=f"--eval_metrics={name} is for .* a {kind} task"):
            MetricSet(TASKS[kind], False, [name])


@each_use
def test_its_value_does_not_depend_on_how_the_examples_are_grouped(name, kind):
    metrics = MetricSet(TASKS[kind], False, [name])
    outputs, y = examples(kind)
    passes = [[slice(0, 1), slice(1, 1), slice(1, 29)], [slice(29, 40)]]
    whole = results_of(metrics, outputs, y)
    assert np.isfinite(whole[name])
    assert results_of(metrics, outputs, y, passes) == pytest.approx(whole, rel=1e-5)
    alone = [
        results_of(metrics, outputs[rows], y[rows])[name] for rows in (*passes[0][2:], *passes[1])
    ]
    assert scores_of(metrics, outputs, y, passes).by_client(name)[2:] == pytest.approx(alone)


@each_use
def test_its_value_depends_on_the_outputs_but_not_on_those_for_padding(name, kind):
    metrics = MetricSet(TASKS[kind], False, [name])
    outputs, y = examples(kind)
    before = results_of(metrics, outputs, y)
    outputs[y == NO_LABEL] *= -3
    assert results_of(metrics, outputs, y) == before
    assert results_of(metrics, -outputs[::-1], y)[name] != before[name]


@pytest.mark.parametrize("kind", TASKS)
def test_all_are_evaluated_alike_eagerly_on_streams_and_on_lanes(kind, quick_compiling):
    task = TASKS[kind]
    y = examples(kind)[1]
    x = np.random.default_rng(1).uniform(0, 8, (40, 6)).astype(task.input_dtype)
    split = ArraySplit(list("abcd"), np.array([25, 0, 4, 11]), x, y)
    corpus = dataclasses.replace(corpus_of(), task=task, train=split, test=split)
    names = [name for name in METRICS if suits(name, kind)]
    model = {"model": "linear"}
    if kind == "text":
        model = {"model": "rnn", "rnn_size": 4, "num_layers": 1}
        names.append("keras:SparseTopKCategoricalAccuracy")
    trainer = Trainer(config_of(eval_metrics=names, eval_batch_size=16, **model), corpus)
    found = []
    for machine in ({"execution": "streams"}, {"execution": "lanes", "lanes": 2}):
        with open_runtime(MachineConfig(device="cpu", **machine)):
            state = trainer.process.initialize()
            row = trainer.evaluate(state).row
        found.append({column: row[column] for column in row if column.startswith("eval/")})
    assert len(found[0]) > 4 * len(names) and np.isfinite([*found[0].values()]).all()
    assert found[1] == pytest.approx(found[0], rel=1e-4)
    weights = [tf.constant(np.asarray(weight)) for weight in trainer.weights(state).trainable]
    outputs = trainer.model.forward(weights, [], tf.constant(x), None).outputs.numpy()
    eager = results_of(trainer.eval_metrics, outputs, y)
    assert {name: found[0][f"eval/{name}"] for name in eager} == pytest.approx(eager, rel=1e-4)
