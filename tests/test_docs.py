import pickle
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import fedsim
from fedsim.cli.main import main
from fedsim.data.datasets.catalog import DATASETS
from tests.support import write_texts


def test_the_python_pages_run_as_written_and_list_the_public_names(pytestconfig, tmp_path):
    page = (pytestconfig.rootpath / "docs/reference/python.md").read_text()
    moving = (pytestconfig.rootpath / "docs/how-to/tff-programs.md").read_text()
    code = "\n".join(re.findall(r"```python\n(.*?)```", page + moving, re.DOTALL))
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, cwd=tmp_path
    )
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    assert "eval/sparse_categorical_accuracy" in done.stdout and done.stdout.endswith("100\n3.0\n")
    introduction = page.partition("\n## ")[0]
    first_column = re.findall(r"^\| (.*?) \|", introduction, re.MULTILINE)
    listed = re.findall(r"`(\w+)`", "".join(first_column))
    assert sorted(listed) == sorted(fedsim.__all__)


@pytest.fixture
def workplace(pytestconfig, tmp_path, monkeypatch):
    """A working folder with the files that the pages speak of."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "experiments").symlink_to(pytestconfig.rootpath / "experiments")
    kernel = "kernel void fill(global int *out) {{ out[{}] = {}; }}"
    kernels = {f"r{i}": [kernel.format(i, n) for n in range(4)] for i in range(5)}
    write_texts(tmp_path / "repositories", kernels, ".cl")
    rows = (f"h{i % 4},{20 + i},{['well', 'ill'][i > 30]}" for i in range(60))
    (tmp_path / "visits.csv").write_text("\n".join(["hospital,age,outcome", *rows]))
    # A path that exists wins over a data set's name, so with these folders nothing is downloaded.
    stand_in = "x,label\n" + "".join(f"{i},{i % 2}\n" for i in range(60))
    for name in DATASETS:
        (tmp_path / name).mkdir()
        (tmp_path / name / "examples.csv").write_text(stand_in)
    return tmp_path


SHORT = {"train": ["--total_rounds=2"], "grid": ["--total_rounds=2"]}
SHORT_TEXT = {"train": ["--total_rounds=1", "--rnn_size=8"], "sample": ["--min_samples=4"]}
# For each page, the flags that shorten its commands.
PAGES = {
    "README": SHORT,
    "docs/reference/aggregation": SHORT,
    "docs/reference/clock": SHORT,
    "docs/reference/data": SHORT,
    "docs/reference/gpus": SHORT,
    "docs/how-to/grids": {"grid": ["--axis=client_learning_rate=0.1"], "sweep": ["--trials=2"]},
    "docs/reference/metrics": SHORT,
    "docs/how-to/predict": SHORT,
    "docs/reference/registry": {},
    "docs/reference/training": SHORT,
}
WITH_CLANG = {"docs/reference/specs": {}} | dict.fromkeys(
    ["docs/how-to/opencl", "docs/reference/sampling", "docs/reference/source-code"], SHORT_TEXT
)


FILE_TO_SAVE = re.compile(r"\sas\s`(\w+\.\w+)`:\s*```\w+\n(.*?)```", re.DOTALL)


def commands_of(page, program):
    """Returns the rest of each line in a page's shell blocks that starts with `program`."""
    shell = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).replace("\\\n", "")
    return re.findall(rf"^(?:scripts/run )?{program} (.*)", shell, re.MULTILINE)


def follow(page, shorter, capsys):
    """Saves a page's files, and runs its scripts, its commands and then its other Python.

    `shorter` has the flags to add to each kind of command. Commands that need GitHub are left out.
    Returns what the commands printed.
    """
    for file, text in FILE_TO_SAVE.findall(page):
        Path(file).write_text(text)
    for script in commands_of(page, "python"):
        runpy.run_path(script)

    corpus_id = "ID"
    output = ""
    for line in commands_of(page, "fedsim"):
        if line.startswith(("corpus fetch", "--help")):
            continue
        arguments = shlex.split(re.sub(r"\bID\b", corpus_id, line), comments=True)
        status = main(arguments + shorter.get(arguments[0], []))
        printed = capsys.readouterr()
        assert status == 0, printed.err
        output += printed.out
        if arguments[:2] == ["corpus", "build"]:
            corpus_id = printed.out.split()[-1]

    for code in re.findall(r"```python\n(.*?)```", FILE_TO_SAVE.sub("", page), re.DOTALL):
        exec(code, {})
    return output


