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


@pytest.mark.parametrize("command", ["train", "corpus build"])
def test_help_may_come_before_its_command(command, capsys):
    assert help_of(f"help {command}", capsys).startswith(f"usage: fedsim {command} ")


@pytest.mark.parametrize(
    "line, message",
    [
        ("--exp_name=e train", "A command must come before --exp_name"),
        ("train --total_rounds=1.5", "--total_rounds must be a whole number, not '1.5'."),
        ("train --client_learning_rate=0,1", "must be a finite number, not '0,1'."),
        ("train --resume=maybe", "--resume must be true or false, not 'maybe'."),
        ("train --lr=1", 'Did you mean "--client_learning_rate"?'),
        ("train --total-rounds=1", 'Did you mean "--total_rounds"?'),
        ("predict --experiment_name=e", 'Did you mean "--model"?'),
        ("sample --lr=1", "There is no flag --lr. See --help."),
        ("sample --client=a", "--client is not for sampling, which uses only the global model."),
    ],
)
def test_a_slip_gets_one_plain_message(line, message, capsys):
    assert main(line.split()) == 2
    [printed] = capsys.readouterr().err.splitlines()
    assert message in printed
