"""What a subclass of FedAvg can ask of its client and of the round."""

import dataclasses

import numpy as np
import pytest
import tensorflow as tf

import fedsim
from fedsim.data.corpus import ArraySplit
from fedsim.windows.cohort import Batching
from tests import reference
from tests.algorithms.small_models import Normalised, TwoLayers
from tests.reference import Optimizer, batches
from tests.support import (
    assert_close,
    clients_of,
    corpus_of,
    forget_client_states,
    train_rounds,
    weights_of,
)

CORPUS = corpus_of()
IN_ORDER = {"shuffle": False, "client_batch_size": 5}


@pytest.fixture(autouse=True)
def two_layers(monkeypatch):
    monkeypatch.setattr("fedsim.training.trainer.build_model", lambda *_: TwoLayers())


def models_of(trainer, state):
    return [model.trainable for _, model in trainer.personal_models(state)]


def test_a_private_layer_is_neither_clipped_nor_noised_nor_decayed():
    options = {"update_clip": 1e-3, "noise_multiplier": 1, "server_weight_decay": 0.1}
    trainer, (first, last), [row] = train_rounds(
        CORPUS, 1, private_layers="head", **options, **IN_ORDER
    )
    start = weights_of(first)
    np.testing.assert_equal(weights_of(last)[2:], start[2:])
    norms = []
    for own, client in zip(models_of(trainer, last), clients_of(CORPUS.train), strict=True):
        trained = reference.train(start, batches(*client, 5), Optimizer("sgd", 0.1))
        assert_close(own, weights_of(last)[:2] + trained[2:])
        norms.append(np.sqrt(sum(np.sum(d**2) for d in reference.add(trained, start, -1)[:2])))
    assert row["update/norm"] == pytest.approx(np.mean(norms), rel=1e-5)


def test_private_batch_norm_allows_privacy(monkeypatch):
    monkeypatch.setattr("fedsim.training.trainer.build_model", lambda *_: Normalised())
    options = {"update_clip": 1, "noise_multiplier": 1}
    _, states, _ = train_rounds(CORPUS, 1, algorithm="fedbn", **options)
    assert not np.any(states[-1].global_model_weights.non_trainable)
    with pytest.raises(fedsim.InputError, match="batch-norm statistics"):
        train_rounds(CORPUS, 0, algorithm="fedper", **options)


def test_a_client_that_is_not_finite_keeps_its_last_private_layers():
    trainer, states, _ = train_rounds(CORPUS, 1, algorithm="fedper", aggregator="median")
    before = models_of(trainer, states[-1])
    split = CORPUS.train
    x = split.x.copy()
    x[0] = np.nan
    broken = ArraySplit(split.ids, split.sizes, x, split.y)
    state, _ = trainer.train(states[-1], np.array([0, 1]), split=broken)
    after = models_of(trainer, state)
    np.testing.assert_equal(after[0][2:], before[0][2:])
    assert not np.array_equal(after[1][2], before[1][2])


class FineTunes(fedsim.FedAvg):
    def model_for(self, client):
        return client.train(epochs=2).weights


def test_model_for_trains_on_training_examples_alone_and_scores_held_out_clients():
    strangers = ArraySplit(list("xyz"), CORPUS.test.sizes, CORPUS.test.x, CORPUS.test.y)
    corpus = dataclasses.replace(CORPUS, unseen_test=strangers)
    trainer, [state], _ = train_rounds(corpus, 0, algorithm=FineTunes, **IN_ORDER)
    row = trainer.evaluate(state).row
    expected = [
        reference.train(weights_of(state), batches(*client, 5, epochs=2), Optimizer("sgd", 0.1))
        for client in clients_of(CORPUS.train)
    ]
    for own, model in zip(models_of(trainer, state), expected, strict=True):
        assert_close(own, model)
    tests = zip(expected, clients_of(CORPUS.test), strict=False)
    losses = np.concatenate([reference.losses(model, *client) for model, client in tests])
    assert row["personalized/loss"] == pytest.approx(losses.mean(), rel=1e-5)
    assert row["personalized_unseen_test/loss"] == pytest.approx(row["unseen_test/loss"], rel=1e-6)
    assert "2 of the 2 unseen_test clients never train" in trainer.personal_notes[-1]


