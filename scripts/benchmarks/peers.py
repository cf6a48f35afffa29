"""Runs fedsim and its peers in turn, several times, and prints ratios of examples a second."""

import argparse
import json
import math
import os
import sys
import timeit
from pathlib import Path

import harness
import numpy as np
import resnet_workload
from benchmarks import chart, turns

FOLDER = Path(__file__).resolve().parents[1] / "peers"
SCRIPTS = {
    "tff": "tff_stock.py",
    "fedjax": "fedjax_peer.py",
    "pfl": "pfl_peer.py",
    "flower": "flower_peer.py",
}
WITHOUT_RESNET = ("tff", "flower")
# The scripts' defaults are their fastest settings. These workloads are faster on JAX 0.5.3.
ENVIRONMENTS = {
    ("fedjax", "cnn"): "fedjax-old",
    ("fedjax", "lstm"): "fedjax-old",
    ("fedjax", "resnet"): "fedjax-old",
}
RESNET_BLOCK_WEIGHTS = sum(
    math.prod(shape)
    for name, shape in resnet_workload.SHAPES.items()
    if name[0].isdigit() and name.endswith("kernel")
)
# The operations of an example's products: forward, by the weights, and by all inputs but the data.
FLOPS = {
    "mlp": 2 * (2 * 784 * 200 + 3 * 200 * (200 + 10)),
    "cnn": 2 * (2 * 26**2 * 9 * 32 + 3 * (24**2 * 288 * 64 + 128 * (9216 + 62))),
    "lstm": 2 * 3 * 80 * ((8 + 3 * 256) * 1024 + 256 * 90),
    "cohort": 2 * 2 * 784 * 10,
    "resnet": 2 * (2 * 12**2 * 147 * 64 + 3 * (6**2 * RESNET_BLOCK_WEIGHTS + 512 * 100)),
}


def large_matmul_rate():
    """NumPy's operations a second in float32, on all cores."""
    square = np.ones((3072, 3072), np.float32)
    seconds = timeit.repeat(lambda: square @ square, number=1, repeat=5)
    return 2 * len(square) ** 3 / np.median(seconds)


def command(peer, workload, environments):
    if peer == "fedsim":
        return [sys.executable, sys.argv[0], workload]
    environment = ENVIRONMENTS.get((peer, workload), peer)
    python = environments.absolute() / f".venv-{environment}/bin/python"
    return [python, FOLDER / SCRIPTS[peer], workload]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", nargs="*", choices=SCRIPTS, help="by default all four")
    parser.add_argument(
        "--workloads", nargs="+", choices=harness.WORKLOADS, default=harness.WORKLOADS
    )
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--environments", type=Path, default=Path(), help="holds .venv-PEER")
    parser.add_argument("--log", type=Path, default=Path(os.devnull), help="keeps runs, to resume")
    parser.add_argument("--chart", type=Path, help="a picture to write")
    args = parser.parse_args()
    commands = {
        (workload, peer): command(peer, workload, args.environments)
        for workload in args.workloads
        for peer in ["fedsim", *(args.peers or SCRIPTS)]
        if workload != "resnet" or peer not in WITHOUT_RESNET
    }
    for python, *_ in commands.values():
        if not Path(python).exists():
            parser.error(f"{python} is missing. Install it as docs/reference/performance.md says.")
    with args.log.open("a+", buffering=1) as log:
        log.seek(0)
        runs = [json.loads(line) for line in log]
        done = {(run["turn"], run["workload"], run["peer"]) for run in runs}
        for turn in range(args.turns):
            for (workload, peer), words in commands.items():
                if (turn, workload, peer) not in done:
                    rate = {"matmul_rate": large_matmul_rate()} if peer == "fedsim" else {}
                    run = turns.measure([*words, f"--rounds={args.rounds}"])
                    runs.append(run | rate | {"turn": turn})
                    print(json.dumps(runs[-1]), file=log)
    rates = [run["matmul_rate"] for run in runs if "matmul_rate" in run]
    table = turns.summarise(runs)
    limits = np.median(rates) / table.index.get_level_values("workload").map(FLOPS)
    print(table.assign(at_matmul_rate=limits.astype(int)).to_string())
    lowest, median, highest = np.percentile(rates, [0, 50, 100]) / 1e9
    print(f"Large products: {median:.0f} GFLOP/s ({lowest:.0f} to {highest:.0f})")
    if args.chart:
        chart.draw(runs, args.chart)
