"""The workloads through `fedsim train`: shuffling, a user's Keras model, and idle cores."""

import argparse
import json
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import workloads

KERAS_MODELS = Path(__file__).with_name("keras_models.py")
BUILT_IN = {
    "mlp": ["--model=2nn"],
    "cnn": ["--model=cnn", "--nodropout"],
    "lstm": ["--model=lstm"],
    "cohort": ["--model=linear"],
}
ROUNDS = {"mlp": 40, "cnn": 8, "lstm": 6, "cohort": 100}  # A few seconds of each.


def save(name, folder):
    """Saves a workload's clients in a file. Returns the flags that train on it."""
    work = workloads.Workload(name)
    clients = np.repeat(np.arange(len(work.sizes)), work.sizes)
    if name == "lstm":
        import pandas as pd

        path = folder / "lstm.parquet"
        first_letter = 0x400
        texts = [
            "".join(map(chr, first_letter + tokens[1:])) for tokens in work.x
        ]  # One fills a row.
        pd.DataFrame({"client": clients, "text": texts}).to_parquet(path)
        flags = ["--text_column=text", f"--sequence_length={workloads.SEQUENCE_LENGTH}"]
    else:
        path = folder / f"{name}.npz"
        np.savez(path, x=work.x, y=work.y, client=clients)
        flags = []
    return [
        f"--data={path}",
        f"--clients_per_round={work.spec.cohort_size}",
        f"--client_batch_size={work.spec.batch_size}",
        f"--client_learning_rate={work.spec.client_lr}",
        *flags,
    ]


def train(flags):
    """Runs the command, and prints what it measured between the starts of rounds."""
    from fedsim.base import interpreter
    from fedsim.cli.main import main
    from fedsim.runtime import tensorflow_setup

    interpreter.take_over()  # As the command does.
    tensorflow_setup.import_tensorflow(None)
    from fedsim.training.trainer import Trainer

    clocks = []
    train_round = Trainer.round

    def observed(trainer, state, round_num):
        clocks.append((time.perf_counter(), time.process_time()))
        return train_round(trainer, state, round_num)

    Trainer.round = observed
    with tempfile.TemporaryDirectory() as folder:
        assert main(["train", "--exp_name=e", f"--root_output_dir={folder}", *flags]) == 0
    traced = clocks[1:]
    seconds, busy = np.subtract(traced[-1], traced[0])
    idle = 1 - busy / seconds / len(os.sched_getaffinity(0))
    print(json.dumps({"round_s": seconds / (len(traced) - 1), "idle": idle}), flush=True)
    os._exit(0)  # As the command does.


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--command", action="store_true")
    parser.add_argument("--workloads", nargs="+", choices=BUILT_IN, default=BUILT_IN)
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--only", action="store_true", help="run once, with the other flags")
    args, flags = parser.parse_known_args()
    if args.only:
        return train(flags)
    import pandas as pd
    from benchmarks import turns

    def timed(flags, rounds):
        length = [f"--total_rounds={rounds}", f"--rounds_per_eval={rounds}"]
        return turns.measure([sys.executable, sys.argv[0], "--command", "--only", *length, *flags])

    figures = {}
    with tempfile.TemporaryDirectory() as os.environ["FEDSIM_CACHE"]:
        for name in args.workloads:
            data = save(name, Path(os.environ["FEDSIM_CACHE"]))
            built_in = [*data, *BUILT_IN[name]]
            if name == "cohort":
                label = "shuffling, over --noshuffle"
                other = [*built_in, "--noshuffle"]
            else:
                label = "Keras, over the built-in"
                other = [*data, f"--model={KERAS_MODELS}:{name}"]
            for _ in range(args.turns):
                usual = timed(built_in, ROUNDS[name])
                ratio = timed(other, ROUNDS[name])["round_s"] / usual["round_s"]
                found = {
                    "seconds a round": usual["round_s"],
                    "share of the cores that is idle": usual["idle"],
                    label: 1 / ratio if name == "cohort" else ratio,
                }
                for figure, value in found.items():
                    figures.setdefault((name, figure), []).append(value)
    table = pd.DataFrame({key: pd.Series(values) for key, values in figures.items()})
    print(table.agg(["median", "min", "max"]).T.round(3).to_string())
