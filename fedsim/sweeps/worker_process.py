"""Inside a worker: it imports TensorFlow once, and forks for each run.

So every run starts from the state that `fedsim train` has, and whatever it leaks or breaks ends
with it. The worker itself never starts TensorFlow's runtime, whose threads a fork would lose.
"""

import contextlib
import ctypes
import importlib
import json
import logging
import os
import signal
import sys
import tempfile
import traceback
from typing import NoReturn

from fedsim.base import files, interpreter
from fedsim.base.errors import FedsimError
from fedsim.runtime import tensorflow_setup
from fedsim.sweeps import cells, in_process
from fedsim.sweeps.request import RunRequest
from fedsim.sweeps.worker import describe_exit
from fedsim.training import interrupts
from fedsim.training.config import RunConfig
from fedsim.training.layout import Layout
from fedsim.training.outputs.status import Status

_PR_SET_PDEATHSIG = 1  # Of Linux's prctl.
_STDIN = 0
_STDOUT = 1
_STDERR = 2


def serve(owner_pid: int) -> None:
    """Trains each request on standard input, and replies with its status on standard output."""
    interpreter.take_over()
    for signal_number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, _kill_process_group)
    _signal_on_parent_death(owner_pid, signal.SIGHUP)
    reply_fd = os.dup(_STDOUT)
    os.dup2(_STDERR, _STDOUT)  # Nothing that is printed may pass for a reply.
    for line in sys.stdin:
        request: RunRequest = json.loads(line)
        _import_before_forking(request)
        ending = _train_in_fork(request, reply_fd)
        os.write(reply_fd, json.dumps(ending).encode() + b"\n")
    _kill_process_group()


def _kill_process_group(*_signal_arguments: object) -> None:
    """Ends this worker, its fork, and whatever that has started."""
    os.killpg(0, signal.SIGKILL)


def _signal_on_parent_death(parent_pid: int, signal_number: int) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal_number))
    if os.getppid() != parent_pid:  # It has died already.
        os.kill(os.getpid(), signal_number)


def _import_before_forking(request: RunRequest) -> None:
    """Imports what is slow to import, so that no fork has to."""
    tensorflow_setup.import_tensorflow(request["options"].get("memory_limit_mb"))
    importlib.import_module("fedsim.data.loading")
    importlib.import_module("fedsim.training.experiment")
    if request["trial"]:
        importlib.import_module("fedsim.sweeps.study")


def _train_in_fork(request: RunRequest, reply_fd: int) -> Status:
    worker_pid = os.getpid()
    with tempfile.TemporaryFile(buffering=0) as status_file:
        fork_pid = os.fork()
        if fork_pid == 0:
            _fork_main(request, worker_pid, reply_fd, status_file.fileno())
        return_code = _wait_for_fork(fork_pid)
        status_file.seek(0)
        written = status_file.read()
    if written:
        return Status(*json.loads(written))
    return Status("crashed", f"It {describe_exit(return_code)}.")


def _wait_for_fork(fork_pid: int) -> int:
    """Returns the fork's return code. On an interrupt, the fork saves its run and all ends."""
    try:
        with interrupts.raised():
            _, wait_status = os.waitpid(fork_pid, 0)
    except KeyboardInterrupt:
        with contextlib.suppress(OSError):
            os.kill(fork_pid, signal.SIGTERM)
            os.waitpid(fork_pid, 0)
        _kill_process_group()
    return os.waitstatus_to_exitcode(wait_status)


def _fork_main(request: RunRequest, worker_pid: int, reply_fd: int, status_fd: int) -> NoReturn:
    """Trains the run, writes its status to `status_fd`, and ends the fork."""
    try:
        _signal_on_parent_death(worker_pid, signal.SIGKILL)
        os.close(reply_fd)
        os.dup2(os.open(os.devnull, os.O_RDONLY), _STDIN)
        try:
            with interrupts.raised():
                ending = _train(request)
        except BaseException as error:
            ending = Status.of(error)
            is_bug = isinstance(error, Exception) and not isinstance(error, FedsimError)
            print(traceback.format_exc() if is_bug else f"fedsim: {error}", file=sys.stderr)
        os.write(status_fd, json.dumps(ending).encode())
        sys.stdout.flush()
    finally:
        os._exit(0)


def _train(request: RunRequest) -> Status:
    os.chdir(request["working_dir"])
    config = RunConfig(**request["options"])
    layout = Layout.of(config.root_output_dir, config.experiment_name)
    _send_output_to_log(layout)
    if config.workers:  # Without this, one client's operations would spread over every core.
        os.environ["TF_NUM_INTEROP_THREADS"] = str(config.workers)
    return in_process.train(config, request["trial"], quiet=False)


def _send_output_to_log(layout: Layout) -> None:
    """Appends all that this process prints or logs to the run's file under logs/."""
    log_path = cells.log_path(layout)
    with files.writing(log_path):
        log_path.parent.mkdir(exist_ok=True)
        with log_path.open("ab") as file:
            os.dup2(file.fileno(), _STDOUT)
            os.dup2(file.fileno(), _STDERR)
    logger = logging.getLogger("fedsim")
    logger.addHandler(logging.StreamHandler())
    logger.propagate = False
