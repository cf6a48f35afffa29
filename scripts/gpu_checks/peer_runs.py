"""The command line and the output that on_fedjax.py and on_pfl.py share."""

import argparse
import contextlib
import importlib
import io
import json

import workload
from settings import SETTINGS

harness = importlib.import_module("harness")  # It is on the path once `workload` is imported.


def parse_arguments(peer, description):
    settings = list(SETTINGS[peer])
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("workloads", nargs="+", choices=workload.NAMES)
    parser.add_argument("--rounds", type=int, default=6, help="at least 2")
    parser.add_argument("--setting", choices=settings, default=settings[0])
    parser.add_argument("--precision", choices=["float32", "tf32"], default="float32")
    return parser.parse_args()


def new_run(peer, name, args):
    """Returns the harness's run. Its `startup_s` includes any earlier workloads of the process."""
    return harness.Run(peer, argparse.Namespace(workload=name, rounds=args.rounds))


def report(run, args, device, loss_fn):
    """Prints the harness's report, with the setting, precision and device in its JSON line."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        run.report(loss_fn)
    *lines, result = printed.getvalue().splitlines()
    conditions = {"setting": args.setting, "precision": args.precision, "device": device}
    print(*lines, json.dumps(json.loads(result) | conditions), sep="\n", flush=True)
