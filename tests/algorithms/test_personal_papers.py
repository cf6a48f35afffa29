"""Each algorithm whose clients keep a model, against NumPy written from its paper."""

import numpy as np
import pytest

from tests import reference
from tests.algorithms.small_models import Normalised, TwoLayers
from tests.reference import Optimizer, add, batches, gradient, mean
from tests.support import assert_close, clients_of, corpus_of, train_rounds, weights_of

CORPUS = corpus_of()
CLIENTS = clients_of(CORPUS.train)
SIZES = CORPUS.train.sizes
COHORTS = ([0, 1, 3], [1, 2], [0, 3], [0, 1, 2])  # Client 2 joins late, and 4 never does.
RATE = 0.1


@pytest.fixture
def run(monkeypatch):
    """Returns the first and the last global weights, each client's model, and the last row."""

    def run(algorithm, model=TwoLayers, **options):
        monkeypatch.setattr("fedsim.training.trainer.build_model", lambda *_: model())
        options |= {"algorithm": algorithm, "shuffle": False, "client_batch_size": 5}
        trainer, [state], _ = train_rounds(CORPUS, 0, **options)
        first = weights_of(state)
        for cohort in COHORTS:
            state, outcome = trainer.train(state, np.array(cohort))
        own = [[*each.trainable, *each.non_trainable] for _, each in trainer.personal_models(state)]
        return first, weights_of(state), own, outcome.row | trainer.evaluate(state).row

    return run


def sgd(weights, client, extra=None, epochs=1):
    steps = batches(*CLIENTS[client], 5, epochs)
    return reference.train(weights, steps, Optimizer("sgd", RATE), extra)


def scaled(factor, parts):
    return [factor * part for part in parts]


def loss_of(models):
    tests = zip(models, clients_of(CORPUS.test), strict=False)
    return pytest.approx(np.concatenate([reference.losses(w, *c) for w, c in tests]).mean(), 1e-5)


def assert_personal(found, expected, row):
    for own, model in zip(found, expected, strict=True):
        assert_close(own, model, 1e-5)
    assert row["personalized/loss"] == loss_of(expected)


def test_fedper_averages_the_body_alone(run):
    first, last, own, row = run("fedper")
    body, heads = first[:2], [first[2:]] * 5
    for cohort in COHORTS:
        trained = {i: sgd(body + heads[i], i) for i in cohort}
        heads = [trained[i][2:] if i in cohort else heads[i] for i in range(5)]
        body = mean([trained[i][:2] for i in cohort], SIZES[cohort])
    assert_close(last, body + first[2:])
    assert_personal(own, [body + head for head in heads], row)
    assert row["eval/loss"] == row["personalized/loss"]
    assert row["bytes/up"] == row["bytes/down"] == 3 * 4 * (6 * 4 + 4)


def test_fedrep_fits_the_head_and_then_the_body(run):
    first, _, own, row = run("fedrep", personal_epochs=2)
    body, heads = first[:2], [first[2:]] * 5
    for cohort in COHORTS:
        bodies = []
        for i in cohort:
            for x, y in batches(*CLIENTS[i], 5, epochs=2):
                heads[i] = add(heads[i], gradient(body + heads[i], x, y)[2:], -RATE)
            phi = body
            for x, y in batches(*CLIENTS[i], 5):
                phi = add(phi, gradient(phi + heads[i], x, y)[:2], -RATE)
            bodies.append(phi)
        body = mean(bodies, SIZES[cohort])
    assert_personal(own, [body + head for head in heads], row)


def test_fedbn_keeps_scales_and_statistics_at_the_client(run):
    first, _, own, row = run("fedbn", Normalised)
    dense, scales, means = first[1:], [first[0]] * 5, [np.zeros(6)] * 5
    for cohort in COHORTS:
        trained = []
        for i in cohort:
            w = dense
            for x, y in batches(*CLIENTS[i], 5):
                centred = x - x.mean(0)
                inputs = centred * scales[i]
                slope = reference.probabilities(inputs @ w[0] + w[1]) - np.eye(3)[y]
                scales[i] = scales[i] - RATE * (slope @ w[0].T * centred).mean(0)
                w = add(w, gradient(w, inputs, y), -RATE)
                means[i] = 0.9 * means[i] + 0.1 * x.mean(0)
            trained.append(w)
        dense = mean(trained, SIZES[cohort])
    for i in range(5):
        assert_close(own[i], [scales[i], *dense, means[i]])
    assert row["bytes/up"] == row["bytes/down"] == 3 * 4 * (6 * 3 + 3)


