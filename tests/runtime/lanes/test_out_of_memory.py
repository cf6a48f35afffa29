import jax
import numpy as np
import pytest

import fedsim
from fedsim.runtime.lanes.block_programs import BlockPrograms
from fedsim.windows.out_of_memory import if_it_fits
from tests.runtime.lanes.comparing import assert_agree, on_lanes, three_rounds, trainer_of
from tests.support import assert_same_results, corpus_of, results_of


class Device:
    """Fails as a GPU does, by what a block's lanes hold."""

    def __init__(self, monkeypatch):
        self.fits = lambda lanes, window, clients: True
        self.tried = []  # (lanes, window)
        run = BlockPrograms.run

        def limited(programs, kind, shared, inputs, *rest):
            active, _, _, clients, _ = inputs.lane_table[:, 0].T
            self.tried.append((len(active), kind[0].window))
            if not self.fits(*self.tried[-1], clients[active > 0].tolist()):
                is_first = self.tried.count(self.tried[-1]) == 1
                error = jax.errors.JaxRuntimeError if is_first else ValueError  # As in JAX.
                raise error("RESOURCE_EXHAUSTED: Out of memory")
            return run(programs, kind, shared, inputs, *rest)

        monkeypatch.setattr(BlockPrograms, "run", limited)


@pytest.fixture
def device(monkeypatch):
    return Device(monkeypatch)


def test_lanes_are_cut_first_and_then_the_window_of_the_client_that_still_fails(device):
    trainer = trainer_of(corpus_of([16, 20, 9, 12]), model="linear", client_batch_size=8)
    expected = three_rounds(trainer)
    device.fits = lambda lanes, window, clients: 1 not in clients or (lanes == 1 and window <= 2)
    with on_lanes():
        found = three_rounds(trainer)
    assert list(dict.fromkeys(device.tried))[:5] == [(4, 8), (2, 8), (1, 8), (1, 4), (1, 2)]
    first = found[1][0]
    assert [first[f"window/{name}"] for name in ("min_lanes", "min_size", "shrinks")] == [1, 2, 2]
    assert trainer.windows["train"].limit(np.arange(4), np.full(4, 8)).tolist() == [8, 2, 8, 8]
    assert_agree(found, expected, 1e-6)


def test_lanes_grow_back_and_probe_ever_more_rarely(device):
    trainer = trainer_of(corpus_of([5] * 4), model="linear")

    def lanes_of_rounds(count):
        rows = (trainer.train(state, np.arange(4))[1].row for _ in range(count))
        return [row["window/min_lanes"] for row in rows]

    with on_lanes():
        state = trainer.process.initialize()
        device.fits = lambda lanes, window, clients: lanes <= 2
        assert lanes_of_rounds(30) == [2] * 30
        assert device.tried.count((4, 5)) == 3  # In rounds 1, 5 and 21.
        device.fits = lambda lanes, window, clients: True
        assert lanes_of_rounds(60)[-1] == 4


def test_a_small_client_is_not_skipped_for_the_padding_of_its_window(device):
    trainer = trainer_of(corpus_of([1, 30]), model="linear", client_batch_size=16)
    device.fits = lambda lanes, window, clients: window <= 4
    with on_lanes():
        row = trainer.train(trainer.process.initialize(), np.array([0]))[1].row
    assert (row["clients/trained"], row["window/shrinks"]) == (1, 0)


def test_a_client_that_never_fits_is_skipped_and_lanes_are_remembered(device, train, tmp_path):
    device.fits = lambda lanes, window, clients: window != 20 or (lanes < 3 and 1 not in clients)
    options = {"execution": "lanes", "num_clients": 4, "min_window": 20, "client_batch_size": 20}
    results = train(total_rounds=2, **options).results
    assert results["clients/out_of_memory"].tolist()[1:] == [1, 1]
    assert results["clients/trained"].tolist()[1:] == [3, 3]
    train(total_rounds=1, experiment_name="f", **options)
    device.tried.clear()
    train(total_rounds=2, experiment_name="f", resume=True, **options)
    assert {lanes for lanes, window in device.tried if window == 20} == {1}
    assert_same_results(results_of(tmp_path, "f"), results_of(tmp_path))


def test_what_jax_raises_when_memory_runs_out_is_recognised_in_every_call():
    huge = jax.jit(lambda x: jax.numpy.sort(x * jax.numpy.ones((2**26, 2**26))))
    assert [if_it_fits(lambda: huge(1.0).block_until_ready()) for _ in range(3)] == [None] * 3


def test_a_smaller_window_needs_less_memory_however_large_the_client():
    trainer = trainer_of(corpus_of([5000], shape=(500,)), model="linear", client_batch_size=64)
    assert trainer.windows["train"].shrink(0, 64)
    with on_lanes() as runtime:
        row = trainer.train(trainer.process.initialize(), np.array([0]))[1].row
        [plan] = runtime._plans.values()
    [(_, needed)] = plan._programs[1].blocks._compiled.values()
    assert row["window/min_size"] == 32 and needed < 5000 * 500 * 4 / 10


def test_a_run_in_which_no_client_fits_says_what_to_change(device, train):
    device.fits = lambda lanes, window, clients: False
    with pytest.raises(fedsim.InputError, match=r"no client fits.*smaller --model"):
        train(execution="lanes", num_clients=2, eval_batch_size=2)


@pytest.mark.slow
def test_a_limit_is_foreseen_and_a_corpus_too_large_for_it_goes_block_by_block():
    corpus = corpus_of([700, 300, 5], shape=(500,))  # 2 MB
    trainer = trainer_of(corpus, model="linear", client_batch_size=-1, client_learning_rate=0.01)
    expected = three_rounds(trainer)
    with on_lanes(memory_limit_mb=4) as runtime:
        found = three_rounds(trainer)
        assert max(c.nbytes for c in runtime._executor._data.values()) < 1 << 20
    assert found[1][0]["window/min_lanes"] == 1 and found[1][0]["clients/trained"] == 3
    assert_agree(found, expected, 1e-5)
