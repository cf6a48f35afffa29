"""Several processes of pfl that share one card."""

import contextlib
import datetime
import functools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from peer_runs import harness

_MEETING_FILE = "FEDSIM_PFL_MEETING_FILE"


@contextlib.contextmanager
def started(count):
    """Makes this process one of `count` that run the same command. Import pfl inside it."""
    if count == 1:
        yield
    elif _MEETING_FILE in os.environ:
        _use_gloo(count)
        yield
    else:
        with _others_running(count):
            _use_gloo(count)
            yield


@contextlib.contextmanager
def _others_running(count):
    with tempfile.TemporaryDirectory() as folder:
        os.environ[_MEETING_FILE] = str(Path(folder, "meeting"))
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        os.environ["PFL_WORKER_ADDRESSES"] = ",".join(["127.0.0.1"] * count)  # pfl counts them.
        os.environ["PFL_WORKER_RANK"] = "0"
        try:
            workers = [
                subprocess.Popen(
                    [sys.executable, *sys.argv],
                    stdout=subprocess.DEVNULL,
                    env={**os.environ, "PFL_WORKER_RANK": str(rank)},
                )
                for rank in range(1, count)
            ]
            yield
            for worker in workers:
                worker.wait()
        except BaseException:
            harness.end_children()
            raise


def _use_gloo(count):
    """Overrides pfl's choice of NCCL, which refuses two processes on one card.

    The processes meet in a file, because PyTorch's server for that listens on every interface.
    """
    torch.set_num_threads(max(1, len(os.sched_getaffinity(0)) // count))
    start_group = functools.partial(
        torch.distributed.init_process_group,
        "gloo",
        init_method=Path(os.environ[_MEETING_FILE]).as_uri(),
        timeout=datetime.timedelta(minutes=2),
    )

    def init_process_group(backend, init_method, rank, world_size):
        start_group(rank=rank, world_size=world_size)

    torch.distributed.init_process_group = init_process_group
