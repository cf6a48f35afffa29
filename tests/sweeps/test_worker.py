"""A worker process always ends when its owner asks."""

import subprocess
import threading

from fedsim.sweeps.worker import Worker


def test_an_idle_worker_ends_though_it_misses_the_signal(tmp_path, monkeypatch):
    monkeypatch.setattr(subprocess.Popen, "terminate", lambda _: None)
    refused = {"experiment_name": "e", "root_output_dir": "out", "total_rounds": -1}
    request = {"options": refused, "trial": None, "working_dir": str(tmp_path)}
    worker = Worker()
    try:
        assert "total_rounds" in worker.run(request).message
        worker.interrupt()
        waiting = threading.Thread(target=worker.wait)
        waiting.start()
        waiting.join(timeout=60)
        assert not waiting.is_alive()
        assert worker.run(request).status == "interrupted"
    finally:
        worker.kill()
