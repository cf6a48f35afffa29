import types

import numpy as np
import pytest
import scipy.stats
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import fedsim
from fedsim import InputError
from fedsim.algorithms.aggregation import aggregator, compression
from fedsim.algorithms.aggregation.krum import Krum
from fedsim.algorithms.aggregation.trimmed_mean import Median, TrimmedMean
from tests import reference
from tests.support import assert_close, clients_of, config_of, corpus_of, train_rounds, weights_of

CORPUS = corpus_of()
IN_ORDER = {"model": "linear", "shuffle": False, "client_batch_size": 5}


def flat(parts):
    return np.concatenate([np.ravel(part) for part in parts])


def one_round(relabel=lambda y: y, **options):
    """Returns the server's step, each client's change by NumPy, and the row."""
    _, states, [row] = train_rounds(CORPUS, 1, **IN_ORDER, **options)
    before, after = map(weights_of, states)
    steps = [reference.batches(x, relabel(y), 5) for x, y in clients_of(CORPUS.train)]
    trained = [reference.train(before, own, reference.Optimizer("sgd", 0.1)) for own in steps]
    return flat(before) - flat(after), flat(before) - np.array(list(map(flat, trained))), row


@given(st.integers(1, 12), st.sampled_from([0, 0.1, 0.2, 0.49]), st.integers(0, 99))
def test_robust_aggregators_follow_their_definitions(count, fraction, seed):
    rows = np.random.default_rng(seed).normal(size=(count, 7)).astype(np.float32)
    setup = types.SimpleNamespace(config=config_of(aggregator="krum", robust_fraction=fraction))
    assert_close(Median(setup).combine(rows, None), np.median(rows, 0))
    assert_close(TrimmedMean(setup).combine(rows, None), scipy.stats.trim_mean(rows, fraction))
    nearest = max(1, count - int(fraction * count) - 2)
    scores = [np.sort(((rows - row) ** 2).sum(1))[1 : 1 + nearest].sum() for row in rows]
    chosen = Krum(setup).combine(tf.constant(rows), None).numpy()
    [index] = np.flatnonzero((rows == chosen).all(1))
    assert scores[index] == pytest.approx(min(scores))


def test_the_median_of_a_round():
    step, changes, _ = one_round(aggregator="median")
    assert_close(step, np.median(changes, 0))


def test_a_cohort_too_large_to_hold_is_refused(monkeypatch):
    monkeypatch.setattr(aggregator, "MAX_HELD_BYTES", 400)
    with pytest.raises(InputError, match="Lower --clients_per_round"):
        one_round(aggregator="trimmed_mean")


def test_updates_are_clipped_and_the_clip_moves_towards_its_quantile():
    options = {"update_clip": 0.2, "update_clip_quantile": 0.9, "client_weighting": "uniform"}
    step, changes, row = one_round(**options)
    norms = np.linalg.norm(changes, axis=1)
    assert 0 < (norms > 0.2).sum() == row["update/clipped"] < 5
    assert row["update/norm"] == pytest.approx(norms.mean())
    assert_close(step, (changes * np.minimum(1, 0.2 / norms)[:, None]).mean(0))
    expected = 0.2 * np.exp(-0.2 * ((norms <= 0.2).mean() - 0.9))
    assert train_rounds(CORPUS, 2, **IN_ORDER, **options)[2][1]["update/clip"] == pytest.approx(
        expected
    )


def test_top_k_sends_the_largest_entries_and_counts_their_bytes():
    step, changes, row = one_round(top_k_fraction=1 / 3)
    sparse = np.where(np.abs(changes) >= np.sort(np.abs(changes))[:, [-7]], changes, 0)
    assert_close(step, np.average(sparse, 0, CORPUS.train.sizes))
    assert (row["bytes/up"], row["bytes/down"]) == (5 * 7 * 8, 5 * 21 * 4)


def test_error_feedback_sends_later_what_top_k_left_out():
    """As in Stich et al. (2018). A client that sits a round out keeps its residual."""
    options = IN_ORDER | {"top_k_fraction": 1 / 3, "error_feedback": True}
    trainer, [state], _ = train_rounds(CORPUS, 0, **options)
    steps = [reference.batches(x, y, 5) for x, y in clients_of(CORPUS.train)]
    residuals = np.zeros((5, 21))
    for cohort in map(np.array, ([0, 1, 3], [1, 2, 4], [0, 1, 4])):
        before = weights_of(state)
        trained = [
            reference.train(before, steps[i], reference.Optimizer("sgd", 0.1)) for i in cohort
        ]
        wanted = flat(before) - np.array(list(map(flat, trained))) + residuals[cohort]
        sent = np.where(np.abs(wanted) >= np.sort(np.abs(wanted))[:, [-7]], wanted, 0)
        residuals[cohort] = wanted - sent
        state, outcome = trainer.train(state, cohort)
        step = flat(before) - flat(weights_of(state))
        assert_close(step, np.average(sent, 0, CORPUS.train.sizes[cohort]))
        assert outcome.row["bytes/up"] == 3 * 7 * 8


@pytest.mark.parametrize(
    "options, message", [({}, "would be ignored"), ({"quantization_bits": 2}, "without bound")]
)
def test_error_feedback_is_refused_where_it_cannot_help(options, message):
    with pytest.raises(InputError, match=message):
        config_of(error_feedback=True, **options)


def test_quantisation_has_few_levels_and_no_bias():
    values, config = (
        np.tile(np.float32([-1, -0.2, 0, 0.5]), (4000, 1)),
        config_of(quantization_bits=3),
    )
    change = [tf.constant(values)]
    [rounded], [other] = (
        compression.compress(config, change, tf.constant(k, tf.int64)) for k in (1, 2)
    )
    assert np.unique(rounded) * 3 == pytest.approx([-3, -1, 0, 1, 2])
    assert np.mean(rounded, 0) == pytest.approx(values[0], abs=0.01)
    assert (rounded != other).numpy().any()
    assert compression.size_in_bytes(config, change) == 16000 * 3 // 8 + 4


def test_the_given_share_of_clients_flips_its_sign():
    step, changes, _ = one_round(attacker_fraction=0.4, attack_scale=3, client_weighting="uniform")
    factors = np.linalg.lstsq(changes.T / 5, step, rcond=None)[0]
    assert sorted(factors) == pytest.approx([-3, -3, 1, 1, 1], abs=1e-3)


def test_label_flippers_train_on_reversed_labels():
    step, changes, _ = one_round(lambda y: 2 - y, attacker_fraction=1, attack="label_flip")
    assert_close(step, np.average(changes, 0, CORPUS.train.sizes))


class Noise(fedsim.Attack):
    def poison_change(self, change, key):
        return [tf.random.stateless_normal(w.shape, [key, i]) for i, w in enumerate(change)]


def test_an_attacks_key_differs_between_clients_and_between_rounds():
    corpus = corpus_of(shape=(1000,))
    options = {"attacker_fraction": 1, "attack": Noise, "client_weighting": "uniform"}
    states = train_rounds(corpus, 2, model="linear", **options)[1]
    first, second = np.diff([flat(weights_of(state)) for state in states], axis=0)
    assert first.std() == pytest.approx(5**-0.5, rel=0.05)  # That of a mean of five draws.
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.06
