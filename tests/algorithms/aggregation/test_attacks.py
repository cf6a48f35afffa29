"""The backdoor and "a little is enough", against NumPy, and the interface that they use."""

import dataclasses
import shutil
import types

import numpy as np
import pytest
import scipy.stats
import tensorflow as tf

import fedsim
from fedsim import InputError
from fedsim.algorithms.aggregation import aggregator, backdoor
from fedsim.algorithms.aggregation.attack import is_attacker
from fedsim.algorithms.aggregation.little_is_enough import LittleIsEnough
from fedsim.base.task import Task
from fedsim.training.trainer import Trainer
from tests import reference
from tests.algorithms.aggregation.test_aggregation import CORPUS, IN_ORDER, flat, one_round
from tests.support import assert_close, clients_of, config_of, corpus_of, train_rounds, weights_of

SIZES = CORPUS.train.sizes
SOME = {"attacker_fraction": 0.4}
ATTACKS = is_attacker(config_of(**SOME), len(SIZES))
LITTLE = {"attack": "little_is_enough", "attack_arg": {"z": 1.5}, **SOME}
BACKDOOR = {"attack": "backdoor", "attack_arg": {"target": "1", "fraction": 1, "size": 2}, **SOME}
PICTURES = Task("classification", (4, 5, 3), "uint8", 3, classes=("cat", "dog", "owl"))


def triggered(x):
    return np.concatenate([x[:, :-2], np.ones((len(x), 2), np.float32)], 1)


def success_rate(models, clients):
    """Takes a model for each client, and returns the share of others that it takes for class 1."""
    pairs = zip(models, clients, strict=True)
    logits = [reference.forward(weights, triggered(x[y != 1]))[-1] for weights, (x, y) in pairs]
    return np.mean(np.concatenate(logits).argmax(1) == 1)


def backdoor_on(task, **arguments):
    return backdoor.Backdoor(types.SimpleNamespace(task=task), **arguments)


def test_a_backdoor_marks_and_relabels_its_share_of_the_images():
    x = np.random.default_rng(0).integers(255, size=(2000, 4, 5, 3), dtype=np.uint8)
    y = np.zeros(2000, np.int32)
    attack = backdoor_on(PICTURES, target="owl", fraction=0.3, size=2)
    (images, labels), (_, others) = (
        attack.poison_data(x, y, tf.constant(key, tf.int64)) for key in (1, 2)
    )
    is_poisoned = labels.numpy() == 2
    expected = x.copy()
    expected[is_poisoned, 2:, 3:] = 255
    np.testing.assert_array_equal(images, expected)
    assert is_poisoned.mean() == pytest.approx(0.3, abs=0.03)
    assert (labels.numpy() != others.numpy()).any()


def test_a_scaled_backdoor_replaces_the_model_by_the_attackers():
    options = IN_ORDER | BACKDOOR | {"attacker_fraction": 0.2, "client_weighting": "uniform"}
    trainer, (before, after), _ = train_rounds(CORPUS, 1, attack_scale=5, **options)
    [attacker] = map(CORPUS.train.ids.index, trainer.attackers())
    clients = clients_of(CORPUS.train)
    x, y = clients[attacker]
    clients[attacker] = triggered(x), np.ones_like(y)
    start = weights_of(before)
    optimizer = reference.Optimizer("sgd", 0.1)
    models = [flat(reference.train(start, reference.batches(*c, 5), optimizer)) for c in clients]
    backdoored = models.pop(attacker)
    # The paper neglects the honest clients' changes, which cancel once the model has converged.
    honest_drift = np.sum(models - flat(start), 0) / 5
    assert_close(flat(weights_of(after)), backdoored + honest_drift)


