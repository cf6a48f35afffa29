"""What all tests share, and their layers.

- A test in one of the folders of `_WITHOUT_TENSORFLOW` neither starts TensorFlow nor may import it,
  unless it asks for the `runtime` fixture, as `train` does. Every other test is given that fixture.
- `-m quick` chooses the files and folders of `_QUICK`.
- `--slow` adds the cases that are marked `slow`, for which CI has no time.
"""

import gc
import os
import shutil
import socket
import sys
from pathlib import Path

import hypothesis
import pytest

import fedsim
from fedsim.cli.main import main
from fedsim.runtime.config import MachineConfig
from fedsim.runtime.startup import open_runtime
from fedsim.runtime.streams.native import library
from tests.support import QUICK_COMPILING

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # As a run sets it, before any test imports.

gc.set_threshold(50_000)  # Tracing makes millions of objects, and few of them are garbage.

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=50, database=None
)
hypothesis.settings.load_profile("seeded")


_WITHOUT_TENSORFLOW = (
    "base/",
    "cli/",
    "clock/",
    "data/",
    "hub/",
    "jobs/",
    "reporting/",
    "sweeps/",
    "windows/",
)
_QUICK = (
    "algorithms/aggregation/test_aggregation.py",
    "algorithms/aggregation/test_privacy.py",
    "algorithms/test_fedavg.py",
    "algorithms/test_papers.py",
    "algorithms/test_schedules.py",
    "base/",
    "cli/test_corpus.py",
    "cli/test_main.py",
    "cli/test_train.py",
    "clock/",
    "data/atomizers/",
    "data/building/",
    "data/partitions/",
    "data/readers/",
    "data/source/",
    "data/tables/",
    "data/test_division.py",
    "data/test_loading.py",
    "hub/",
    "jobs/test_template.py",
    "metrics/",
    "models/test_built_in.py",
    "models/test_language.py",
    "reporting/",
    "runtime/test_context.py",
    "sweeps/test_planning.py",
    "test_stored.py",
    "training/outputs/",
    "training/test_evaluator.py",
    "training/test_hook.py",
    "training/test_interrupts.py",
    "training/test_loop.py",
    "windows/",
)
_PROGRAMS = ("clang", "glslangValidator", "git", "ip", "etcd", "kube-apiserver")


def _missing_programs():
    """CI installs every program, so there a missing one fails its tests."""
    return [] if os.environ.get("CI") else [name for name in _PROGRAMS if not shutil.which(name)]


def _missing_instructions():
    """Not even CI can choose its processor."""
    return [] if library.processor_runs("avx512") else ["avx512"]


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="Also run the cases marked slow.")


def pytest_terminal_summary(terminalreporter):
    if missing := _missing_programs():
        terminalreporter.write_line(f"Not installed, so not tested: {', '.join(missing)}.")
    if missing := _missing_instructions():
        terminalreporter.write_line(f"Not in this processor, so not tested: {', '.join(missing)}.")


def _lies_in(item, places):
    return item.path.relative_to(Path(__file__).parent).as_posix().startswith(places)


def pytest_itemcollected(item):
    if _lies_in(item, _QUICK):
        item.add_marker("quick")


def pytest_collection_modifyitems(config, items):
    missing = {*_missing_programs(), *_missing_instructions()}
    left_out = [i for i in items if any(missing & set(m.args) for m in i.iter_markers("needs"))]
    if not config.getoption("slow"):
        left_out += [item for item in items if item.get_closest_marker("slow")]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and peers. A user's clone has none; CI must."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs the data in {folder}")
    return folder


@pytest.fixture(scope="session", autouse=True)
def session_cache(tmp_path_factory):
    """Keeps the tests' corpora out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FEDSIM_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def closed_mirror():
    """Points downloads, in child processes too, at a loopback port on which nothing listens."""
    with socket.socket() as held, pytest.MonkeyPatch.context() as patch:
        held.bind(("127.0.0.1", 0))
        patch.setenv("FEDSIM_MIRROR", f"http://127.0.0.1:{held.getsockname()[1]}")
        patch.setenv("no_proxy", "127.0.0.1,localhost")
        yield


@pytest.fixture(scope="session")
def compiled_programs(tmp_path_factory):
    """Many tests of lanes compile the same programs. Those that start a process compile anew."""
    import jax

    jax.config.update("jax_compilation_cache_dir", str(tmp_path_factory.mktemp("programs")))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


@pytest.fixture
def quick_compiling(monkeypatch):
    """Has XLA optimise less, for tests that compile many small programs and run them briefly."""
    import jax

    from fedsim.runtime.lanes.machine import Machine

    monkeypatch.setattr(
        Machine, "jit", lambda _, work: jax.jit(work, compiler_options=QUICK_COMPILING)
    )


@pytest.fixture
def cache(tmp_path_factory, monkeypatch):
    """An empty cache, for a test that looks at what is stored."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("FEDSIM_CACHE", str(folder))
    return folder


@pytest.fixture(scope="session")
def runtime(compiled_programs):
    """fedsim's runtime, opened before any test can start TensorFlow with other settings."""
    with open_runtime(MachineConfig(workers=2, device="cpu")) as context:
        yield context


@pytest.fixture(scope="module", autouse=True)
def runtime_for_the_upper_layer(request):
    # Once another file has imported TensorFlow, any test might start it with other settings.
    if "tensorflow" in sys.modules or not _lies_in(request.node, _WITHOUT_TENSORFLOW):
        request.getfixturevalue("runtime")


@pytest.fixture(autouse=True)
def no_tensorflow_in_the_lower_layer(request):
    """Makes its import fail, even if an earlier test has loaded it."""
    with pytest.MonkeyPatch.context() as patch:
        if _lies_in(request.node, _WITHOUT_TENSORFLOW) and "runtime" not in request.fixturenames:
            patch.setitem(sys.modules, "tensorflow", None)
        yield


@pytest.fixture
def cli(tmp_path, capsys):
    """Runs a command in this process on `tmp_path`. Returns what it printed."""

    def cli(*arguments, status=0):
        capsys.readouterr()
        found = main([*map(str, arguments), f"--root_output_dir={tmp_path}"])
        printed = "".join(capsys.readouterr())
        assert found == status, printed
        return printed

    return cli


@pytest.fixture
def train(tmp_path, runtime):
    """Runs an experiment named "e" in `tmp_path`, by default a small one on the digits."""

    def train(**options):
        defaults = {"experiment_name": "e", "root_output_dir": tmp_path, "model": "linear"}
        return fedsim.run(fedsim.RunConfig(**defaults | {"total_rounds": 3} | options), quiet=True)

    return train
