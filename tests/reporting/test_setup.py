"""The set-up paragraph, and the commands that repeat a report's runs."""

import shlex
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fedsim
from fedsim.base import keywords
from fedsim.cli import grid_flags
from fedsim.reporting.sections import setup
from fedsim.sweeps import grid, values
from fedsim.sweeps.config import GridConfig
from tests.reporting.folders import VALIDATION, analysis_of, write_run

METHODS = [
    {},
    {"algorithm": "fedprox", "proximal_strength": 0.1},
    {"algorithm": "fedadam"},
    {"algorithm": "fedadam", "server_learning_rate": 1.0},
    {"algorithm": "fedsgd"},
    {"algorithm": "scaffold", "client_weighting": "examples"},
    {"noise_multiplier": 1.0, "update_clip": 0.5},
    {"model": "my model.py:build", "model_arg": ["units=8", "widths=8,4"], "shuffle": False},
    {"class_weight": ["a=9", "b=1"], "total_rounds": 7},
]
PROBLEMS = [{"partition": "iid"}, {"partition": "dirichlet", "dirichlet_alpha": 0.1}]


def recorded(**options):
    """Returns the hyperparameters of a run with these options, much as it would record them."""
    shared = {"experiment_name": "", "root_output_dir": "", "data": "it's $HOME.csv"}
    config = fedsim.RunConfig(**shared | options | {"experiment_name": "e", "root_output_dir": "r"})
    found = config.effective()
    found |= keywords.as_hyperparameters("model_arg", found.pop("model_arg", ()))
    for name in (*shared.keys() - {"data"}, "resume"):
        del found[name]
    return {name: ",".join(x) or None if isinstance(x, tuple) else x for name, x in found.items()}


@settings(max_examples=15)
@given(
    st.sets(
        st.tuples(st.integers(0, len(METHODS) - 1), st.integers(0, 1), st.integers(0, 1)),
        min_size=1,
        max_size=8,
    )
)
def test_the_commands_make_just_the_runs_that_there_are(tmp_path_factory, cells):
    root = tmp_path_factory.mktemp("runs")
    runs = [recorded(**METHODS[m] | PROBLEMS[p], seed=seed) for m, p, seed in cells]
    for number, hparams in enumerate(runs):
        write_run(root, str(number), [0.1], **hparams)
    command, _ = setup.section(analysis_of(root)).setup.script.lines
    _, name, *arguments = shlex.split(command)
    options = grid_flags.parse(GridConfig, arguments, "", repeated=("axis", "together"))
    planned = grid.plan(options.config, values.parse_axes(options.config.axis), options.fixed)
    again = [recorded(**cell.options) for cell in planned]
    assert name == "grid" and len(again) == len(runs) and all(run in again for run in runs)


@pytest.fixture
def study(tmp_path):
    shared = {"model": "2nn", "num_clients": 50, "clients_per_round": 5, "update_clip": 2.0}
    for method in METHODS[:2]:
        for rate in (0.03, 0.1, 0.3):
            for seed in (0, 1):
                best = 0.3 if method else 0.1
                hparams = recorded(**shared | PROBLEMS[1] | method, client_learning_rate=rate)
                hparams |= {"seed": seed, "versions": "fedsim 9,TensorFlow 8", "total_rounds": 1}
                columns = {VALIDATION: [0, 0.5 * (rate == best)], "eval/num_examples": [1200] * 2}
                write_run(tmp_path, f"{best}-{rate}-{seed}", [0.1] * 2, columns=columns, **hparams)
    return tmp_path


def test_the_paragraph_says_what_the_runs_recorded(study):
    assert setup.section(analysis_of(study)).setup.paragraph.split(". ") == [
        "We train the 2NN model on it's $HOME.csv",
        "The examples are divided among 50 clients, with each client's mix of labels drawn from a "
        "symmetric Dirichlet distribution (\N{GREEK SMALL LETTER ALPHA} = 0.1)",
        "We hold out 1,200 examples for testing",
        "A run lasts 1 round, and is evaluated every round",
        "Each round draws 5 clients",
        "A client trains for 1 epoch of SGD, with a batch size of 20",
        "We compare FedAvg and FedProx (μ = 0.1)",
        "We set clipping norm = 2",
        "We tuned the client learning rate over {0.03, 0.1, 0.3}",
        "Each setting's best was chosen by validation accuracy over the last 10 rounds",
        "The chosen client learning rate is 0.1 for FedAvg; and 0.3 otherwise",
        "Each setting is run with the seeds 0 and 1",
        "The runs used fedsim 9 and TensorFlow 8.",
    ]


@pytest.mark.usefixtures("figures")
def test_names_stay_text_in_the_section_the_page_and_the_script(study):
    name = "<b>$(touch x)' \\input{y}"
    folder = fedsim.report(study, rename={"fedprox": name}).folder
    section = (folder / "section.tex").read_text()
    assert r"\input" not in section and r"\textbackslash{}input\{y\}" in section
    assert r"\label{tab:table}" in section and "{curves.pdf}" in section
    assert "<b>" not in (folder / "report.html").read_text()
    script = 'fedsim() { printf "%s\\n" "$@"; }; . ./repeat.sh'
    words = subprocess.check_output(["sh", "-c", script], cwd=folder, text=True).splitlines()
    assert {f"--rename=fedprox={name}", "--data=it's $HOME.csv"} <= set(words)
