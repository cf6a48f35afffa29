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
from typing import Any, NoReturn

from fedsim.base import files, interpreter
from fedsim.base.errors import FedsimError
from fedsim.runtime import tensorflow_setup
from fedsim.sweeps.worker import how_it_ended
from fedsim.training import interrupts, runner
from fedsim.training.config import RunConfig
from fedsim.training.layout import Layout
from fedsim.training.outputs import status
from fedsim.training.outputs.status import Status

_PR_SET_PDEATHSIG = 1


def serve(owner: int) -> None:
    interpreter.take_over()
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _end_group)
    _on_death_of(owner, signal.SIGHUP)
    replies = os.dup(1)
    os.dup2(2, 1)
    for line in sys.stdin:
        order = json.loads(line)
        tensorflow_setup.import_tensorflow(order["options"].get("memory_limit_mb"))
        for module in ("data.loading", "training.loop", *["sweeps.study"] * bool(order["trial"])):
            importlib.import_module(f"fedsim.{module}")
        os.write(replies, json.dumps(_in_a_fork(order, replies)).encode() + b"\n")
    _end_group()


def _end_group(*_: Any) -> None:
    os.killpg(0, signal.SIGKILL)


def _on_death_of(parent: int, number: int) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(number))
    if os.getppid() != parent:  # It has died already.
        os.kill(os.getpid(), number)


def _in_a_fork(order: dict[str, Any], replies: int) -> Status:
    worker = os.getpid()
    with tempfile.TemporaryFile(buffering=0) as answer:
        if not (child := os.fork()):
            _be_the_fork(order, worker, replies, answer.fileno())
        try:
            with interrupts.raised():
                code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        except KeyboardInterrupt:
            with contextlib.suppress(OSError):
                os.kill(child, signal.SIGTERM)
                os.waitpid(child, 0)
            _end_group()
        answer.seek(0)
        if text := answer.read():
            return Status(*json.loads(text))
    return Status("crashed", f"It {how_it_ended(code)}.")


def _be_the_fork(order: dict[str, Any], worker: int, replies: int, answer: int) -> NoReturn:
    try:
        _on_death_of(worker, signal.SIGKILL)
        os.close(replies)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        try:
            with interrupts.raised():
                ending = _train(order)
        except BaseException as error:
            ending = Status.of(error)
            is_bug = isinstance(error, Exception) and not isinstance(error, FedsimError)
            print(traceback.format_exc() if is_bug else f"fedsim: {error}", file=sys.stderr)
        os.write(answer, json.dumps(ending).encode())
        sys.stdout.flush()
    finally:
        os._exit(0)


def _train(order: dict[str, Any]) -> Status:
    os.chdir(order["folder"])
    config = RunConfig(**order["options"])
    layout = Layout.of(config.root_output_dir, config.experiment_name)
    log = layout.root / "logs" / f"{layout.name}.log"
    with files.writing(log):
        log.parent.mkdir(exist_ok=True)
        with log.open("ab") as file:
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)
    logging.getLogger("fedsim").addHandler(logging.StreamHandler())
    logging.getLogger("fedsim").propagate = False
    if config.workers:  # Else one client's independent operations would spread over every core.
        os.environ["TF_NUM_INTEROP_THREADS"] = str(config.workers)
    if order["trial"]:
        from fedsim.sweeps import study

        runner.run_or_prune(config, False, study.judge(**order["trial"]))
    else:
        runner.run(config)
    ending = status.read(layout)
    assert ending
    return ending