def test_model_for_trains_at_the_full_rate_when_the_schedule_has_ended():
    schedule = {"client_lr_schedule": "cosine", "client_lr_cosine_rounds": 1}
    trainer, (_, state), _ = train_rounds(CORPUS, 1, algorithm=FineTunes, **schedule, **IN_ORDER)
    steps = batches(*clients_of(CORPUS.train)[0], 5, epochs=2)
    expected = reference.train(weights_of(state), steps, Optimizer("sgd", 0.1))
    assert_close(models_of(trainer, state)[0], expected)


def test_one_private_layer_may_be_named_without_a_list():
    trainer, _, _ = train_rounds(
        CORPUS, 0, **algorithm_that(choose_private_layers=lambda _: "head")
    )
    assert trainer.personal_notes[0] == "each client keeps head private"


class TrainsTwice(fedsim.FedAvg):
    def client_update(self, client):
        trained = client.train(after=client.train())
        client.report("steps", trained.steps)
        return fedsim.Update(fedsim.vectors.minus(client.weights, trained.weights), trained)


def test_training_after_training_is_a_second_epoch_with_a_new_shuffle():
    _, twice, [row] = train_rounds(CORPUS, 1, algorithm=TrainsTwice, client_batch_size=5)
    _, once, [expected] = train_rounds(CORPUS, 1, client_epochs_per_round=2, client_batch_size=5)
    assert_close(weights_of(twice[-1]), weights_of(once[-1]))
    assert row["train/loss"] == pytest.approx(expected["train/loss"], rel=1e-6)
    assert row["algorithm/steps"] == 2 * np.ceil(CORPUS.train.sizes / 5).mean()


@pytest.mark.parametrize("algorithm", ["fedrep", "apfl", "moon"])
def test_windows_change_no_result(algorithm, monkeypatch):
    trainer, whole, _ = train_rounds(CORPUS, 2, algorithm=algorithm, client_batch_size=5)
    everyone = np.arange(5)
    forget_client_states(trainer)

    def in_twos(self, clients, sizes, of=Batching.of):
        return of(self, clients, sizes)._replace(windows=np.full(len(clients), 2))

    monkeypatch.setattr(Batching, "of", in_twos)
    state = whole[0]
    for _ in range(2):
        state, _ = trainer.train(state, everyone)
    assert_close(weights_of(state), weights_of(whole[-1]))
    assert not np.array_equal(weights_of(state)[0], weights_of(whole[-1])[0])  # Sums are reordered.


def algorithm_that(**methods):
    return {"algorithm": type("Own", (fedsim.FedAvg,), methods)}


@pytest.mark.parametrize(
    "options, message",
    [
        ({"private_layers": "haed"}, 'no layer "haed".*body, head.*Did you mean "head"'),
        ({"private_layers": "body,head"}, "no layer is left to share"),
        ({"private_layers": "head", "algorithm": "scaffold"}, "does not go with"),
        ({"private_layers": "head", "finetune_epochs": 1}, "--finetune_epochs does not go"),
        ({"algorithm": "fedbn"}, "this --model has none"),
        (
            {"private_layers": "head"} | algorithm_that(choose_private_layers=lambda _: ["body"]),
            "chooses its own private layers",
        ),
        (algorithm_that(client_update=lambda _, c: c.train(only="neck")), 'no layer "neck"'),
        (algorithm_that(choose_private_layers=lambda _: ["neck"]), r"choose_private_layers\(\): "),
        (algorithm_that(client_update=lambda _, c: c.train(epochs=-1)), "integer of 0 or more"),
        (algorithm_that(client_update=lambda _, c: c.report("my loss", 1)), "letters, digits"),
        (algorithm_that(initial_memory=lambda *_: [tf.constant(1)]), "tensors of float32"),
        (
            algorithm_that(
                client_update=lambda _, c: fedsim.Update(c.weights, c.train(), (), c.weights)
            ),
            r"needs memory_like\(\)",
        ),
        (algorithm_that(model_for=lambda _, c: c.weights[:1]), "shapes of `client.weights`"),
        (
            algorithm_that(client_update=lambda _, c: c.train(only="head", frozen="head")),
            "leaves no weight to train",
        ),
        (
            algorithm_that(
                initial_memory=lambda _, weights, statistics: weights,
                client_update=lambda _, c: fedsim.Update(c.weights, c.train(), (), [tf.ones(2)]),
            ),
            "shapes of `client.memory`",
        ),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(fedsim.InputError, match=message):
        train_rounds(CORPUS, 0, **options)
