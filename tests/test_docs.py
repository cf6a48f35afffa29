import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import fedsim
from fedsim.cli.main import main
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
    listed = re.findall(r"`(\w+)`", "".join(re.findall(r"^\| (.*?) \|", page, re.MULTILINE)))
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
    return tmp_path


SHORT = {"train": ["--total_rounds=2"], "grid": ["--total_rounds=2"]}
SHORT_TEXT = {"train": ["--total_rounds=1", "--rnn_size=8"], "sample": ["--min_samples=4"]}
# For each page, the flags that shorten its commands.
PAGES = {
    "README": SHORT,
    "docs/reference/aggregation": SHORT,
    "docs/reference/data": SHORT,
    "docs/reference/gpus": SHORT,
    "docs/how-to/grids": {"grid": ["--axis=client_learning_rate=0.1"], "sweep": ["--trials=2"]},
    "docs/reference/registry": {},
    "docs/reference/training": SHORT,
}
WITH_CLANG = {"docs/reference/specs": {}} | dict.fromkeys(
    ["docs/how-to/opencl", "docs/reference/sampling", "docs/how-to/source-code"], SHORT_TEXT
)


def follow(page, shorter, capsys):
    """Runs a page's commands, but those that need GitHub, and then its Python."""
    for file, text in re.findall(r"as `(\w+\.json)`:\s*```json\n(.*?)```", page, re.DOTALL):
        Path(file).write_text(text)
    commands = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).replace("\\\n", "")
    corpus_id = "ID"
    for line in re.findall(
        r"^(?:scripts/run )?fedsim (?!corpus fetch)(.*)", commands, re.MULTILINE
    ):
        arguments = shlex.split(re.sub(r"\bID\b", corpus_id, line), comments=True)
        status, printed = main(arguments + shorter.get(arguments[0], [])), capsys.readouterr()
        assert status == 0, printed.err
        if arguments[:2] == ["corpus", "build"]:
            corpus_id = printed.out.split()[-1]
    for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(code, {})


@pytest.mark.parametrize(
    "name", [*PAGES, *(pytest.param(n, marks=pytest.mark.needs("clang")) for n in WITH_CLANG)]
)
def test_a_pages_commands_run_as_written(name, pytestconfig, workplace, capsys):
    follow((pytestconfig.rootpath / f"{name}.md").read_text(), (PAGES | WITH_CLANG)[name], capsys)
    assert list(workplace.glob("runs/**/models/*/*.zip"))


def test_the_reports_page_runs_on_a_grid(pytestconfig, workplace, capsys):
    grid = ["grid", "--root_output_dir=runs", "--axis=client_learning_rate=0.1,0.2"]
    assert main(grid + SHORT["grid"]) == 0
    follow((pytestconfig.rootpath / "docs/reference/reports.md").read_text(), {}, capsys)
    assert (workplace / "runs/report/report.html").exists()


def test_the_flag_reference_is_what_the_flags_say(pytestconfig):
    script = pytestconfig.rootpath / "scripts/write_flag_reference"
    written = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert "`--client_learning_rate`" in written.stdout
    assert (pytestconfig.rootpath / "docs/reference/flags.md").read_text() == written.stdout, (
        f"Run {script}."
    )


def test_links_lead_to_a_file_and_a_heading(pytestconfig):
    root = pytestconfig.rootpath
    for page in [root / "README.md", *root.glob("docs/**/*.md")]:
        for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
                assert anchor in slugs, f"{page.name}: {path}#{anchor}"
