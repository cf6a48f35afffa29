"""FedBuff and FedAsync against an event-by-event simulation in NumPy, and partial work."""

import math

import numpy as np
import pytest

import fedsim
from fedsim.runtime.clients import Vectors
from fedsim.runtime.config import MachineConfig
from fedsim.runtime.startup import open_runtime
from fedsim.training.cohorts import Assignments, SplitCohort
from fedsim.training.trainer import Trainer
from tests import reference
from tests.algorithms.small_models import Normalised, TwoLayers
from tests.support import UNEVEN, assert_close, clients_of, config_of, corpus_of, weights_of

pytestmark = pytest.mark.usefixtures("quick_compiling")

CORPUS = corpus_of()
CLIENTS = clients_of(CORPUS.train)
PACES = (0.11, 0.13, 0.7, 0.17, 0.29)  # Seconds for each example.
BYTES = 4 * (6 * 4 + 4 + 4 * 3 + 3)
SECONDS = [BYTES / 1000 + n * pace + BYTES / 500 for n, pace in zip(UNEVEN, PACES, strict=True)]


class LongestIdle(fedsim.Selection):
    def select(self, clients, count, rng):
        turns = self.memory.setdefault("turns", np.zeros(len(clients)))
        chosen = sorted(clients.available(), key=turns.__getitem__)[:count]
        turns[chosen] = turns.max() + 1
        return chosen


@pytest.fixture
def run(tmp_path, monkeypatch):
    rows = "".join(f"c{client},{pace},1000,500\n" for client, pace in enumerate(PACES))
    table = tmp_path / "profiles.csv"
    table.write_text(f"client,seconds_per_example,down_bytes_per_s,up_bytes_per_s\n{rows}")

    def run(rounds, model=TwoLayers, **options):
        monkeypatch.setattr("fedsim.training.trainer.build_model", lambda *_: model())
        shared = {"client_batch_size": 4, "client_learning_rate": 0.1, "shuffle": False}
        trainer = Trainer(config_of(client_profiles=table, **shared | options), CORPUS)
        states, rows = [trainer.process.initialize()], []
        for round_num in range(1, rounds + 1):
            state, outcome = trainer.round(states[-1], round_num)
            states.append(state)
            rows.append(outcome.row)
        return trainer, states, rows

    return run


def simulate(weights, rounds, concurrency, buffer_size, update, rate=lambda version: 0.1):
    """Yields the time, the stalenesses and the weights after each update of the server."""
    now, version, turns, at_work, buffer = 0, 0, [0] * 5, {}, []
    while version < rounds:
        idle = sorted(set(range(5)) - set(at_work), key=lambda client: (turns[client], client))
        turn = max(turns) + 1
        for client in idle[: concurrency - len(at_work)]:
            steps = reference.batches(*CLIENTS[client], 4)
            trained = reference.train(weights, steps, reference.Optimizer("sgd", rate(version)))
            at_work[client] = (now + SECONDS[client], version, weights, trained)
            turns[client] = turn
        first = min(at_work, key=lambda client: at_work[client][0])
        now, downloaded, start, trained = at_work.pop(first)
        buffer.append((version - downloaded, start, trained))
        if len(buffer) == buffer_size:
            weights = update(weights, buffer)
            yield now, [staleness for staleness, *_ in buffer], weights
            version, buffer = version + 1, []


def assert_as_simulated(states, rows, simulated):
    for state, row, (now, stalenesses, weights) in zip(states[1:], rows, simulated, strict=True):
        assert row["clock/seconds"] == pytest.approx(now, rel=1e-12)
        assert row["staleness/mean"] == pytest.approx(np.mean(stalenesses))
        assert row["staleness/max"] == max(stalenesses)
        assert_close(weights_of(state), weights, tolerance=1e-5)
    assert max(row["staleness/max"] for row in rows) > 2


@pytest.mark.parametrize("execution", ["streams", "lanes"])
def test_fedbuff(execution, run):
    server = reference.Optimizer("momentum", 0.5)

    def update(weights, buffer):
        changes = []
        for staleness, start, trained in buffer:
            change = reference.add(start, trained, -1)
            norm = math.hypot(*map(np.linalg.norm, change))
            changes.append(
                [part * min(1, 0.2 / norm) / math.sqrt(1 + staleness) for part in change]
            )
        return server.step(weights, reference.mean(changes, None))

    options = {"server_optimizer": "momentum", "server_learning_rate": 0.5, "update_clip": 0.2}
    options |= {"client_lr_schedule": "exp_decay", "client_lr_decay_steps": 1}
    options |= {"client_lr_decay_rate": 0.9, "selection": LongestIdle}
    with open_runtime(MachineConfig(execution=execution, device="cpu")):
        trainer, states, rows = run(
            12, algorithm="fedbuff", concurrency=4, buffer_size=3, **options
        )
    simulated = simulate(weights_of(states[0]), 12, 4, 3, update, lambda n: 0.1 * 0.9**n)
    assert_as_simulated(states, rows, simulated)

    trainer.commit()
    saved = trainer.sampler.to_arrays()
    kept = {int(name.partition("/")[2]) for name in saved if name.startswith("versions/")}
    assert kept == set(saved["schedule/jobs"][:, 3]) and 0 < len(kept) < 4
    assert sum(row["bytes/down"] for row in rows) == BYTES * (12 * 3 + 3)
    assert sum(row["bytes/up"] for row in rows) == BYTES * 12 * 3


