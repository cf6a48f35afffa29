"""Builds that overlap, fail or are killed, each in a process of its own."""

import contextlib
import signal
import subprocess
import sys

import pytest

from fedsim.cli.main import main

# A build that says when it has stored some rows, and then waits for a line.
PAUSING = """
import sys
from fedsim.cli.main import command
from fedsim.data.building.writer import Writer
add = Writer.add
Writer.add = lambda *arguments: (add(*arguments), print("paused", flush=True), input())
command()
"""
SMALL_DISK = """
import resource
from fedsim.cli.main import command
resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))
command()
"""


@pytest.fixture
def start(table, cache):
    path = table("x,y\n1,0\n2,1\n")
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with contextlib.ExitStack() as stack:

        def start(program=PAUSING):
            command = [sys.executable, "-c", program, "corpus", "build", path]
            process = stack.enter_context(subprocess.Popen(command, text=True, **pipes))
            stack.callback(process.kill)
            return process

        yield start


def left(cache):
    return [path.parent.name for name in ("corpora", "drafts") for path in cache.glob(f"{name}/*")]


def test_a_second_build_waits_for_the_first_and_reuses_it(start, cache):
    first = start()
    assert first.stdout.readline() == "paused\n"
    second = start()
    assert "Waiting for another process" in second.stderr.readline()
    assert main(["corpus", "list"]) == 0 and left(cache) == ["drafts"]
    built, reused = first.communicate("\n", timeout=60)[0], second.communicate(timeout=60)[0]
    assert built == reused == f"{next(cache.glob('corpora/*')).stem}\n"
    assert left(cache) == ["corpora"]


def test_an_interrupted_build_leaves_nothing(start, cache):
    process = start("import signal; signal.signal(2, signal.default_int_handler)" + PAUSING)
    process.stdout.readline()
    process.send_signal(signal.SIGINT)
    assert (process.wait(60), left(cache)) == (130, [])


def test_a_killed_build_leaves_no_corpus_and_its_draft_is_swept(start, cache):
    process = start()
    process.stdout.readline()
    process.kill()
    process.wait(60)
    assert left(cache) == ["drafts"]
    assert main(["corpus", "list"]) == 0 and left(cache) == []
    assert start().communicate("\n", timeout=60) and left(cache) == ["corpora"]


def test_a_full_disk_is_one_message_and_leaves_nothing(start, cache):
    process = start(SMALL_DISK)
    assert "Free some space" in process.communicate(timeout=60)[1]
    assert (process.returncode, left(cache)) == (2, [])
