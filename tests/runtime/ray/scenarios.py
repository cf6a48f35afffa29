"""Runs beside a two-node cluster, and prints a line of JSON for each scenario."""

import contextlib
import json
import logging
import os
import signal
import sys
import traceback
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
import ray

import fedsim
from fedsim.cli.main import main as command
from fedsim.runtime.config import MachineConfig
from fedsim.runtime.ray import cluster
from fedsim.runtime.startup import open_runtime
from tests import support
from tests.support import assert_same_results, corpus_of, results_of, train_rounds, weights_of

ADDRESS = "127.0.0.1:6379"


def on(worker, function):
    """Calls `function` in the worker's process."""
    return ray.get(worker.actor.__ray_call__.remote(lambda _: function()))


def watch_adding(before):
    """For a worker: calls `before(bound, members)` ahead of each block."""
    from fedsim.runtime.streams.client_pass import BoundPass

    BoundPass.plain_add = getattr(BoundPass, "plain_add", BoundPass.add)

    def add(bound, start, members, *rest):
        before(bound, members)
        return BoundPass.plain_add(bound, start, members, *rest)

    BoundPass.add = add


@contextlib.contextmanager
def watching(workers, before):
    for worker in workers:
        on(worker, lambda: watch_adding(before))
    yield
    for worker in workers:
        on(worker, lambda: watch_adding(lambda bound, members: None))


def here():
    return open_runtime(MachineConfig(workers=2))


def frozen_weights_reach_each_worker_and_are_not_sent_with_a_round(runtime, folder):
    import tensorflow as tf

    from fedsim.base.frozen import Frozen
    from fedsim.base.model import Model

    class OnFrozenFeatures(Model):
        base = Frozen("base", tf.random.stateless_normal([6, 40], [1, 2]))

        def initial_weights(self, seed):
            return [tf.zeros([40, 3])]

        def predict(self, weights, x, place):
            return x @ self.base.tensor() @ weights[0]

    def check(bound, members):
        assert [6, 40] not in [tensor.shape for tensor in bound.shared]

    building = mock.patch("fedsim.training.trainer.build_model", lambda *_: OnFrozenFeatures())
    with building, watching(runtime.workers.ready(), check):
        trainer, states, _ = train_rounds(corpus_of(), 1)
    with here():
        expected, _ = trainer.train(states[0], np.arange(5))
    np.testing.assert_equal(weights_of(states[1]), weights_of(expected))
    assert weights_of(expected)[0].any()


def each_node_is_sent_only_its_shard(runtime, folder):
    def note(bound, members):
        with Path(folder, f"{os.getpid()}.held").open("a") as file:
            print(*bound.cohort._locations, file=file)

    workers, sizes = runtime.workers.ready(), np.random.default_rng(0).integers(0, 40, 300)
    with watching(workers, note):
        trainer, states, _ = train_rounds(corpus_of(sizes.tolist()), 1, model="linear")
    with here():
        expected, _ = trainer.train(states[0], np.arange(300))
    np.testing.assert_equal(weights_of(states[1]), weights_of(expected))
    a, b = (set(map(int, path.read_text().split())) for path in Path(folder).glob("*.held"))
    assert len({worker.node for worker in workers}) == 2
    assert not a & b and len(a | b) == 300
    assert 0.45 < sizes[list(a)].sum() / sizes.sum() < 0.55
    for clients in (np.array([7]), np.arange(0)):  # One shard is empty, and then both.
        found, _ = trainer.train(states[0], clients)
        with here():
            expected, _ = trainer.train(states[0], clients)
        np.testing.assert_equal(weights_of(found), weights_of(expected))


def datasets_text_and_values_kept_at_clients_travel(runtime, folder):
    import tensorflow as tf

    from tests.runtime.programs import computations as programs

    for program in (
        programs.three_passes_over_the_clients,
        programs.rows_selected_by_each_client,
        programs.datasets_of_clients,
        programs.text,
    ):
        found = tf.nest.map_structure(np.array, program())
        with here():
            np.testing.assert_equal(found, tf.nest.map_structure(np.array, program()))


def windows_shrink_and_a_client_that_never_fits_is_skipped(runtime, folder):
    def allocate(bound, members):
        import tensorflow as tf

        for _, y, number, _, window in (bound.cohort[member] for member in members):
            if number == 1 or (number % 50 == 0 and min(window, len(y)) > 3):
                raise tf.errors.ResourceExhaustedError(None, None, "OOM")

    corpus, options = corpus_of([8] * 100), {"model": "linear", "client_batch_size": 8}
    with watching(runtime.workers.ready(), allocate):
        trainer, states, [row] = train_rounds(corpus, 1, **options)
    assert (row["clients/out_of_memory"], row["clients/trained"]) == (1, 99)
    assert row["window/shrinks"] > 2
    with here():
        expected, _ = trainer.train(states[0], np.delete(np.arange(100), 1))
    for found, wanted in zip(weights_of(states[1]), weights_of(expected), strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-6)


