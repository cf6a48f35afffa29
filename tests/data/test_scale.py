import json
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parents[2] / "scripts/measure_corpus_scale"


@pytest.mark.slow
def test_the_scale_script_builds_what_it_reports_and_keeps_it(tmp_path, monkeypatch, load):
    command = [sys.executable, SCRIPT, "--clients", "300", "--keep", tmp_path]
    report = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    assert (report["clients"], report["rows"]) == (300, 3000)
    (file,) = tmp_path.glob("cache/corpora/*")
    monkeypatch.setenv("FEDSIM_CACHE", str(tmp_path / "cache"))
    assert load(file.stem).train.sizes.tolist() == [9] * 300
