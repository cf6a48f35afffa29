import csv
import html.parser
import itertools
import subprocess
import sys
from pathlib import Path

import pytest

from fedsim.cli.main import main
from tests.reporting.folders import reaching, write_run

ROOT = Path(__file__).parents[2]

# Loads and reports a folder in a new interpreter, whose user has settings of their own.
GUEST = """
import sys
import matplotlib, pandas
from absl import flags
import fedsim
from fedsim.cli.main import main

def settings():
    options = pandas.describe_option("", False)
    return dict(matplotlib.rcParams.copy().items()), options, list(flags.FLAGS)

matplotlib.use("svg")
matplotlib.rcParams["font.size"] = 31
before = settings()
fedsim.load_results(sys.argv[1])
assert main(["report", *sys.argv[1:]]) == 0
assert settings() == before
assert not {"tensorflow", "matplotlib.pyplot"} & sys.modules.keys()
"""


def test_mcmahans_comparison_stands_beside_the_paper_and_the_interpreter_is_left_alone(tmp_path):
    rounds = {"iid": {0.03: 9, 0.1: 4, 0.3: 6}, "shards": {0.03: 30, 0.1: 20, 0.3: 12}}
    shared = {"model": "2nn", "clients_per_round": 10, "client_batch_size": 10}
    for partition, epochs, rate in itertools.product(rounds, (1, 2), (0.03, 0.1, 0.3)):
        own = {"partition": partition, "client_epochs_per_round": epochs, "target_accuracy": 0.97}
        curve = [0.5] * (rounds[partition][rate] // epochs) + [0.97]
        name = f"{partition}{epochs}{rate}"
        write_run(tmp_path, name, curve, client_learning_rate=rate, **own | shared)
    flag = "--reference=experiments/mcmahan_published.csv"
    done = subprocess.run(
        [sys.executable, "-c", GUEST, tmp_path, flag], capture_output=True, cwd=ROOT, timeout=200
    )
    assert (done.returncode, done.stderr) == (0, b"")
    assert b"grid's edge: it is the highest tried for Shards" in done.stdout
    with (tmp_path / "report" / "target.csv").open() as file:
        names = ("client_learning_rate", "rounds_to_target", "Published")
        assert [[row[name] for name in names] for row in csv.DictReader(file)] == [
            ["0.1", "4.0", "87.0"],
            ["0.1", "2.0", ""],
            ["0.3", "12.0", "664.0"],
            ["0.3", "6.0", ""],
        ]
    for name in ("curves", "heat_map", "target"):
        assert (tmp_path / "report" / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert b"/Type3" not in (tmp_path / "report" / f"{name}.pdf").read_bytes()


def test_users_text_stays_text_in_a_self_contained_page(tmp_path, capsys):
    texts = ("<script>alert(1)</script>", '_"><b>$\\nonsense{$ 名\x1b[2J')
    for index, text in enumerate(texts):
        write_run(tmp_path, f"<i>{index}", reaching(2), **{"<u>$^$": text})
    assert main(["report", f"--root_output_dir={tmp_path}"]) == 0
    printed = capsys.readouterr().out
    assert r"\x1b[2J" in printed and "\x1b" not in printed
    tags, data, parser = [], [], html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = data.append
    parser.feed((tmp_path / "report" / "report.html").read_text(encoding="utf-8"))
    assert not {tag for tag, _ in tags} & {"script", "b", "i", "u", "link"}
    assert {texts[0], "<i>0", "<u>$^$"} <= set(data)
    links = [a[name] for _, a in tags for name in ("src", "href") if name in a]
    assert {link.partition(",")[0].partition("-")[0] for link in links} == {
        "data:image/png;base64",
        "#section",
    }


def test_a_grid_that_has_barely_begun_is_reported(tmp_path, capsys):
    write_run(tmp_path, "a", [0.1], x=1, y=1, status="running", target_accuracy=0.9)
    write_run(tmp_path, "b", [], x=2, y=1, status="running", target_accuracy=0.9)
    write_run(tmp_path, "c", [], x=2, y=2, status="crashed", target_accuracy=0.9)
    (tmp_path / "d.status.json").write_text('{"format_version": 1, "status": "crashed"}')
    assert main(["report", str(tmp_path)]) == 0
    printed = capsys.readouterr().out
    assert "Runs not finished: 2 of 4" in printed
    assert "Runs that diverged or crashed: 2" in printed


def test_a_new_report_removes_only_the_old_ones_files(tmp_path):
    write_run(tmp_path, "a", reaching(2))
    arguments = ["report", str(tmp_path), f"--output_dir={tmp_path / 'paper'}"]
    assert main([*arguments, "--target=0.95"]) == 0
    assert (tmp_path / "paper" / "target.tex").exists()
    (tmp_path / "paper" / "comparison.tex").write_text("mine")
    assert main(arguments) == 0
    left = {path.stem for path in (tmp_path / "paper").glob("*.tex")}
    assert left == {"comparison", "runs", "section", "setup", "summary"}


def test_an_authors_own_file_is_not_replaced(tmp_path, capsys):
    write_run(tmp_path, "a", reaching(2))
    (tmp_path / "paper").mkdir()
    (tmp_path / "paper" / "setup.tex").write_text("mine")
    assert main(["report", str(tmp_path), f"--output_dir={tmp_path / 'paper'}"]) == 2
    assert "setup.tex is not from a report" in capsys.readouterr().err
    assert [path.read_text() for path in (tmp_path / "paper").iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--metric=eval/sparse_accuracy", 'Did you mean "eval/sparse_categorical_accuracy"'),
        ("--target=97", "write 0.97"),
        ("--best_of=seed", "These vary: rate"),
        ("--heat_map=rate", "two different axes"),
        ("--heat_map=rate,size", '"size" is not an axis'),
        ("--only=rat=1", 'Did you mean "rate"'),
        ("--baseline=rate=3", '"rate" takes: 1, 2'),
        ("--baseline=seed=0", "no other setting"),
        ("--candidate=rate=1", "Add --baseline"),
        ("--rows=rat", 'Did you mean "rate"'),
        ("--rows=rate,rate", "name rate twice"),
        ("--panels=seed", '"seed" is not an axis'),
        ("--curves_by=epsilon", "needs runs with privacy"),
        ("--run_value=best", "--validation_fraction"),
        ("--rename=rate", "takes OLD=NEW"),
        ("--rename=rat=Speed", 'Did you mean "rate"'),
        ("--rename=rate:1=2", 'would both be called "2"'),
        ("--order=3", 'no value "3"'),
        ("--reference=absent.csv", "No such file"),
    ],
)
def test_a_bad_flag_gets_a_message_and_nothing_is_written(tmp_path, capsys, flag, cause):
    for rate in (1, 2):
        write_run(tmp_path, str(rate), reaching(2), rate=rate)
    assert main(["report", str(tmp_path), flag]) == 2
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "report").exists()
