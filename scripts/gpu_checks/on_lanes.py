"""Runs one saved case on lanes, as `fedsim train` would, and prints a line of JSON."""

import peer_runs  # First, because the harness's clock starts on import.

# isort: split
import argparse
import hashlib
import json
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

import cases
import jax
import numpy as np

from fedsim.runtime.clients import Vectors
from fedsim.runtime.lanes.executor import Executor
from fedsim.runtime.lanes.machine import Machine, Settings
from fedsim.training.cohorts import ExtraInput, SplitCohort
from fedsim.windows.by_client import ClientWindows
from fedsim.windows.cohort import Batching


class Run:
    def __init__(self, case, machine):
        executor = Executor(machine, case.frozen.__getitem__)
        self._case = case
        self._train = executor.load(case.train)
        self._evaluate = executor.load(case.evaluate)
        self._splits = [cases.Split(*split) for split in case.splits]
        self._batching = Batching(case.batch_size, ClientWindows(1, share=True), case.window_mode)
        self._memories = np.zeros((len(self._splits[0].sizes), case.memory_size), np.float32)
        self.state = case.state
        self.cohort = None  # Of the last round.

    def round(self, clients):
        """Returns the training loss, having read every metric."""
        case = self._case
        memory = ExtraInput(lambda c: Vectors(self._memories.__getitem__, c), 4 * case.memory_size)
        extra_input = memory if case.memory_size else None
        self.cohort = SplitCohort(
            self._splits[0], case.task, clients, self._batching, extra_input, case.usual_size
        )
        results = self._train.run(self.state, self.cohort)
        self.cohort.windows.finish()
        if case.memory_size:
            self._memories[self.cohort.clients] = results.pop()
        count = len(self.state)
        self.state = jax.block_until_ready(results[:count])
        metrics = [np.asarray(result).tolist() for result in results[count:]]
        return metrics[case.loss_place - count]

    def evaluate(self, state):
        """Returns the loss and the accuracy."""
        split = self._splits[1]
        batching = Batching(128, ClientWindows(1, share=True))
        cohort = SplitCohort(split, self._case.task, np.flatnonzero(split.sizes), batching)
        [rows] = self._evaluate.run(state[: len(self._case.evaluate.arguments)], cohort)
        loss, labels, _examples, right = rows.sum(0)[:4]  # As `MetricSet` packs them.
        return loss / labels, right / labels


def train(args, machine):
    case = cases.load(args.case)
    run = Run(case, machine)
    losses = [run.round(clients) for clients in case.cohorts[: args.rounds]]
    return _outcome(run, case, losses, run.state)


def _outcome(run, case, losses, state):
    """The gap is to the streams, and means something only for the state after three rounds."""
    loss, accuracy = run.evaluate(state)
    digest = hashlib.sha256(b"".join(np.asarray(tensor).tobytes() for tensor in state))
    gap = np.abs(np.subtract([*losses[:3], loss], case.reference)).max()
    return {"gap": gap, "drift": case.drift, "accuracy": accuracy, "digest": digest.hexdigest()}


def whole_batches(args, machine):
    """One round in which each of a few clients takes all its examples at once."""
    case = cases.load(args.case)
    case.batch_size = None
    if machine.on_gpu:
        machine.memory = 2**60  # So that no failure is foreseen, and each one really happens.
    run = Run(case, machine)
    run.round(case.cohorts[0][:3])
    windows = run.cohort.windows
    pairs = zip(run.state, case.state, strict=True)
    changes = [np.subtract(new, old, dtype=float).ravel() for new, old in pairs if old.ndim]
    change = np.concatenate(changes)
    directions = np.random.default_rng(0).standard_normal((16, len(change)), np.float32)
    return {
        "change": (directions @ change).tolist(),  # Random projections keep distances.
        "min_lanes": run.cohort.min_lanes,
        "shrinks": len(windows.shrinks),
        "min_window": windows.min_size,
        "skipped": len(windows.skipped),
    }


def speed(args, machine):
    timed = peer_runs.new_run("fedsim", args.case.stem, args)
    case = cases.load(args.case, timed.work)
    run = Run(case, machine)
    run.evaluate(case.state)  # So that it is not compiled while others wait for their turn.
    losses = []
    timed.begin()
    for number in range(args.rounds):
        losses.append(run.round(np.sort(timed.work.cohort(number))))
        timed.end_round(lambda: run.state)
        if number == 2:
            third = run.state
    args.setting = "autotuned" if args.autotune else "repeatable"
    outcome = _outcome(run, case, losses, third)
    device = machine.devices[0].device_kind
    peer_runs.report(timed, args, device, lambda state, *_: run.evaluate(state)[0], **outcome)


def main():
    jobs = {job.__name__: job for job in (train, whole_batches, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("case", type=Path)
    parser.add_argument("--rounds", type=int)
    parser.add_argument("--lanes", type=int)
    parser.add_argument("--precision", default="float32")
    parser.add_argument("--memory_limit_mb", type=int)
    parser.add_argument("--autotune", action="store_true", help="give up repeating to the bit")
    args = parser.parse_args()
    settings = Settings(
        args.lanes, args.precision, args.memory_limit_mb, repeatable=not args.autotune
    )
    machine = Machine(jax.devices()[:1], settings)
    if result := jobs[args.job](args, machine):
        print(json.dumps(result | {"device": machine.devices[0].device_kind}))


if __name__ == "__main__":
    main()