def test_ditto_trains_a_personal_model_towards_the_global_one(run):
    w, last, own, row = run("ditto", ditto_strength=0.7, personal_epochs=2)
    v = {}
    for cohort in COHORTS:
        for i in cohort:
            v[i] = sgd(v.get(i, w), i, lambda u, w=w: scaled(0.7, add(u, w, -1)), epochs=2)
        w = mean([sgd(w, i) for i in cohort], SIZES[cohort])
    assert_close(last, w)
    assert_personal(own, [v.get(i, w) for i in range(5)], row)
    assert row["eval/loss"] == loss_of([w] * 3)


@pytest.mark.parametrize("learns", [True, False])
def test_apfl_mixes_own_and_global_weights(learns, run):
    w, last, own, row = run("apfl", apfl_alpha=0.3, apfl_learns_alpha=learns)
    v, personal, alpha = {}, {}, [0.3] * 5

    def mixture(i, w):
        return add(scaled(alpha[i], v.get(i, w)), w, 1 - alpha[i])

    for cohort in COHORTS:
        copies = []
        for i in cohort:
            u = w
            v.setdefault(i, w)
            for x, y in batches(*CLIENTS[i], 5):
                g = gradient(mixture(i, u), x, y)
                inner = sum(np.sum(a * b) for a, b in zip(add(v[i], u, -1), g, strict=True))
                v[i] = add(v[i], g, -RATE * alpha[i])
                alpha[i] = np.clip(alpha[i] - learns * RATE * inner, 0, 1)
                u = add(u, gradient(u, x, y), -RATE)
            personal[i] = mixture(i, u)
            copies.append(u)
        w = mean(copies, SIZES[cohort])
    assert_close(last, w)
    assert_personal(own, [personal.get(i, w) for i in range(5)], row)
    assert row["algorithm/alpha"] == pytest.approx(np.mean(alpha[:3]), rel=1e-6)


def test_pfedme_descends_the_moreau_envelopes(run):
    options = {"pfedme_strength": 4, "pfedme_steps": 3, "pfedme_learning_rate": 0.05}
    w, last, own, row = run("pfedme", server_learning_rate=2, **options)
    theta = {}
    for cohort in COHORTS:
        copies = []
        for i in cohort:
            u = theta[i] = w
            for x, y in batches(*CLIENTS[i], 5):
                for _ in range(3):
                    slopes = add(gradient(theta[i], x, y), add(theta[i], u, -1), 4)
                    theta[i] = add(theta[i], slopes, -0.05)
                u = add(u, add(u, theta[i], -1), -RATE * 4)
            copies.append(u)
        w = add(scaled(1 - 2, w), mean(copies, None), 2)
    assert_close(last, w)
    assert_personal(own, [theta.get(i, w) for i in range(5)], row)


def numerical_gradient(function, weights):
    slopes = [np.zeros_like(part) for part in weights]
    for part, slope in enumerate(slopes):
        for index in np.ndindex(slope.shape):
            nudge = [np.zeros_like(each) for each in weights]
            nudge[part][index] = 1e-6
            slope[index] = (
                function(add(weights, nudge)) - function(add(weights, nudge, -1))
            ) / 2e-6
    return slopes


def test_moon_contrasts_features_with_the_global_and_the_previous_model(run):
    w, last, own, _ = run("moon", moon_strength=3, moon_temperature=0.4)
    previous = {}

    def similarity(a, b, x):
        p, q = (reference.forward(weights, x)[0][-1] for weights in (a, b))
        norms = np.maximum(np.linalg.norm(p, axis=1) * np.linalg.norm(q, axis=1), 1e-12)
        return np.exp((p * q).sum(1) / norms / 0.4)

    for cohort in COHORTS:
        for i in cohort:
            u, before = w, previous.get(i, w)
            for x, y in batches(*CLIENTS[i], 5):

                def loss(u, x=x, y=y, w=w, before=before):
                    positive, negative = similarity(u, w, x), similarity(u, before, x)
                    contrast = -np.log(positive / (positive + negative))
                    return np.mean(reference.losses(u, x, y) + 3 * contrast)

                u = add(u, numerical_gradient(loss, u), -RATE)
            previous[i] = u
        w = mean([previous[i] for i in cohort], SIZES[cohort])
    assert_close(last, w, 2e-5)
    assert own == []


def test_feddyn_follows_algorithm_1(run):
    theta, last, _, row = run("feddyn", feddyn_strength=0.5)
    h, slopes = scaled(0, theta), [scaled(0, theta)] * 5
    for cohort in COHORTS:
        trained = []
        for k in cohort:

            def extra(u, theta=theta, slope=slopes[k]):
                return add(scaled(0.5, add(u, theta, -1)), slope, -1)

            trained.append(sgd(theta, k, extra))
            slopes[k] = add(slopes[k], add(trained[-1], theta, -1), -0.5)
            h = add(h, add(trained[-1], theta, -1), -0.5 / 5)
        theta = add(mean(trained, None), h, -1 / 0.5)
    assert_close(last, theta)
    assert row["bytes/down"] == row["bytes/up"] == 3 * 4 * sum(part.size for part in theta)
