"""Times whole commands on MNIST: to the end of round 1 beside stock TFF, and to 97%."""

import argparse
import gzip
import json
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

FLAGS = Path(__file__).parents[2] / "experiments/mnist_2nn.flags"


def on_stock_tff(data):
    """The first round of the flagfile's experiment, with the peers' script for stock TFF."""
    import harness
    import tff_stock
    import workloads

    def read(name, header):
        content = gzip.decompress((data / f"train-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header)

    work = object.__new__(workloads.Workload)  # The mlp workload, without making up its data.
    work.name = "mlp"
    work.seed = 0
    work.spec = workloads.SPECS["mlp"]
    work.x = read("images-idx3", 16).reshape(-1, 784) / np.float32(255)
    work.y = read("labels-idx1", 8).astype(np.int32)
    work.offsets = np.arange(work.spec.clients + 1) * work.spec.mean_size
    try:
        process, state = tff_stock.build(work, "functional", "iterator")
        process.next(state, [tff_stock.dataset(work, client) for client in work.cohort(0)])
        print(json.dumps({"ended": time.time()}), flush=True)
    finally:
        harness.end_children()


def on_fedsim(data, flags):
    """`fedsim train`, with a clock around each thing that it does beside training."""
    from fedsim.base import interpreter
    from fedsim.cli.main import main
    from fedsim.runtime import tensorflow_setup

    seconds = {}

    def clock(owner, method, name):
        inner = getattr(owner, method)

        def timed(*arguments, **options):
            started = time.perf_counter()
            result = inner(*arguments, **options)
            seconds[name] = seconds.get(name, 0) + time.perf_counter() - started
            return result

        setattr(owner, method, timed)

    interpreter.take_over()  # As the command does, which starts sooner and in less memory for it.
    tensorflow_setup.import_tensorflow(None)
    from fedsim.training import experiment, loop, trainer

    clock(loop, "run_rounds", "rounds")
    clock(experiment.Experiment, "_open_outputs", "opening files")
    clock(trainer.Trainer, "round", "training")
    clock(trainer.Trainer, "evaluate", "evaluating")
    with tempfile.TemporaryDirectory() as folder:
        where = [f"--flagfile={FLAGS}", f"--data={data}", f"--root_output_dir={folder}"]
        assert main(["train", "--exp_name=e", "--partition=iid", *where, *flags]) == 0
        print(json.dumps({"ended": time.time(), **seconds}), flush=True)
    os._exit(0)  # As the command does.


def fetch_mnist():
    from fedsim.base.errors import FedsimError
    from fedsim.data.datasets import downloading

    try:
        return downloading.fetch("mnist")
    except FedsimError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_status)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--job",
        nargs="?",
        type=Path,
        metavar="FOLDER",
        help="MNIST's files; by default those of --data=mnist",
    )
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--only", choices=["tff", "fedsim"], help="run one command once")
    args, flags = parser.parse_known_args()
    if args.only:
        return on_stock_tff(args.job) if args.only == "tff" else on_fedsim(args.job, flags)
    import pandas as pd
    from benchmarks import turns

    folder = args.job or fetch_mnist()  # The timed commands have no network, and a new cache.

    def timed(*options):
        started = time.time()
        run = turns.measure([sys.executable, sys.argv[0], "--job", folder, *options])
        return run | {"whole": run["ended"] - started}

    rows = []
    for _ in range(args.turns):
        with tempfile.TemporaryDirectory() as os.environ["FEDSIM_CACHE"]:
            unread = timed("--only=fedsim", "--total_rounds=1")["whole"]
            stock = timed("--only=tff")["whole"]
            cached = timed("--only=fedsim", "--total_rounds=1")["whole"]
            run = timed("--only=fedsim", "--total_rounds=200")
        records = run["rounds"] + run["opening files"] - run["training"] - run["evaluating"]
        rows.append(
            {
                "round 1, stock TFF (s)": stock,
                "round 1, fedsim (s)": cached,
                "round 1, ratio": cached / stock,
                "round 1 with an empty cache, ratio": unread / stock,
                "to 97% (s)": run["whole"],
                "share of training": run["training"] / run["whole"],
                "share of evaluation": run["evaluating"] / run["whole"],
                "share of results, checkpoints, models, progress": records / run["whole"],
            }
        )
    print(pd.DataFrame(rows).agg(["median", "min", "max"]).T.round(3).to_string())
