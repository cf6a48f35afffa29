"""Runs TFF's unchanged `build_weighted_fed_avg` on fedsim's runtime and on stock TFF, in turn."""

import harness  # First, because its clock starts on import.

# isort: split
import argparse
import sys

import workloads

import fedsim


def run_on_fedsim(args):
    """The peers' own script for stock TFF, but for the line that chooses the runtime."""
    fedsim.use_runtime()
    import tff_stock

    run = harness.Run("fedsim", argparse.Namespace(workload=args.only_fedsim, rounds=args.rounds))
    tff_stock.train(run, args.model, args.loop)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stock-process", action="store_true")
    parser.add_argument("--workloads", nargs="+", choices=workloads.SPECS, default=workloads.SPECS)
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--model", choices=["keras", "functional"], default="functional")
    parser.add_argument("--loop", choices=["reduce", "iterator"], default="iterator")
    parser.add_argument("--only-fedsim", choices=workloads.SPECS, help="run one workload once")
    args = parser.parse_args()
    if args.only_fedsim:
        run_on_fedsim(args)
        return
    from benchmarks import peers, turns

    options = [f"--{name}={getattr(args, name)}" for name in ("rounds", "model", "loop")]
    commands = [
        [sys.executable, sys.argv[0], "--stock-process", *options, "--only-fedsim"],
        [sys.executable, peers.FOLDER / peers.SCRIPTS["tff"], *options],
    ]
    runs = [
        turns.measure([*command, workload]) | {"turn": turn}
        for turn in range(args.turns)
        for workload in args.workloads
        for command in commands
    ]
    print(turns.summarise(runs).to_string())
