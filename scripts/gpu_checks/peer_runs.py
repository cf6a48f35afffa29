"""The command line and the output that the timed scripts share, and the turns that they take."""

import argparse
import contextlib
import fcntl
import importlib
import io
import json
import os

import workload
from settings import SETTINGS

harness = importlib.import_module("harness")  # It is on the path once `workload` is imported.

# Processes start and compile side by side, under a shared lock. Each is then timed alone.
_TURNS = None
if os.environ.get("FEDSIM_TURNS"):
    _TURNS = os.open(os.environ["FEDSIM_TURNS"], os.O_CREAT)
    fcntl.flock(_TURNS, fcntl.LOCK_SH)


class _Run(harness.Run):
    def end_round(self, get_weights):
        super().end_round(get_weights)
        if _TURNS and len(self.seconds) == 1:
            fcntl.flock(_TURNS, fcntl.LOCK_EX)
            self.begin()


def parse_arguments(peer, description):
    settings = list(SETTINGS[peer])
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("workloads", nargs="+", choices=workload.NAMES)
    parser.add_argument("--rounds", type=int, default=6, help="at least 2")
    parser.add_argument("--setting", choices=settings, default=settings[0])
    parser.add_argument("--precision", choices=["float32", "tf32"], default="float32")
    return parser.parse_args()


def new_run(peer, name, args):
    """Returns the harness's run. Its `startup_s` includes waiting, and earlier workloads."""
    return _Run(peer, args, workload.load(name))


def report(run, args, device, loss_fn, **more):
    """Prints the harness's report, with the setting, precision and device in its JSON line."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        run.report(loss_fn)
    *lines, result = printed.getvalue().splitlines()
    conditions = {"setting": args.setting, "precision": args.precision, "device": device}
    print(*lines, json.dumps(json.loads(result) | conditions | more), sep="\n", flush=True)