def test_fedasync(run):
    def update(weights, buffer):
        [(staleness, _, trained)] = buffer
        alpha = 0.6 if staleness <= 1 else 0.6 / (2 * (staleness - 1) + 1)
        return reference.mean([weights, trained], [1 - alpha, alpha])

    hinge = {"staleness_weighting": "hinge", "staleness_hinge": 1, "staleness_slope": 2}
    _, states, rows = run(20, algorithm="fedasync", concurrency=3, selection=LongestIdle, **hinge)
    assert_as_simulated(states, rows, simulate(weights_of(states[0]), 20, 3, 1, update))


def test_stale_statistics_are_averaged_and_not_added(run):
    _, states, rows = run(2, Normalised, algorithm="fedbuff", concurrency=5, buffer_size=1)
    assert rows[1]["staleness/max"] == 1
    # Client 1 finishes first. Client 2 then trains from the first statistics, on its one example.
    assert_close(states[2].global_model_weights.non_trainable, [0.1 * CLIENTS[2][0][0]])


def test_two_updates_of_one_client_in_a_buffer_are_shuffled_differently(run):
    class Keys(fedsim.FedAvg):
        is_asynchronous = True

        def client_update(self, client):
            for power in (1, 2):
                client.report(f"key{power}", (client.key % 1009) ** power)
            return super().client_update(client)

    _, _, [row] = run(1, algorithm=Keys, concurrency=1, buffer_size=2, selection=First)
    assert row["algorithm/key2"] > row["algorithm/key1"] ** 2


class First(fedsim.Selection):
    def select(self, clients, count, rng):
        return [0]


@pytest.mark.parametrize("execution", ["streams", "lanes"])
def test_late_clients_take_the_steps_that_fit_and_report_their_losses(execution, run):
    options = {"client_epochs_per_round": 2, "round_deadline_s": 2.6, "late_clients": "cut"}
    with open_runtime(MachineConfig(execution=execution, device="cpu")):
        trainer, (first, last), [row] = run(1, selection="oort", **options)
    # The transfers take 0.516 seconds. The rest is time for 18, 16, 2, 12 and 7 examples.
    trained, losses = [], []
    for client, num_steps in zip(CLIENTS, (5, 2, 2, 3, 1), strict=True):
        weights, own_losses = weights_of(first), []
        for step in reference.batches(*client, 4, epochs=2)[:num_steps]:
            own_losses += [*reference.losses(weights, *step)]
            weights = reference.train(weights, [step], reference.Optimizer("sgd", 0.1))
        trained.append(weights)
        losses.append(np.mean(own_losses))
    assert_close(weights_of(last), reference.mean(trained, UNEVEN))
    assert (row["clients/late"], row["clients/cut"], row["clock/seconds"]) == (3, 3, 2.6)
    trainer.commit()
    assert trainer.sampler.schedule.clients.last_loss == pytest.approx(losses, rel=1e-5)


@pytest.mark.parametrize(
    "options, down, passes, up",
    [
        ({"algorithm": "fedrep", "personal_epochs": 2}, 4 * 28, 3, 4 * 28),
        ({"algorithm": "scaffold", "top_k_fraction": 0.25}, 2 * BYTES, 1, BYTES + 8 * 11),
    ],
)
def test_time_follows_what_is_really_sent_and_trained(options, down, passes, up, run):
    _, _, [row] = run(1, **options)
    assert row["clock/seconds"] == pytest.approx(down / 1000 + passes * 22 * 0.17 + up / 500)
    assert (row["bytes/down"], row["bytes/up"]) == (5 * down, 5 * up)


def test_a_client_that_is_known_not_to_fit_leaves_the_others_their_own_assignments(run):
    trainer, _, _ = run(0, algorithm="fedbuff", concurrency=5, buffer_size=3)
    assert not trainer.batching.windows.shrink(client=1, failed=1)
    assigned = Assignments([Vectors(lambda places: places[:, None], np.array([10, 11, 12]))], 0)
    cohort = SplitCohort(
        CORPUS.train, CORPUS.task, np.arange(3), trainer.batching, None, 3, assigned
    )
    assert [(data.number, own[0][0]) for data, own in (cohort[0], cohort[1])] == [(0, 10), (2, 12)]
