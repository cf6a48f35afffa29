"""Runs the second half's commands, each in a process of its own, and keeps what they print."""

import json
import os
import subprocess
import sys
import threading
from concurrent import futures
from pathlib import Path
from typing import NamedTuple


class Job(NamedTuple):
    name: str
    script: str
    arguments: list
    environment: dict | None = None
    python: str | Path = sys.executable


class Jobs:
    def __init__(self, log):
        self._log = log
        self._lock = threading.Lock()
        lines = log.read_text().splitlines() if log.exists() else []
        self.results = dict(map(json.loads, lines))  # The lines of JSON that each job printed.
        self.failed = []

    def run(self, jobs, at_once=1):
        with futures.ThreadPoolExecutor(at_once) as threads:
            list(threads.map(self._run, [job for job in jobs if job.name not in self.results]))

    def first(self, name):
        return self.results.get(name, [None])[0]

    def _run(self, job):
        command = [job.python, Path(__file__).with_name(job.script), *map(str, job.arguments)]
        environment = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
        environment |= {"JAX_ENABLE_COMPILATION_CACHE": "false"}  # A repeat must compile anew.
        environment |= job.environment or {}
        done = subprocess.run(command, capture_output=True, text=True, env=environment)
        found = [json.loads(line) for line in done.stdout.splitlines() if line.startswith('{"')]
        with self._lock:
            if done.returncode or not found:
                self.failed.append(job.name)
                print(f"Failed: {job.name}\n{done.stderr[-1500:]}", flush=True)
                return
            self.results[job.name] = found
            with self._log.open("a") as log:
                print(json.dumps([job.name, found]), file=log)
            print(f"Done: {job.name}", flush=True)
