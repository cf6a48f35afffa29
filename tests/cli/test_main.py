"""The first things that a new user types, and their slips."""

from importlib import metadata

from fedsim.cli.main import main


def test_version_is_that_of_the_installed_distribution(capsys, monkeypatch):
    monkeypatch.setattr(metadata, "version", {"fedsim-tff": "1.2.3"}.get)
    assert main(["--version"]) == 0
    assert capsys.readouterr().out == "fedsim 1.2.3\n"
