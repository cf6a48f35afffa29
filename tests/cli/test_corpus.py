"""`fedsim corpus`, as a user types it."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fedsim.cli.corpus import COMMANDS
from fedsim.cli.main import main

ROOT = str(Path(__file__).resolve().parents[2])


@pytest.fixture
def corpus(capsys, cache, tmp_path, monkeypatch):
    """Runs a command beside `people`: two clients of one class each, and one with no rows."""
    monkeypatch.chdir(tmp_path)
    for split, rows in (
        ("train", {"a": "1,0\n1,0\n2,0\n", "b": "3,1\n", "c": ""}),
        ("test", {"a": "2,0\n9,0\n"}),
    ):
        (tmp_path / "people" / split).mkdir(parents=True)
        for client, text in rows.items():
            (tmp_path / "people" / split / f"{client}.csv").write_text("x,y\n" + text)

    def corpus(line, status=0):
        assert main(["corpus", *line.split()]) == status
        captured = capsys.readouterr()
        return captured.err if status else captured.out

    return corpus


def facts(output):
    return {line[:18].strip(): line[19:] for line in output.splitlines()}


def test_build_prints_only_the_id_which_list_shows_and_remove_takes(corpus, cache):
    assert corpus("list").startswith("No corpora")
    (name,) = corpus("build people").split()
    row = corpus("list").splitlines()[1].split()
    assert (row[0], *row[3:6]) == (name, "classification", "3", "6")
    corpus(f"show {name}")
    assert corpus(f"remove {name[:6]}") == f"Removed {name}.\n"
    assert not list(cache.rglob(f"{name}*"))


def test_show_counts_sizes_skew_empty_clients_and_duplicates(corpus):
    shown = facts(corpus("show people"))
    assert shown["train"] == "4 examples, 3 clients, 1 empty"
    assert shown["client sizes"] == "min 0, 10% 0, median 1, 90% 1, max 3"
    assert shown["label skew"].startswith("0.50")  # The mean of 1/4 and 3/4.
    assert shown["duplicates"].startswith("1 training inputs repeat another; 1 held-out")
    with Image.open(shown["plot"]) as plot:
        assert np.asarray(plot.convert("L")).std() > 20


def test_show_says_that_it_compares_texts_whole(corpus):
    shared = "to be or not to be " * 10
    Path("train.csv").write_text(f"client,text\na,{shared}one\na,{shared}two\nb,{shared}two\n")
    Path("test.csv").write_text(f"client,text\na,{shared}three\nb,{shared}one\n")
    shown = facts(corpus("show train.csv --test_data=test.csv --text_column=text"))
    assert shown["duplicates"] == (
        "1 training whole texts repeat another; 1 held-out whole texts are also in training"
    )


def test_show_follows_the_partition_flags(corpus, tmp_path):
    shown = facts(corpus("show --partition=shards --num_clients=20 --plot=plots/digits.svg"))
    assert "20 clients" in shown["train"] and float(shown["label skew"][:4]) > 0.7
    assert "<svg" in (tmp_path / "plots/digits.svg").read_text()


def test_list_names_a_damaged_corpus_and_remove_clears_it(corpus, cache):
    name = corpus("build people").strip()
    (cache / "corpora" / f"{name}.sqlite").write_text("damaged")
    assert f"fedsim corpus remove {name}" in corpus("list")
    corpus(f"remove {name}")
    assert corpus("list").startswith("No corpora")


def test_export_never_writes_over_a_file(corpus, tmp_path):
    assert "4 in train" in corpus("export people --output=a.sqlite")
    before = (tmp_path / "a.sqlite").read_bytes()
    assert "exists" in corpus("export --output=a.sqlite", 2)
    assert (tmp_path / "a.sqlite").read_bytes() == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.sqlite", "people"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("biuld people", 'Did you mean "build"'),
        ("build nowhere", '"nowhere" is no file or folder'),
        ("build people --partition=iid", "--partition is not stored"),
        ("build people --label_column=yy", 'Did you mean "y"'),
        ("show people --plot=a.bmp", "--plot must end in"),
        ("remove people", "No stored corpus has the id"),
        ("export people", "--output is required"),
        ("export people --output=a.txt", "sqlite"),
        ("export people --output=a.sqlite --reverse", "--reverse would be ignored"),
    ],
)
def test_a_slip_gets_a_message_that_names_it(line, message, corpus):
    assert message in corpus(line, 2).splitlines()[-1]


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["corpus", command, "--help"])
    assert capsys.readouterr().out.startswith(f"usage: fedsim corpus {command}")


def test_building_and_exporting_need_no_tensorflow(corpus):
    program = (
        "import sys; from fedsim.cli.main import main; "
        "sys.exit(main(sys.argv[1:]) or 'tensorflow' in sys.modules)"
    )
    command = [sys.executable, "-c", program, "corpus", "export", "people", "--output=a.db"]
    assert subprocess.run(command, env=os.environ | {"PYTHONPATH": ROOT}).returncode == 0


def test_show_and_export_take_several_labels(corpus):
    Path("a.csv").write_text("x,kind,cost\n" + "1,a,1.5\n2,b,3.5\n" * 10)
    shown = facts(corpus("show a.csv --label_column=kind,cost"))
    assert shown["task"] == "multi_output: kind (2 classes), cost (a number)"
    assert shown["targets"].startswith("cost: (value - 2.")
    assert "label float32 [2]" in corpus("export a.csv --label_column=kind,cost --output=a.sqlite")
