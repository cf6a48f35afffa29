import sys

import pytest

from fedsim.base import user_code

FILES = {
    "m.py": "import numpy, importlib\nfrom parts.blocks import width\n"
    "def build():\n    import late\n    return width + importlib.import_module('named').more\n",
    "parts/__init__.py": "",
    "parts/blocks.py": "from . import sizes\nwidth = sizes.width\n",
    "parts/sizes.py": "from spaced.inner import base\nwidth = base + 1\n",
    "spaced/inner.py": "base = 1\n",
    "late.py": "",
    "named.py": "more = 10\n",
    "unused.py": "",
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def project(name, files=FILES):
        for file, text in files.items():
            (tmp_path / name / file).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name / file).write_text(text)
        return f"{tmp_path / name}/m.py:build"

    return project


@pytest.mark.parametrize("file", FILES)
def test_a_change_in_any_imported_file_is_noticed_wherever_they_lie(file, project):
    stored = user_code.digests("model", project("a"))
    commented = user_code.digests("model", project("b", FILES | {file: FILES[file] + "# A note"}))
    changed = user_code.digests("model", project("c", FILES | {file: FILES[file] + "x = 1"}))
    assert not user_code.differing(commented, stored)
    assert bool(user_code.differing(changed, stored)) == (file != "unused.py")


def test_what_was_stored_without_a_digest_of_imports_still_matches(project):
    found = user_code.digests("model", project("a"))
    assert len(found) == 2
    assert not user_code.differing(found, {"model_digest": found["model_digest"]})


def test_each_load_runs_the_modules_that_its_folder_holds_now(project):
    assert user_code.load("model", project("a"))() == 12
    assert user_code.load("model", project("b", FILES | {"spaced/inner.py": "base = 5"}))() == 16
    assert user_code.load("model", project("a"))() == 12
    assert user_code.load("model", project("a", FILES | {"named.py": "more = 200"}))() == 202


def test_a_module_that_is_not_watched_is_named(project, tmp_path, caplog):
    user_code.load("model", project("a"))
    assert not caplog.text
    code = f"import sys\nsys.path.append('{tmp_path}/b/lib')\nfrom hidden import build"
    user_code.load("model", project("b", {"m.py": code, "lib/hidden.py": "build = int"}))
    assert "lib/hidden.py, in which resuming and grids would not notice" in caplog.text
