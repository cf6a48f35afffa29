"""Lanes run the same experiment as streams. A new built-in model or algorithm is picked up."""

import dataclasses

import numpy as np
import pytest

from fedsim.base.task import NO_LABEL, Task
from fedsim.data.corpus import ArraySplit, Corpus
from fedsim.models.config import MODELS
from tests.algorithms.small_models import TwoLayers
from tests.algorithms.test_contract import CASES
from tests.models.keras import examples
from tests.runtime.lanes.comparing import assert_lanes_agree
from tests.support import corpus_of, slow_unless

pytestmark = pytest.mark.usefixtures("quick_compiling")

SIZES = (13, 4, 0, 1, 22, 9)
RECONSTRUCTION = Task("regression", (6, 6), "float32", 36)

VARIANTS = {
    "epochs": {"client_epochs_per_round": 2, "client_optimizer": "momentum"},
    "steps": {"client_steps_per_round": 7, "client_gradient_clip": 0.5},
    "adaptive": {"client_optimizer": "adam", "client_learning_rate": 0.01, "shuffle": False},
    "whole_batches": {"client_batch_size": -1, "server_optimizer": "yogi"},
    "dropping_out": {"client_dropout_rate": 0.7, "aggregator": "median", "clients_per_round": 2},
    "flipped_labels": {"attacker_fraction": 0.4, "attack": "label_flip"},
    "finetuning": {"finetune_epochs": 2},
    "schedule": {"client_lr_schedule": "exp_decay", "client_lr_decay_steps": 2},
}

COSTLY_MODELS = ("resnet18", "fedavg_cnn", "rnn", "gru", "vae", "autoencoder")
KERAS_MODELS = [*examples.EXAMPLES, *(f"legacy_{name}" for name in examples.EXAMPLES)]

UNTIL_SIX_STEPS = """
import tensorflow as tf
import fedsim

class UntilSixSteps(fedsim.FedAvg):
    def client_update(self, client):
        update = super().client_update(client)
        [steps] = tf.while_loop(lambda n: n < 6, lambda n: [n + update.trained.steps], [0])
        scale = tf.cast(steps, tf.float32) / 6
        return update._replace(change=[scale * part for part in update.change])
"""


def text_corpus(length=5, tokens=7):
    """Sequences end in padding."""
    rng = np.random.default_rng(0)
    x, y = rng.integers(1, tokens, (2, sum(SIZES), length), np.int32)
    padding = np.arange(length) >= rng.integers(2, length + 1, (len(x), 1))
    x[padding], y[padding] = 0, NO_LABEL
    split = ArraySplit(list("abcdef"), np.array(SIZES), x, y)
    return Corpus(Task("text", (length,), "int32", tokens), split, split, digest="test")


def regression_corpus():
    corpus = corpus_of(SIZES)
    for split in (corpus.train, corpus.test):
        split.y = split.x[:, 0] - split.x[:, 1]
    return dataclasses.replace(corpus, task=Task("regression", (6,), "float32", 1))


@pytest.mark.parametrize("name", [*CASES, *VARIANTS])
def test_algorithms_agree_over_several_blocks(name, monkeypatch):
    options = {"model": "linear", "client_batch_size": 5, **(CASES | VARIANTS)[name]}
    if name in ("moon", "fedper", "fedrep", "fedbn"):  # They need a body and a head.
        monkeypatch.setattr("fedsim.training.trainer.build_model", lambda *_: TwoLayers())
    if name == "fedsgd":  # It fixes the batch.
        del options["client_batch_size"]
    assert_lanes_agree(corpus_of(SIZES), lanes=4, **options)


@pytest.mark.parametrize("name", slow_unless(MODELS, lambda name: name not in COSTLY_MODELS))
def test_built_in_models_agree(name):
    options = {"model": name, "client_batch_size": 5, "client_learning_rate": 0.01}
    match MODELS[name].reads:
        case "text":
            corpus = text_corpus()
            options |= {"rnn_size": 6, "client_learning_rate": 0.5}
        case "labelled texts":
            corpus = text_corpus()
            corpus.train.y = corpus.train.x[:, 0] % 3
            task = Task("classification", (5,), "int32", 3, vocabulary_size=7)
            corpus = dataclasses.replace(corpus, task=task)
        case "its own targets":
            corpus = corpus_of(SIZES, shape=(6, 6))
            for split in (corpus.train, corpus.test):
                split.y = split.x.reshape(-1, 36)
            corpus = dataclasses.replace(corpus, task=RECONSTRUCTION)
        case _:
            side = 16 if name == "pfllib_cnn" else 8
            corpus = corpus_of((7, 0, 3), shape=(side, side, 3))
    if name == "2nn":
        options |= {"distort_train_images": True, "crop_padding": 2, "crop_width": 7}
    if name == "resnet18":
        options |= {"distort_train_images": True, "crop_height": 6, "client_learning_rate": 1e-4}
    assert_lanes_agree(corpus, **options)


def test_an_idle_lane_does_not_keep_a_users_loop_from_ending(tmp_path):
    (tmp_path / "own.py").write_text(UNTIL_SIX_STEPS)
    algorithm = f"{tmp_path / 'own.py'}:UntilSixSteps"
    assert_lanes_agree(corpus_of(), lanes=4, model="linear", algorithm=algorithm)


def test_a_regression_agrees():
    assert_lanes_agree(regression_corpus(), model="2nn", client_batch_size=5)


IN_THE_USUAL_RUN = set(examples.EXAMPLES) - {"recurrent", "noisy"}


@pytest.mark.parametrize("name", slow_unless(KERAS_MODELS, IN_THE_USUAL_RUN.__contains__))
def test_keras_models_agree(name):
    kind, shape = examples.EXAMPLES[name.removeprefix("legacy_")]
    corpus = text_corpus(shape[0]) if kind == "text" else corpus_of((13, 4, 0, 22), shape)
    assert_lanes_agree(corpus, model=f"{examples.__file__}:{name}", client_batch_size=5)