def a_model_that_fits_nowhere_is_refused(runtime, folder):
    def allocate(bound, members):
        import tensorflow as tf

        raise tf.errors.ResourceExhaustedError(None, None, "OOM")

    refused = np.testing.assert_raises_regex(fedsim.InputError, "none of the first 3 clients fits")
    with watching(runtime.workers.ready(), allocate), refused:
        train_rounds(corpus_of(), 1, model="linear")


def a_run_whose_worker_is_killed_in_mid_round_equals_the_local_run(runtime, folder):
    options = {"experiment_name": "e", "model": "2nn", "algorithm": "scaffold", "total_rounds": 4}
    options |= {"num_clients": 40, "clients_per_round": 23}
    victim, blocks, lost = runtime.workers.ready()[1], iter(range(10**6)), []
    pid = on(victim, os.getpid)

    def die_in_the_second_round(bound, members):
        if (
            bound.functions.client_pass.kept and next(blocks) == 16
        ):  # It has 11 or 12 blocks of each round.
            os.kill(pid, signal.SIGKILL)

    on(victim, lambda: watch_adding(die_in_the_second_round))
    handler = logging.Handler()
    handler.emit = lost.append
    logging.getLogger("fedsim.runtime.ray").addHandler(handler)
    # The run takes over these workers, since new ones would cost seconds.
    same_workers = mock.patch(
        "fedsim.runtime.ray.workers.WorkerGroup", return_value=runtime.workers
    )
    spread = {"root_output_dir": folder / "ray", "runtime": "ray", "ray_address": ADDRESS}
    with same_workers, mock.patch.object(runtime.workers, "close"):
        found = fedsim.run(fedsim.RunConfig(**options, **spread), quiet=True)
    expected = fedsim.run(fedsim.RunConfig(**options, root_output_dir=folder / "own"), quiet=True)
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    assert ["Lost the Ray worker" in record.getMessage() for record in lost] == [True]
    assert_same_results(results_of(folder / "ray"), results_of(folder / "own"))
    np.testing.assert_equal(found.model_weights, expected.model_weights)


def asynchronous_rounds_equal_the_local_ones(runtime, folder):
    from fedsim.training.trainer import Trainer

    options = {"model": "linear", "algorithm": "fedbuff", "buffer_size": 3, "selection": "oort"}
    trainer = Trainer(support.config_of(**options), corpus_of())

    def four_rounds():
        support.forget_client_states(trainer)
        state = trainer.process.initialize()
        for round_num in range(1, 5):
            state, _ = trainer.round(state, round_num)
        return weights_of(state)

    found = four_rounds()
    with open_runtime(MachineConfig(device="cpu")):
        np.testing.assert_equal(found, four_rounds())


def the_last_worker_is_replaced(runtime, folder):
    trainer, states, _ = train_rounds(corpus_of(), 1, model="linear")
    for worker in runtime.workers.ready():
        os.kill(on(worker, os.getpid), signal.SIGKILL)
    found, _ = trainer.train(states[0], np.arange(5))
    np.testing.assert_equal(weights_of(found), weights_of(states[1]))


SCENARIOS = [
    each_node_is_sent_only_its_shard,
    frozen_weights_reach_each_worker_and_are_not_sent_with_a_round,
    datasets_text_and_values_kept_at_clients_travel,
    asynchronous_rounds_equal_the_local_ones,
    windows_shrink_and_a_client_that_never_fits_is_skipped,
    a_model_that_fits_nowhere_is_refused,
    a_run_whose_worker_is_killed_in_mid_round_equals_the_local_run,
    the_last_worker_is_replaced,
]


def a_grids_cells_equal_local_runs(runtime, folder):
    flags = ["--model=linear", "--total_rounds=2", f"--root_output_dir={folder}/grid"]
    flags += ["--axis=seed=1,2", "--runtime=ray", f"--ray_address={ADDRESS}"]
    assert command(["grid", *flags]) == 0
    options = {"model": "linear", "total_rounds": 2, "seed": 2}
    fedsim.run(fedsim.RunConfig(experiment_name="e", root_output_dir=folder, **options), quiet=True)
    assert_same_results(results_of(folder / "grid", "grid-seed=2"), results_of(folder))


def a_wrong_token_is_refused(runtime, folder):
    flags = support.flags_of(folder / "refused", runtime="ray", ray_address=ADDRESS)
    done = support.fedsim("train", *flags, env=os.environ | {"RAY_AUTH_TOKEN": "wrong"})
    assert done.returncode == 2 and "cannot authenticate" in done.stderr, done.stderr


def judge(scenario, runtime):
    try:
        scenario(runtime, Path(sys.argv[1]))
        verdict = "agreed"
    except Exception:
        verdict = traceback.format_exc()
    print(json.dumps({scenario.__name__: verdict}), flush=True)


def main():
    judge(a_wrong_token_is_refused, None)
    with cluster.connected(ADDRESS):
        with open_runtime(MachineConfig(runtime="ray", ray_address=ADDRESS)) as on_ray:
            for scenario in SCENARIOS:
                judge(scenario, on_ray)
        judge(a_grids_cells_equal_local_runs, None)  # Now that the nodes' cores are free.


if __name__ == "__main__":
    main()
