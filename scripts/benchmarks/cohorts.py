"""The time of a round, and the peak memory, as the cohort grows to 100,000 clients."""

import argparse
import json
import resource
import sys
import time

import numpy as np

from fedsim.base import interpreter
from fedsim.base.task import Task
from fedsim.data.corpus import ArraySplit, Corpus
from fedsim.runtime.startup import open_runtime
from fedsim.training.config import RunConfig

CLIENTS = 100_000
EXAMPLES = 10  # Of each client.
FEATURES = 64


def measure(cohort):
    """The digits' 2NN on random bytes. Every cohort is drawn from the same clients."""
    rng = np.random.default_rng(0)
    rows = CLIENTS * EXAMPLES
    x = rng.integers(256, size=(rows, FEATURES), dtype="u1")
    y = rng.integers(10, size=rows)
    split = ArraySplit([*map(str, range(CLIENTS))], np.full(CLIENTS, EXAMPLES), x, np.int32(y))
    corpus = Corpus(Task("classification", (FEATURES,), "uint8", 10), split, split, "random")
    config = RunConfig(experiment_name="e", root_output_dir="unused", clients_per_round=cohort)
    interpreter.take_over()  # As the command does, which starts sooner and in less memory for it.
    with open_runtime(config):
        from fedsim.training.trainer import Trainer

        trainer = Trainer(config, corpus)
        state, _ = trainer.train(trainer.process.initialize(), np.arange(100))  # It is traced here.
        started, rounds = time.perf_counter(), max(1, 10_000 // cohort)
        for number in range(rounds):
            state, _ = trainer.round(state, number + 1)
        seconds = (time.perf_counter() - started) / rounds
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - x.nbytes - split.y.nbytes
    return {"cohort": cohort, "round_s": seconds, "mib_but_data": peak / 2**20}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cohorts", nargs="*", type=int, help="by default 100 to 100,000")
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--only", type=int, help="run one cohort once")
    args = parser.parse_args()
    if args.only:
        return print(json.dumps(measure(args.only)))
    import pandas as pd
    from benchmarks import turns

    runs = pd.DataFrame(
        turns.measure([sys.executable, sys.argv[0], "--cohorts", f"--only={cohort}"])
        for _ in range(args.turns)
        for cohort in args.cohorts or (100, 1_000, 10_000, CLIENTS)
    )
    runs["us_a_client"] = 1e6 * runs["round_s"] / runs["cohort"]
    print(runs.groupby("cohort").agg(["median", "min", "max"]).round(3).to_string())
