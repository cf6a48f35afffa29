import re
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

from fedsim.base.errors import InputError
from fedsim.base.task import Task
from fedsim.data.corpus import ArraySplit, Corpus
from fedsim.models.keras.session import seeded
from fedsim.runtime.compiler.graphs import Graph
from fedsim.training import cohorts
from tests.models.keras import examples
from tests.support import (
    assert_close,
    assert_same_results,
    clients_of,
    corpus_of,
    results_of,
    train_rounds,
    weights_of,
)

EXAMPLES = Path(__file__).with_name("examples.py")
SIZES = (10, 3, 7)


def corpus_for(name):
    kind, shape = examples.EXAMPLES[name.removeprefix("legacy_")]
    if kind != "text":
        return corpus_of(SIZES, shape=shape)
    tokens = np.random.default_rng(0).integers(1, 7, (sum(SIZES), shape[0] + 1), np.int32)
    split = ArraySplit(["a", "b", "c"], np.array(SIZES), tokens[:, :-1], tokens[:, 1:])
    return Corpus(Task("text", shape, "int32", 7), split, split, digest="test")


@pytest.mark.parametrize("name", ["normalised", "penalised", "recurrent", "attentive"])
def test_a_round_is_keras_training_then_a_server_step_and_a_mean_of_statistics(name):
    corpus = corpus_for(name)
    options = {"client_batch_size": 4, "shuffle": False, "server_learning_rate": 0.5}
    trainer, states, _ = train_rounds(corpus, 1, model=f"{EXAMPLES}:{name}", **options)
    with seeded(0):
        twin = getattr(examples, name)(corpus.task)
        twin(corpus.train.x[:1])
    twin.compile(keras.optimizers.SGD(0.1), "sparse_categorical_crossentropy", run_eagerly=True)
    variables = twin.trainable_weights + twin.non_trainable_weights
    start, start_others = states[0].global_model_weights

    def assign(values):
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value)

    mean = [0] * len(variables)
    for x, y in clients_of(corpus.train):
        assign([*start, *start_others])
        for row in range(0, len(y), 4):
            twin.train_step((tf.constant(x[row : row + 4]), tf.constant(y[row : row + 4])))
        mean = [m + v.numpy() * len(y) / sum(SIZES) for m, v in zip(mean, variables, strict=True)]
    trained, trained_others = states[1].global_model_weights
    assert_close(trained, [(a + b) / 2 for a, b in zip(start, mean, strict=False)], 1e-5)
    assert_close(trained_others, mean[len(start) :], 1e-5)

    assign([*trained, *trained_others])
    loss = keras.losses.sparse_categorical_crossentropy(corpus.test.y, twin(corpus.test.x))
    assert trainer.evaluate(states[1]).row["eval/loss"] == pytest.approx(np.mean(loss), 1e-5)


# Three rounds' training losses and then the evaluation's, as TensorFlow 2.14 gave them.
FIGURES = {
    "legacy_normalised": [1.725343, 1.461864, 1.266234, 1.449145],
    "legacy_penalised": [1.349262, 1.104856, 1.004255, 0.897103],
    "legacy_recurrent": [1.944418, 1.933278, 1.928893, 1.919515],
    "legacy_noisy": [1.270592, 1.286585, 1.151653, 1.135302],
    "legacy_augmented": [1.769669, 1.292182, 1.285751, 1.117176],
}


@pytest.mark.parametrize("name", FIGURES)
def test_tf_keras_files_keep_their_figures(name):
    model = f"{EXAMPLES}:{name}"
    trainer, states, rows = train_rounds(corpus_for(name), 3, model=model, client_batch_size=4)
    losses = [row["train/loss"] for row in rows] + [trainer.evaluate(states[-1]).row["eval/loss"]]
    assert losses == pytest.approx(FIGURES[name], abs=1e-5)


def test_random_layers_and_penalties_do_not_depend_on_windows(monkeypatch):
    single_threaded, original = [], Graph.__init__

    def record(self, *arguments, **named):
        original(self, *arguments, **named)
        if b"StatelessRandomNormal" in arguments[0].graph_def.value:
            single_threaded.append(self.options.single_threaded)

    monkeypatch.setattr(Graph, "__init__", record)
    trainer, states, _ = train_rounds(corpus_of(SIZES), 1, model=f"{EXAMPLES}:noisy")
    assert single_threaded and all(single_threaded)
    again, _ = trainer.train(states[0], np.arange(3))
    assert_close(weights_of(again), weights_of(states[1]), 0)
    monkeypatch.setattr("fedsim.windows.cohort._LARGEST_WINDOW", 3)
    cut, outcome = trainer.train(states[0], np.arange(3))
    assert outcome.row["window/min_size"] == 3
    assert_close(weights_of(cut), weights_of(states[1]))


def test_the_how_to_learns_and_resumes_exactly(train, tmp_path):
    page = (Path(__file__).parents[3] / "docs/how-to/keras-model.md").read_text()
    (tmp_path / "my_model.py").write_text(re.search(r"```python\n(.*?)```", page, re.S)[1])
    model = f"{tmp_path / 'my_model.py'}:build"
    results = train(model=model, total_rounds=30, rounds_per_eval=10).results
    assert results["eval/sparse_categorical_accuracy"].iloc[-1] > 0.8

    options = {"model": model, "rounds_per_eval": 10, "experiment_name": "f", "resume": True}
    train(total_rounds=10, **options)
    train(total_rounds=30, **options)
    assert_same_results(results_of(tmp_path), results_of(tmp_path, "f"))


def test_batch_norm_is_never_cut_into_windows_and_points_to_step_mode():
    corpus = corpus_of(SIZES, shape=(3, 3))
    trainer, states, _ = train_rounds(corpus, 1, model=f"{EXAMPLES}:normalised")
    with pytest.raises(InputError, match="--window_mode=step"):
        cohorts.SplitCohort(corpus.train, corpus.task, np.arange(3), trainer.batching).shrink(0)
    assert trainer.windows["train"].shrink(0, 10)  # As a checkpoint from step mode may hold.
    again, _ = trainer.train(states[0], np.arange(3))
    assert_close(weights_of(again), weights_of(states[1]), 0)
