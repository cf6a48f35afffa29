"""A worker process, as its owner sees it. The process itself runs `worker_process.py`.

Requests go to its standard input, and statuses come back, each as a line of JSON.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading

from fedsim.sweeps.request import RunRequest
from fedsim.training.outputs.status import Status

# Its arguments are the owner's process id, and then the owner's `sys.path`.
_PROGRAM = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    "from fedsim.sweeps import worker_process; worker_process.serve(int(sys.argv[1]))"
)


class Worker:
    """Trains one run at a time in another process.

    The process starts with the first request. It dies with the thread that made that request,
    however that thread ends.
    """

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._memory_limit_mb: int | None = None
        self._request_lock = threading.Lock()  # So that no request is sent after an interrupt.
        self._interrupted = False

    def run(self, request: RunRequest) -> Status:
        """Trains a run, and returns how it ended."""
        with self._request_lock:
            if self._interrupted:
                return Status("interrupted")
            process = self._process_for(request["options"].get("memory_limit_mb"))
            assert process.stdin and process.stdout
            with contextlib.suppress(BrokenPipeError):  # It has died, so there will be no reply.
                process.stdin.write(json.dumps(request).encode() + b"\n")
        reply = process.stdout.readline()
        if reply:
            return Status(*json.loads(reply))
        self.kill()
        return Status("crashed", f"Its worker {describe_exit(process.returncode)}.")

    def _process_for(self, memory_limit_mb: int | None) -> subprocess.Popen[bytes]:
        """Returns a live process. TensorFlow's import fixes the limit, so a new one restarts it."""
        process = self._process
        if process and process.poll() is None and memory_limit_mb == self._memory_limit_mb:
            return process
        self.kill()
        self._memory_limit_mb = memory_limit_mb
        self._process = subprocess.Popen(
            [sys.executable, "-c", _PROGRAM, str(os.getpid()), *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,  # Its group holds all that a run starts.
        )
        return self._process

    def interrupt(self) -> None:
        """Asks the process to save its run and end. The worker takes no further request."""
        with self._request_lock:
            self._interrupted = True
            process = self._process  # Another thread may clear the attribute.
            if process:
                process.terminate()
                # Python misses a signal that comes just as it starts to wait for a request.
                # The end of its input wakes it.
                assert process.stdin
                process.stdin.close()

    def wait(self) -> None:
        """Waits until the process has ended."""
        process = self._process  # Another thread may clear the attribute.
        if process:
            process.wait()

    def kill(self) -> None:
        """Ends the process at once, with all that it has started."""
        process = self._process
        self._process = None
        if process:
            # Leaving the block closes its pipes, and waits for it.
            with process, contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def describe_exit(return_code: int) -> str:
    """Says how a process ended. As in `subprocess`, a negative code is the number of a signal."""
    if return_code >= 0:
        return f"exited with status {return_code}"
    signal_number = -return_code
    description = f"was ended by signal {signal_number} ({signal.strsignal(signal_number)})"
    if signal_number == signal.SIGKILL:
        description += ", as when the machine runs out of memory (lower --jobs)"
    return description
