"""Stock TFF's runtime, with a worker process that cannot outlive this one."""

import logging
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import grpc
import portpicker
import tensorflow_federated as tff

from fedsim.runtime.clients import Cohort
from fedsim.runtime.interface import Runtime

_log = logging.getLogger(__name__)

# TFF would start the worker itself, but leave it running. This asks Linux to kill it when its
# parent goes (PR_SET_PDEATHSIG), which holds even if the parent is killed with SIGKILL.
_LAUNCH = """
import ctypes, os, signal, sys
ctypes.CDLL(None).prctl(1, signal.SIGKILL)
if os.getppid() == int(sys.argv[1]):
    os.execv(sys.argv[2], sys.argv[2:])
"""
_SECONDS_TO_START = 60
_NO_SIZE_LIMIT = [("grpc.max_send_message_length", -1), ("grpc.max_receive_message_length", -1)]


class StockContext(Runtime):
    """Executes computations on the worker process that comes with TFF."""

    description = "stock TFF on the CPU"

    def __init__(self) -> None:
        _log.warning(
            "Stock TFF's worker listens on all network interfaces, without credentials, and runs "
            "what it is sent. Use --runtime=tff only on a machine that is closed to others."
        )
        port = portpicker.pick_unused_port()
        binary = Path(tff.__file__).parent / "data" / "worker_binary"
        self._channel = grpc.insecure_channel(f"127.0.0.1:{port}", _NO_SIZE_LIMIT)
        self._context = tff.framework.SyncExecutionContext(
            tff.framework.ResourceManagingExecutorFactory(self._connect),
            compiler_fn=tff.backends.native.desugar_and_transform_to_native,
            transform_args=tff.tensorflow.transform_args,
            transform_result=tff.tensorflow.transform_result,
        )
        self._worker = subprocess.Popen(
            [sys.executable, "-c", _LAUNCH, str(os.getpid()), binary, f"--port={port}"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C must reach the run first, so that it can save.
        )

    def _connect(self, cardinalities: Mapping[object, int]) -> tff.framework.RemoteExecutor:
        grpc.channel_ready_future(self._channel).result(timeout=_SECONDS_TO_START)
        executor = tff.framework.RemoteExecutor(tff.framework.RemoteExecutorGrpcStub(self._channel))
        executor.set_cardinalities({tff.CLIENTS: 0, **cardinalities})
        return executor

    def invoke(self, comp: tff.Computation, arg: object) -> Any:
        if isinstance(arg, tff.structure.Struct):  # Stock TFF takes clients only as a list.
            arg = tff.structure.Struct(
                (name, list(value) if isinstance(value, Cohort) else value)
                for name, value in tff.structure.iter_elements(arg)
            )
            arg = tff.types.type_to_py_container(arg, comp.type_signature.parameter)
        return self._context.invoke(comp, arg)

    def close(self) -> None:
        self._worker.kill()
        self._worker.wait()
