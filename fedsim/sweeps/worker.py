"""A worker process, as its owner sees it. Orders and endings travel as lines of JSON."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
from typing import Any

from fedsim.training.outputs.status import Status

_START = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    "from fedsim.sweeps import worker_process; worker_process.serve(int(sys.argv[1]))"
)


class Worker:
    """Starts with its first order. It dies with the thread that gave that, however that ends."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._memory_limit: int | None = None
        self._starting, self._interrupted = threading.Lock(), False

    def run(self, order: dict[str, Any]) -> Status:
        with self._starting:
            if self._interrupted:
                return Status("interrupted")
            process = self._ready_for(order["options"].get("memory_limit_mb"))
        assert process.stdin and process.stdout
        with contextlib.suppress(BrokenPipeError):
            process.stdin.write(json.dumps(order).encode() + b"\n")
        if reply := process.stdout.readline():
            return Status(*json.loads(reply))
        self.kill()
        return Status("crashed", f"Its worker {how_it_ended(process.returncode)}.")

    def _ready_for(self, memory_limit: int | None) -> subprocess.Popen[bytes]:
        """The limit is fixed when TensorFlow is imported, so another needs a new process."""
        if (
            not self._process
            or self._process.poll() is not None
            or memory_limit != self._memory_limit
        ):
            self.kill()
            self._memory_limit = memory_limit
            self._process = subprocess.Popen(
                [sys.executable, "-c", _START, str(os.getpid()), *sys.path],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                bufsize=0,
                start_new_session=True,  # Its group holds all that a run starts.
            )
        return self._process

    def interrupt(self) -> None:
        """Asks it to save its run and end."""
        with self._starting:
            self._interrupted = True
            if self._process:
                self._process.terminate()

    def wait(self) -> None:
        if process := self._process:
            process.wait()

    def kill(self) -> None:
        process, self._process = self._process, None
        if process:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def how_it_ended(code: int) -> str:
    if code >= 0:
        return f"exited with status {code}"
    hint = ", as when the machine runs out of memory (lower --jobs)" * (-code == signal.SIGKILL)
    return f"was ended by signal {-code} ({signal.strsignal(-code)}){hint}"
