"""The first things that a new user types, and their slips."""

from importlib import metadata

import pytest

from fedsim.cli.main import main


def test_version_is_that_of_the_installed_distribution(capsys, monkeypatch):
    monkeypatch.setattr(metadata, "version", {"fedsim-tff": "1.2.3"}.get)
    assert main(["--version"]) == 0
    assert capsys.readouterr().out == "fedsim 1.2.3\n"


def help_of(line, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(line.split())
    return capsys.readouterr().out


def test_any_command_explains_one_flag(capsys):
    text = help_of("predict --help=data", capsys)
    assert text.startswith("  --data\n") and "  --output\n" not in text
