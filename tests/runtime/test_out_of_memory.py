import json

import numpy as np
import pytest
import tensorflow as tf

import fedsim
from fedsim.runtime.streams.client_pass import BoundPass
from tests import support
from tests.support import assert_close, corpus_of, results_of, train_rounds, weights_of


class Allocator:
    """Fails as TensorFlow's does, without its ten seconds of waiting."""

    def __init__(self, monkeypatch):
        self.fits, self.failures = lambda client, window: True, 0
        add = BoundPass.add

        def limited(bound, start, members, *rest):
            data = [bound.cohort[member] for member in members]
            if not all(self.fits(d.number, min(d.window, len(d.y))) for d in data):
                self.failures += 1
                raise tf.errors.ResourceExhaustedError(None, None, "OOM")
            return add(bound, start, members, *rest)

        monkeypatch.setattr(BoundPass, "add", limited)


@pytest.fixture
def allocator(monkeypatch):
    return Allocator(monkeypatch)


def events_of(folder):
    return [json.loads(line) for line in (folder / "e.clients.jsonl").read_text().splitlines()]


def test_accumulating_over_windows_gives_the_result_of_a_run_with_room(allocator):
    options = {"model": "cnn", "client_batch_size": 11, "client_optimizer": "momentum"}
    trainer, states, [row] = train_rounds(corpus_of(shape=(8, 8)), 1, **options)
    evaluated = trainer.evaluate(states[1]).row
    allocator.fits = lambda client, window: window <= 3
    state, outcome = trainer.train(states[0], np.arange(5))
    assert_close(weights_of(state), weights_of(states[1]))
    assert outcome.row["window/shrinks"] > 0 and outcome.row["window/min_size"] <= 3
    for found, expected, part in (
        (outcome.row, row, "train"),
        (trainer.evaluate(state).row, evaluated, "eval"),
    ):
        assert found[f"{part}/num_examples"] == expected[f"{part}/num_examples"]
        assert found[f"{part}/loss"] == pytest.approx(expected[f"{part}/loss"])


def test_in_step_mode_the_window_is_the_batch(allocator):
    corpus, options = corpus_of([20]), {"model": "linear", "window_mode": "step"}
    _, expected, _ = train_rounds(corpus, 1, client_batch_size=5, **options)
    allocator.fits = lambda client, window: window <= 6
    trainer, [start], _ = train_rounds(corpus, 0, client_batch_size=-1, **options)
    state, outcome = trainer.train(start, np.array([0]))
    np.testing.assert_equal(weights_of(state), weights_of(expected[1]))
    assert [event.window for event in outcome.events] == [10, 5]


def test_a_window_is_one_clients_own_probes_ever_more_rarely_and_recovers(allocator):
    allocator.fits = lambda client, window: client != 0 or window <= 4
    trainer, states, rows = train_rounds(corpus_of([16, 16]), 100, model="linear")
    failed = [number for number, row in enumerate(rows) if row["window/shrinks"]]
    assert 2 < len(failed) < 5 and all(np.diff(failed, 2) > 0)
    assert trainer.windows["train"].limit(np.arange(2), np.array([16, 16])).tolist() == [4, 16]
    allocator.fits = lambda client, window: True
    sizes = (trainer.train(states[0], np.arange(2))[1].row["window/min_size"] for _ in range(600))
    assert 16 in sizes


def test_a_client_that_never_fits_is_skipped_counted_and_named(allocator, train, tmp_path, caplog):
    allocator.fits = lambda client, window: client != 1 or window <= 30  # Its test examples fit.
    options = {"num_clients": 10, "client_batch_size": 100, "min_window": 40}
    results = train(**options).results
    assert results["clients/out_of_memory"].tolist()[1:] == [1, 1, 1]
    assert results["clients/trained"].tolist()[1:] == [9, 9, 9]
    assert {e["client"] for e in events_of(tmp_path) if e["event"] == "out_of_memory"} == {"1"}
    assert "skipped for not fitting in memory: '1'" in caplog.text


def test_windows_are_remembered_by_a_checkpoint(allocator, train):
    allocator.fits = lambda client, window: client != 1 or window <= 30
    options = {"num_clients": 10, "client_batch_size": 100}
    train(total_rounds=1, **options)
    failures = allocator.failures
    results = train(total_rounds=2, resume=True, **options).results
    assert allocator.failures == failures > 0
    assert results["window/min_size"].tolist()[1:] == [25, 25]


def test_a_run_in_which_no_client_fits_stops_soon_and_says_what_to_change(allocator, train):
    allocator.fits = lambda client, window: window <= 4  # Only test examples fit.
    with pytest.raises(fedsim.InputError, match=r"no client fits.*lower --min_window"):
        train(min_window=8, clients_per_round=50)
    assert allocator.failures < 20


@pytest.mark.slow
def test_a_real_allocator_limit_shrinks_the_window_and_keeps_the_result(tmp_path, train):
    rng, data = np.random.default_rng(0), tmp_path / "images.npz"
    x, y = rng.integers(256, size=(220, 28, 28), dtype=np.uint8), rng.integers(10, size=220)
    np.savez(data, x=x, y=y)
    options = {"data": data, "model": "cnn", "num_clients": 1, "client_batch_size": -1}
    options |= {"total_rounds": 2, "workers": 1}
    limited = tmp_path / "limited"
    done = support.fedsim("train", *support.flags_of(limited, memory_limit_mb=110, **options))
    assert done.returncode == 0, done.stderr
    found, expected = results_of(limited), train(**options).results
    assert found["window/shrinks"].sum() > 0 == expected["window/shrinks"].sum()
    assert found["eval/loss"].tolist() == pytest.approx(expected["eval/loss"].tolist(), abs=1e-5)
