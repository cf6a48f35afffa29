import contextlib
import errno
import http.server
import json
import os
import sqlite3
import threading
import zipfile

import pytest
from kubernetes.config import kube_config

from fedsim.base import errors, files
from fedsim.jobs import cluster
from fedsim.training.layout import Layout
from fedsim.training.outputs import checkpoints

TRAIN = ["train", "--experiment_name=e", "--model=linear", "--total_rounds=1", "--resume"]


def test_a_held_lock_has_a_status_of_its_own_only_where_a_job_asks(cli, tmp_path, monkeypatch):
    with Layout.of(tmp_path, "e").locked():
        assert "Another process" in cli(*TRAIN, status=2)
        monkeypatch.setenv("FEDSIM_TEMPFAIL", "1")
        assert "Another process" in cli(*TRAIN, status=75)
    cli(*TRAIN, f"--data={tmp_path / 'absent.csv'}", status=2)


@pytest.mark.parametrize(
    "name, status", [("ENOSPC", 75), ("EDQUOT", 75), ("EIO", 75), ("ESTALE", 75), ("EACCES", 2)]
)
def test_a_failing_disk_is_told_from_a_wrong_place(name, status, cli, tmp_path, monkeypatch):
    def fail(*arguments, **options):
        raise OSError(getattr(errno, name), name)

    with pytest.raises(errors.InputError) as caught, files.writing(tmp_path):
        fail()
    assert isinstance(caught.value, errors.TransientError) == (status == 75)
    monkeypatch.setenv("FEDSIM_TEMPFAIL", "1")
    monkeypatch.setattr(os, "mkdir", fail)
    assert name in cli(*TRAIN, status=status)


@pytest.mark.parametrize(
    "statement, expected", [("CREATE TABLE t AS SELECT zeroblob(99999)", True), ("NO SQL", False)]
)
def test_a_full_database_is_transient_whatever_message_wraps_it(statement, expected):
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.execute("PRAGMA max_page_count = 2")
        with pytest.raises(sqlite3.Error) as caught:
            database.execute(statement)
    message = errors.InputError("Cannot write.")
    message.__cause__ = caught.value
    assert errors.is_transient(message) == expected


def test_checkpoints_on_a_failing_disk_are_not_called_damaged(tmp_path, monkeypatch):
    def fail(*arguments):
        raise OSError(errno.ESTALE, "Stale file handle")

    checkpoints.save(tmp_path, checkpoints.Checkpoint(1, [], b"", {}))
    monkeypatch.setattr(zipfile.ZipFile, "read", fail)
    with pytest.raises(errors.TransientError, match="Stale file handle"):
        checkpoints.load_newest(tmp_path)


def test_a_job_is_submitted_although_the_server_is_busy(tmp_path, monkeypatch):
    statuses = [201, 429, 404, 503, 201]  # The dry run, two looks for the Job and two submissions.

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response(statuses.pop(0))
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(b"{}")

        def do_POST(self):
            self.do_GET()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        settings = {
            "clusters": [{"name": "test", "cluster": {"server": address}}],
            "contexts": [{"name": "test", "context": {"cluster": "test"}}],
            "current-context": "test",
        }
        (tmp_path / "config").write_text(json.dumps(settings))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        # The client reads KUBECONFIG once, when it is imported.
        monkeypatch.setattr(kube_config, "KUBE_CONFIG_DEFAULT_LOCATION", str(tmp_path / "config"))
        monkeypatch.setattr(cluster, "_POLL_SECONDS", 0)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        job = {"metadata": {"name": "job"}}
        try:
            with cluster.connected(job, slots=1) as submit:
                submit(job, lambda: True).result()
        finally:
            server.shutdown()
    assert not statuses
