"""What every metric must do. A new line of the table is picked up."""

import dataclasses

import numpy as np
import pytest
import tensorflow as tf

from fedsim import InputError
from fedsim.base import parts
from fedsim.base.task import NO_LABEL, Task
from fedsim.data.corpus import ArraySplit
from fedsim.metrics import losses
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
}


def suits(name, kind):
    return kind in parts.load("eval_metrics", name, METRICS).tasks


each_use = pytest.mark.parametrize(
    "name, kind", [(name, kind) for name in METRICS for kind in TASKS if suits(name, kind)]
)


def examples(kind, count=40):
    """Returns a model's outputs, and labels. Each text ends in some padding."""
    rng = np.random.default_rng(0)
    task = TASKS[kind]
    outputs = rng.normal(size=(count, *task.label_shape, task.num_outputs)).astype(np.float32)
    if kind == "regression":
        return outputs, rng.normal(size=count).astype(np.float32)
    y = rng.integers(task.num_outputs, size=(count, *task.label_shape), dtype=np.int32)
    if kind == "text":
        y[np.arange(6) >= rng.integers(1, 6, size=(count, 1))] = NO_LABEL
    return outputs, y


def sums_of(metrics, outputs, y):
    y = tf.constant(y)
    return metrics.measure(losses.compute(metrics.task, tf.constant(outputs), y), y).numpy()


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
    groups = [slice(0, 1), slice(1, 1), slice(1, 29), slice(29, 40)]
    merged = sum(sums_of(metrics, outputs[rows], y[rows]) for rows in groups)
    whole = metrics.results(sums_of(metrics, outputs, y))
    assert np.isfinite(whole[name])
    assert metrics.results(merged) == pytest.approx(whole, rel=1e-5)


@each_use
def test_its_value_depends_on_the_outputs_but_not_on_those_for_padding(name, kind):
    metrics = MetricSet(TASKS[kind], False, [name])
    outputs, y = examples(kind)
    before = metrics.results(sums_of(metrics, outputs, y))
    outputs[y == NO_LABEL] *= -3
    assert metrics.results(sums_of(metrics, outputs, y)) == before
    assert metrics.results(sums_of(metrics, -outputs[::-1], y))[name] != before[name]


@pytest.mark.parametrize("kind", TASKS)
def test_all_are_evaluated_alike_on_streams_and_on_lanes(kind):
    task = TASKS[kind]
    y = examples(kind)[1]
    x = np.random.default_rng(1).uniform(0, 8, (40, 6)).astype(task.input_dtype)
    split = ArraySplit(list("abc"), np.array([25, 0, 15]), x, y)
    corpus = dataclasses.replace(corpus_of(), task=task, train=split, test=split)
    names = [name for name in METRICS if suits(name, kind)]
    model = {"model": "rnn", "rnn_size": 4, "num_layers": 1} if kind == "text" else {}
    trainer = Trainer(config_of(eval_metrics=names, eval_batch_size=16, **model), corpus)
    found = []
    for execution in ("streams", "lanes"):
        with open_runtime(MachineConfig(execution=execution, device="cpu")):
            row = trainer.evaluate(trainer.process.initialize()).row
        found.append([row[f"eval/{name}"] for name in names])
    assert names and np.isfinite(found).all()
    assert found[1] == pytest.approx(found[0], rel=1e-4)
