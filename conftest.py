"""Keeps every test, and every process that a test starts, from downloading a published data set."""

import socket

import pytest


@pytest.fixture(scope="session", autouse=True)
def closed_mirror():
    """Points downloads at a loopback port that is held, but on which nothing listens."""
    with socket.socket() as held, pytest.MonkeyPatch.context() as patch:
        held.bind(("127.0.0.1", 0))
        patch.setenv("FEDSIM_MIRROR", f"http://127.0.0.1:{held.getsockname()[1]}")
        patch.setenv("no_proxy", "127.0.0.1,localhost")
        yield
