"""Downloads, from a server on loopback alone."""

import dataclasses
import gzip
import hashlib
import io
import os
import sys
import time
from concurrent import futures

import pytest

from fedsim.base.errors import InputError, is_transient
from fedsim.cli.main import main
from fedsim.data.datasets import downloading
from fedsim.data.datasets.catalog import DATASETS

NAME = "parkinsons"
FILE = "parkinsons_updrs.data"
CONTENT = b"0123456789" * 20_000


@pytest.fixture
def path(publish, cache):
    """Where the one file of a published set belongs."""
    publish(NAME, {FILE: CONTENT})
    return cache / "datasets" / NAME / FILE


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def refusal(path):
    """The error of a download that fails, which says what to put where and leaves nothing."""
    with pytest.raises(InputError) as caught:
        downloading.fetch(NAME)
    assert f"put this file into {path.parent} " in str(caught.value)
    assert str(caught.value).endswith(DATASETS[NAME].address + FILE)
    assert {file.name for file in path.parent.iterdir()} <= {".lock"}
    return caught.value


def test_a_file_is_downloaded_and_hashed_once(path, mirror, monkeypatch):
    assert downloading.fetch(NAME) == path.parent
    assert path.read_bytes() == CONTENT
    monkeypatch.setattr(downloading, "_is_published", None)
    downloading.fetch(NAME)
    assert mirror.requests == [f"/{NAME}/{FILE}"]


def test_without_a_mirror_the_publisher_is_asked(path, mirror, monkeypatch):
    on_loopback = dataclasses.replace(DATASETS[NAME], address=f"{mirror.address}/{NAME}/")
    monkeypatch.setitem(DATASETS, NAME, on_loopback)
    monkeypatch.delenv("FEDSIM_MIRROR")
    downloading.fetch(NAME)
    assert path.read_bytes() == CONTENT


def test_a_terminal_is_shown_a_progress_bar(path, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", Terminal())
    downloading.fetch(NAME)
    assert "/200k" in sys.stderr.getvalue()


def test_runs_that_start_together_download_once(path, mirror, capsys):
    mirror.before_answering = lambda: time.sleep(0.3)
    with futures.ThreadPoolExecutor(4) as threads:
        assert set(threads.map(downloading.fetch, [NAME] * 4)) == {path.parent}
    assert len(mirror.requests) == 1
    assert "Waiting for another process" in capsys.readouterr().err


@pytest.mark.parametrize("name", DATASETS)
def test_offline_the_command_says_which_files_to_put_where(name, cache, capsys):
    assert os.environ["FEDSIM_MIRROR"].startswith("http://127.0.0.1:")
    assert main(["corpus", "build", name]) == 2
    message = capsys.readouterr().err
    assert "does not answer" in message and f"into {cache / 'datasets' / name} " in message
    listed = [line.strip() for line in message.splitlines() if line.startswith("  ")]
    assert listed == [DATASETS[name].address + file.name for file in DATASETS[name].files]


def test_a_download_with_another_checksum_is_not_kept(path, mirror):
    mirror.files[f"/{NAME}/{FILE}"] = b"<html>Sign in to this network</html>"
    error = refusal(path)
    assert "does not have the published checksum" in str(error) and not is_transient(error)


def test_an_interrupted_download_is_not_kept_and_the_next_succeeds(path, mirror):
    mirror.hangs_up = True
    error = refusal(path)
    assert "interrupted" in str(error) and is_transient(error)
    mirror.hangs_up = False
    downloading.fetch(NAME)
    assert path.read_bytes() == CONTENT


@pytest.mark.parametrize(("status", "may_pass"), [(404, False), (429, True), (503, True)])
def test_a_servers_refusal_is_named(status, may_pass, path, mirror):
    mirror.status = status
    error = refusal(path)
    assert f"status {status}" in str(error) and is_transient(error) == may_pass


def test_a_full_disk_leaves_nothing(path):
    path.parent.mkdir(parents=True)
    path.with_name(f".{FILE}.partial").symlink_to("/dev/full")
    error = refusal(path)
    assert "Free some disk space" in str(error) and is_transient(error)


def test_what_a_killed_download_left_is_replaced(path):
    draft = path.with_name(f".{FILE}.partial")
    put(draft, b"half")
    downloading.fetch(NAME)
    assert path.read_bytes() == CONTENT and not draft.exists()


def test_a_cache_that_cannot_be_written_is_named(path, cache):
    (cache / "datasets").write_text("a file")
    with pytest.raises(InputError, match="Set FEDSIM_CACHE"):
        downloading.fetch(NAME)


def test_a_mirror_must_be_an_address(path, monkeypatch):
    monkeypatch.setenv("FEDSIM_MIRROR", "some/folder")
    assert "FEDSIM_MIRROR must be an address" in str(refusal(path))


def test_a_mirrors_password_is_not_printed(path, mirror, monkeypatch, capsys):
    monkeypatch.setenv("FEDSIM_MIRROR", mirror.address.replace("://", "://me:secret@"))
    mirror.status = 403
    printed = str(refusal(path)) + capsys.readouterr().err
    assert mirror.address in printed and "secret" not in printed


def test_a_file_put_by_hand_is_used(path, mirror):
    put(path, CONTENT)
    assert downloading.fetch(NAME) == path.parent
    assert mirror.requests == []


def test_a_file_that_has_changed_is_refused_and_left_alone(path):
    downloading.fetch(NAME)
    put(path, b"mine")
    with pytest.raises(InputError, match=r"does not have the published checksum.*Delete it"):
        downloading.fetch(NAME)
    assert path.read_bytes() == b"mine"


def test_a_copy_that_was_compressed_anew_is_judged_by_its_content(path, mirror, monkeypatch):
    (file,) = DATASETS[NAME].files
    file = file._replace(content_checksum=f"md5:{hashlib.md5(b'content').hexdigest()}")
    monkeypatch.setitem(DATASETS, NAME, dataclasses.replace(DATASETS[NAME], files=(file,)))
    for wrong in (gzip.compress(b"other"), gzip.compress(b"content")[:-9], b"content"):
        put(path, wrong)
        with pytest.raises(InputError, match="does not have the published checksum"):
            downloading.fetch(NAME)
    put(path, gzip.compress(b"content"))
    downloading.fetch(NAME)
    assert mirror.requests == []