@pytest.mark.parametrize("fraction", [0, 0.4])
def test_success_is_measured_on_triggered_examples_of_the_other_classes(fraction, tmp_path):
    own = shutil.copy(backdoor.__file__, tmp_path)  # It is as good in a user's file.
    options = IN_ORDER | BACKDOOR | {"attack": f"{own}:Backdoor", "attacker_fraction": fraction}
    options |= {"eval_batch_size": 5, "eval_metrics": ["auc"]}
    corpus = dataclasses.replace(CORPUS, test=CORPUS.train)
    trainer, states, _ = train_rounds(corpus, 1, **options)
    row = trainer.evaluate(states[1]).row
    expected = success_rate([weights_of(states[1])] * 5, clients_of(corpus.test))
    assert 0 < expected < 1 and row["eval/attack_success_rate"] == pytest.approx(expected)
    logits = reference.forward(weights_of(states[1]), corpus.test.x)[-1]
    accuracy = np.mean(logits.argmax(1) == corpus.test.y)
    assert row["eval/sparse_categorical_accuracy"] == pytest.approx(accuracy)

    model = states[1].global_model_weights
    diverged = model._replace(trainable=[part * np.nan for part in model.trainable])
    row = trainer.evaluate(states[1]._replace(global_model_weights=diverged)).row
    assert np.isnan(row["eval/attack_success_rate"])


def test_success_on_personal_models_leaves_out_the_attackers_own():
    corpus = dataclasses.replace(CORPUS, test=CORPUS.train)
    options = IN_ORDER | BACKDOOR | {"finetune_epochs": 1, "finetune_learning_rate": 0.1}
    trainer, states, _ = train_rounds(corpus, 1, **options)
    clients = clients_of(corpus.train)
    optimizer = reference.Optimizer("sgd", 0.1)
    start = weights_of(states[1])
    models = [reference.train(start, reference.batches(*c, 5), optimizer) for c in clients]
    honest = np.flatnonzero(~ATTACKS)
    expected = success_rate([models[i] for i in honest], [clients[i] for i in honest])
    assert expected != success_rate(models, clients)
    row = trainer.evaluate(states[1]).row
    assert row["personalized/attack_success_rate"] == pytest.approx(expected)


@pytest.mark.parametrize(
    "task, arguments, message",
    [
        (Task("regression", (4, 4), "float32", 1), {}, "each with one class"),
        (Task("classification", (9,), "int32", 2), {}, "images or numbers"),
        (Task("classification", (3,), "float32", 2), {}, "below 3"),
        (PICTURES, {"size": 0}, "at least 1"),
        (PICTURES, {"target": "hen"}, "cat, dog, owl"),
        (PICTURES, {"fraction": 0}, "above 0"),
        (PICTURES, {"value": 0.5}, "0 to 255"),
    ],
)
def test_a_backdoor_that_does_not_fit_is_refused(task, arguments, message):
    with pytest.raises(InputError, match=message):
        backdoor_on(task, **arguments)


@pytest.mark.parametrize(
    "num_clients, num_attackers, z",
    [
        (50, 24, scipy.stats.norm.ppf(24 / 26)),  # Two supporters make a majority.
        (51, 12, scipy.stats.norm.ppf(25 / 39)),
        (10, 1, 0),  # The formula gives less.
        (10, 7, scipy.stats.norm.ppf(2 / 3)),  # It has no bound, so one supporter is assumed.
        (4, 3, 0),
    ],
)
def test_a_little_is_as_much_as_the_supporters_allow(num_clients, num_attackers, z):
    honest = np.random.default_rng(0).normal(size=(num_clients - num_attackers, 7))
    sent = LittleIsEnough(None).collude(np.float32(honest), tf.constant(num_attackers), None)
    assert_close(sent, honest.mean(0) - z * honest.std(0))


@pytest.mark.parametrize("aggregator", ["mean", "median"])
def test_colluders_send_what_follows_from_the_honest_updates(aggregator):
    step, changes, _ = one_round(aggregator=aggregator, **LITTLE)
    changes[ATTACKS] = changes[~ATTACKS].mean(0) - 1.5 * changes[~ATTACKS].std(0)
    expected = np.average(changes, 0, SIZES) if aggregator == "mean" else np.median(changes, 0)
    assert_close(step, expected)


