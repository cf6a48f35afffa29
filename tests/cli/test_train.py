import os
import re

import pytest

from fedsim.base.options import options_of
from fedsim.cli import flags, printing, topics
from fedsim.cli.main import main
from fedsim.training.config import RunConfig
from tests.support import fedsim, flags_of


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["--model=cnm"], "Choose from: linear, 2nn, cnn"),
        (["--client_optimiser=sgd"], 'Did you mean "--client_optimizer"?'),
        (["--client_beta_1=0.9"], "only with --client_optimizer=adam|yogi"),
        (["--dirichlet_alpha=1"], "only with --partition=dirichlet"),
        (["--runtime=tff", "--workers=2"], "--workers would be ignored"),
        (["--total_rounds=many"], "--total_rounds"),
        (["--client_learning_rate=nan"], "must be a finite number"),
        (["--client_batch_size=0"], "or -1 for the whole client"),
        (["--clients_per_round=101"], "at most 100"),
        (["--data=nowhere.csv"], "nowhere.csv"),
        (["--exp_name=a/b"], "not a plain file name"),
        (["--flagfile=nowhere"], "cannot read nowhere"),
        (["digits"], "is not a flag"),
    ],
)
def test_bad_flags_get_one_message_and_leave_nothing(arguments, message, tmp_path, capsys):
    assert main(["train", *flags_of(tmp_path / "out"), *arguments]) == 2
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("argument, status", [("--help", 0), ("--model=lstm", 2)])
def test_help_and_refusals_come_before_tensorflow_loads(argument, status, tmp_path):
    traced = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = fedsim("train", *flags_of(tmp_path), argument, env=traced)
    assert done.returncode == status
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "fedsim.cli.flags" in imported and "tensorflow" not in imported


def test_help_fits_a_screen_and_its_topics_hold_each_flag_once(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")

    def shown(*arguments):
        with pytest.raises(SystemExit):
            main(arguments)
        return capsys.readouterr().out

    assert len(shown("train", "--help").splitlines()) <= 30
    assert set(topics.COMMON) <= set(options_of(RunConfig))
    pages = [shown("train", f"--help={topic}") for topic in topics.by_topic()]
    found = re.findall(r"^  --(\w+)$", "".join(pages), re.MULTILINE)
    assert sorted(found) == sorted(options_of(RunConfig))
    assert shown("train", "--help=--lora_rank").startswith("  --lora_rank\n")
    assert "--axis\n" in shown("grid", "-h") and "--seed\n" not in shown("grid", "-h")
    assert main(["train", "--help=optimiser"]) == 2
    assert 'Did you mean "optimizers"' in capsys.readouterr().err


def test_help_explains_every_flag():
    text = printing.help_text(RunConfig, "usage", has_spec=True)
    options = options_of(RunConfig)
    assert "total_rounds" in options
    for name, declared in options.items():
        assert f"--{name}\n" in text and len(declared.help) > 15


@pytest.mark.parametrize(
    "text",
    [
        "--seed=3\n--model=cnn\n--nodropout\n",
        "\ufeff# A title\r\n\r\n  --seed = 3 \r\n--model 'cnn'\r\n--dropout=False",
        "--seed=1 \\\n--model=cnn \\\n--nodropout \\\n--seed=3",
    ],
)
def test_flagfiles_are_read_as_people_type_them(text, tmp_path):
    (tmp_path / "f").write_bytes(text.encode())
    config = flags.parse(RunConfig, [f"--flagfile={tmp_path / 'f'}", *flags_of("out")], "")
    assert (config.seed, config.model, config.dropout) == (3, "cnn", False)


def test_a_flagfile_that_includes_itself_is_refused(tmp_path, capsys):
    (tmp_path / "f").write_text(f"--flagfile={tmp_path / 'f'}")
    assert main(["train", f"--flagfile={tmp_path / 'f'}"]) == 2
    assert "include itself" in capsys.readouterr().err
