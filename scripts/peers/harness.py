"""Command line, clock, memory sampling and JSON output common to all peers.

Import it before any framework: `startup_s` counts from this import.
"""

import argparse
import contextlib
import json
import statistics
import threading
import time

import psutil
import resnet_workload
import workloads

_STARTED = time.perf_counter()
WORKLOADS = (*workloads.SPECS, "resnet")


def parser(description, has_resnet=False):
    """Returns a parser of the arguments that every peer takes."""
    result = argparse.ArgumentParser(description=description)
    result.add_argument("workload", choices=WORKLOADS if has_resnet else workloads.SPECS)
    result.add_argument("--rounds", type=int, default=6, help="at least 2")
    return result


def load(name):
    """Makes the data of one of `WORKLOADS`."""
    return resnet_workload.ResNetWorkload() if name == "resnet" else workloads.Workload(name)


def tree_rss_mb():
    """The resident memory of this process and all its descendants, in MiB."""
    me = psutil.Process()
    total = 0
    for process in [me, *me.children(recursive=True)]:
        with contextlib.suppress(psutil.Error):
            total += process.memory_info().rss
    return total / 2**20


def end_children():
    """Ends the descendants of this process and waits for them."""
    children = psutil.Process().children(recursive=True)
    for child in children:
        with contextlib.suppress(psutil.NoSuchProcess):
            child.kill()
    psutil.wait_procs(children, timeout=5)


class Run:
    """Call `begin()`, then `end_round()` after each round, then `report()`."""

    def __init__(self, peer, args, work=None):
        if args.rounds < 2:
            raise SystemExit("--rounds must be at least 2")
        self.peer = peer
        self.rounds = args.rounds
        self.seconds = []  # Of each round.
        before = time.perf_counter()
        self.work = work or load(args.workload)
        self._data_s = time.perf_counter() - before
        self._peak_mb = 0.0
        self._done = threading.Event()
        threading.Thread(target=self._watch_memory, daemon=True).start()

    def _watch_memory(self):
        while not self._done.wait(0.25):
            self._peak_mb = max(self._peak_mb, tree_rss_mb())

    def begin(self):
        """Starts the clock of the first round."""
        self._mark = time.perf_counter()
        self._startup_s = self._mark - _STARTED - self._data_s

    def end_round(self, get_weights):
        """Stops a round's clock; `get_weights()` is called outside of it."""
        self.seconds.append(time.perf_counter() - self._mark)
        if len(self.seconds) == 1:
            self._first_weights = get_weights()
        if len(self.seconds) == self.rounds:
            self._done.set()
            self._peak_mb = max(self._peak_mb, tree_rss_mb())
            self._last_weights = get_weights()
        self._mark = time.perf_counter()

    def report(self, loss_fn):
        """Prints the result; `loss_fn(weights, x, y)` is the mean loss."""
        later = self.seconds[1:]
        examples = sum(self.work.examples(r) for r in range(1, self.rounds))
        print("seconds per round:", *(f"{s:.3f}" for s in self.seconds))
        result = {
            "peer": self.peer,
            "workload": self.work.name,
            "startup_s": round(self._startup_s, 2),
            "first_round_s": round(self.seconds[0], 3),
            "round_s": round(statistics.median(later), 3),
            "examples_per_s": round(examples / sum(later), 1),
            "peak_rss_mb": round(self._peak_mb),
            "first_loss": round(float(loss_fn(self._first_weights, *self.work.probe)), 4),
            "last_loss": round(float(loss_fn(self._last_weights, *self.work.probe)), 4),
        }
        print(json.dumps(result), flush=True)