def test_their_update_is_scaled_compressed_and_clipped_like_any_other():
    def as_sent(rows):
        sparse = np.where(np.abs(rows) >= np.sort(np.abs(rows))[:, [-7]], rows, 0)
        norms = np.linalg.norm(sparse, axis=1)
        return sparse * np.minimum(1, 0.2 / norms)[:, None], norms

    step, changes, row = one_round(top_k_fraction=1 / 3, update_clip=0.2, attack_scale=9, **LITTLE)
    honest, _ = as_sent(changes[~ATTACKS])
    changes[ATTACKS] = 9 * (honest.mean(0) - 1.5 * honest.std(0))
    sent, norms = as_sent(changes)
    assert_close(step, np.average(sent, 0, SIZES))
    assert row["update/norm"] == pytest.approx(norms.mean(), rel=1e-5)
    assert 2 <= row["update/clipped"] == (norms > 0.2).sum() < 5


def test_rounds_without_attackers_or_honest_clients_or_anyone():
    _, changes, _ = one_round()
    corpus = corpus_of((*SIZES, 0))
    corpus.train.x, corpus.train.y = CORPUS.train.x, CORPUS.train.y
    trainer = Trainer(config_of(**IN_ORDER | LITTLE | {"attacker_fraction": 0.5}), corpus)
    attacks = np.isin(corpus.train.ids, trainer.attackers())[:5]
    start = trainer.process.initialize()

    def step(clients):
        return flat(weights_of(start)) - flat(weights_of(trainer.train(start, clients)[0]))

    honest = np.flatnonzero(~attacks)
    assert_close(step(honest), np.average(changes[honest], 0, SIZES[honest]))
    own = changes[attacks]
    assert len(own) == 2
    assert_close(step(np.flatnonzero(attacks)), own.mean(0) - 1.5 * own.std(0))
    assert not step(np.array([5])).any()


class Infinite(fedsim.Attack):
    def collude(self, honest, num_attackers, key):
        return honest[0] / 0


def test_colluders_whose_update_is_not_finite_are_left_out():
    step, changes, row = one_round(attack=Infinite, **SOME)
    assert_close(step, np.average(changes[~ATTACKS], 0, SIZES[~ATTACKS]))
    assert (row["clients/trained"], row["clients/non_finite"]) == (3, 2)


def test_colluders_see_and_move_only_the_shared_layers():
    options = IN_ORDER | LITTLE | {"model": "2nn", "algorithm": "fedper"}
    before, after = map(weights_of, train_rounds(CORPUS, 1, **options)[1])
    optimizer = reference.Optimizer("sgd", 0.1)
    steps = [reference.batches(x, y, 5) for x, y in clients_of(CORPUS.train)]
    shared = np.array([flat(reference.train(before, own, optimizer)[:-2]) for own in steps])
    shared[ATTACKS] = shared[~ATTACKS].mean(0) + 1.5 * shared[~ATTACKS].std(0)
    assert_close([flat(after[:-2])], [np.average(shared, 0, SIZES)])
    np.testing.assert_equal(after[-2:], before[-2:])


class Misshapen(fedsim.Attack):
    def collude(self, honest, num_attackers, key):
        return honest


class Unchanged(fedsim.Attack):
    def trigger(self, x, y):
        return x, y


def test_what_cannot_be_simulated_is_refused(monkeypatch):
    def refused(message, corpus=CORPUS, **options):
        with pytest.raises(InputError, match=message):
            Trainer(config_of(model="linear", **options), corpus)

    refused("see the other clients' updates", update_clip=1, noise_multiplier=1, **LITTLE)
    refused("Misshapen> failed", attack=Misshapen, **SOME)
    refused('no parameter "z"', attack_arg="z=1", **SOME)
    regression = dataclasses.replace(CORPUS, task=Task("regression", (6,), "float32", 1))
    refused("predicts neither", regression, attack=Unchanged, attacker_fraction=0)
    monkeypatch.setattr(aggregator, "MAX_HELD_BYTES", 400)
    refused("--attack=little_is_enough holds every update", **LITTLE)