@pytest.mark.parametrize(
    "name", [*PAGES, *(pytest.param(n, marks=pytest.mark.needs("clang")) for n in WITH_CLANG)]
)
def test_a_pages_commands_run_as_written(name, pytestconfig, workplace, capsys):
    follow((pytestconfig.rootpath / f"{name}.md").read_text(), (PAGES | WITH_CLANG)[name], capsys)
    assert list(workplace.glob("runs/**/models/*/*.zip"))


def test_the_tutorial_runs_and_shows_what_fedsim_prints(pytestconfig, workplace, capsys):
    page = (pytestconfig.rootpath / "docs/tutorial.md").read_text()
    # Both grids become the same two cells, so the second finds them finished and starts no worker.
    two_cells = ["algorithm=fedavg,scaffold", "seed=0", "client_learning_rate=0.1"]
    shorter = SHORT | {"grid": SHORT["grid"] + [f"--axis={axis}" for axis in two_cells]}
    output = follow(page, shorter, capsys)
    assert (workplace / "runs/compare/report/comparison.csv").exists()

    # The lines that describe the data do not depend on the processor or on the number of rounds.
    shown = re.findall(
        r"^(?:train|test|client sizes|label skew|20 clients)\b.*", page, re.MULTILINE
    )
    assert len(shown) == 5
    assert set(shown) <= set(output.splitlines())

    cells = []
    for line in commands_of(page, "fedsim grid"):
        assert main(["grid", *shlex.split(line), "--root_output_dir=whole", "--dry_run"]) == 0
        cells.append(capsys.readouterr().out.count("fedsim train"))
    assert cells == [15, 60]


def test_the_reports_page_runs_on_a_grid(pytestconfig, workplace, capsys):
    grid = ["grid", "--root_output_dir=runs", "--axis=client_learning_rate=0.1,0.2"]
    assert main(grid + SHORT["grid"]) == 0
    follow((pytestconfig.rootpath / "docs/reference/reports.md").read_text(), {}, capsys)
    assert (workplace / "runs/report/report.html").exists()


def test_fedscales_traces_are_converted_in_their_own_units(pytestconfig, workplace, capsys):
    device = {"computation": 20.0, "communication": 8000.0}
    trace = {"active": [0, 5000], "inactive": [1000, 6000], "finish_time": 500_000}
    (workplace / "client_device_capacity").write_bytes(pickle.dumps({1: device}))
    (workplace / "client_behave_trace").write_bytes(pickle.dumps({1: trace}))
    follow((pytestconfig.rootpath / "docs/how-to/fedscale-traces.md").read_text(), SHORT, capsys)
    assert "99,0.06,1024000.0,1024000.0" in (workplace / "profiles.csv").read_text()
    assert "99,505000,506000" in (workplace / "availability.csv").read_text()


def test_the_flag_reference_is_what_the_flags_say(pytestconfig):
    script = pytestconfig.rootpath / "scripts/write_flag_reference"
    written = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert "`--client_learning_rate`" in written.stdout
    assert (pytestconfig.rootpath / "docs/reference/flags.md").read_text() == written.stdout, (
        f"Run {script}."
    )


def test_links_lead_to_a_file_and_a_heading(pytestconfig):
    root = pytestconfig.rootpath
    checked = set()
    for page in [*root.glob("*.md"), *root.glob("docs/**/*.md")]:
        for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            checked.add(page.name)
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
                assert anchor in slugs, f"{page.name}: {path}#{anchor}"
    assert {"README.md", "tutorial.md"} <= checked


def test_the_readme_links_to_every_page(pytestconfig):
    root = pytestconfig.rootpath
    pages = {page.relative_to(root).as_posix() for page in root.glob("docs/**/*.md")}
    assert set(re.findall(r"\]\((docs/[\w/-]+\.md)", (root / "README.md").read_text())) == pages
