"""The example notebook, in a real kernel."""

import re

import nbclient
import nbformat
import psutil
from traitlets.config import Config

WARNS = """
digits = fedsim.RunConfig(experiment_name="dry", root_output_dir="runs", seed=1)
fedsim.grid(digits, {"seed": [0]}, dry_run=True);
"""
COUNTS_CHILDREN = "import psutil; len(psutil.Process().children())"


def text_of(cell, kind):
    outputs = [
        output for output in cell.outputs if kind in (output.output_type, output.get("name"))
    ]
    return [output.get("text") or output.data["text/plain"] for output in outputs]


def test_the_example_runs_and_shows_its_progress_in_place(pytestconfig, tmp_path, monkeypatch):
    book = nbformat.read(pytestconfig.rootpath / "docs/example.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in book.cells)
    book.cells += map(nbformat.v4.new_code_cell, (WARNS, COUNTS_CHILDREN))
    for variable in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(variable, str(tmp_path / "jupyter"))
    children = psutil.Process().children()
    nbclient.NotebookClient(
        book,
        timeout=280,
        resources={"metadata": {"path": tmp_path}},
        config=Config(KernelManager={"transport": "ipc", "ip": str(tmp_path / "k")}),
    ).execute()
    nbformat.write(book, tmp_path / "executed.ipynb")
    assert psutil.Process().children() == children

    def cell(words):
        return next(each for each in book.cells if "outputs" in each and words in each.source)

    run = cell("fedsim.run(")
    [progress] = text_of(run, "display_data")
    assert progress.startswith("round 15/15 |███")
    printed = "".join(text_of(run, "stdout"))
    assert '"sick" is the positive class' in printed and "round " not in printed
    table = run.outputs[-1].data["text/html"]
    assert "<th>auc</th>" in table and "<th>eval</th>" in table
    header, _, scores = (line.split() for line in progress.splitlines()[2:])
    assert float(scores[header.index("auc") - 2]) > 0.8

    grid = cell("fedsim.grid(")
    [endings] = text_of(grid, "display_data")
    assert len(re.findall(r"\[\d/4\] done", endings)) == 4
    assert "in this process" in "".join(text_of(grid, "stdout"))
    report = cell("fedsim.report(").outputs[-1].data["text/html"]
    assert "Test AUC" in report and "&lt;SignSteps&gt;" in report and "data:image/png" in report

    header, low_risk, high_risk = text_of(cell(".predict("), "execute_result")[0].splitlines()
    assert "probability/sick" in header and "healthy" in low_risk and "sick" in high_risk

    assert "--seed varies" in "".join(text_of(cell(WARNS), "stderr"))
    assert text_of(cell(COUNTS_CHILDREN), "execute_result") == ["0"]
    for each in book.cells:
        streams = [output.get("text", "") for output in each.get("outputs", ())]
        assert not re.search("[\r\x1b]|Traceback", "".join(streams))
