"""`fedsim grid --tune`, and reports on searches. Runs are made up in place of being trained."""

import contextlib
import math
import shlex
from concurrent import futures

import pytest

import fedsim
from fedsim.cli.main import main
from fedsim.data.loading import load_corpus
from fedsim.reporting import commands, tuning_warnings
from fedsim.reporting.sections import main_table, run_list
from fedsim.sweeps import pools, values
from fedsim.training import resuming
from fedsim.training.config import hyperparameters, resolve
from fedsim.training.layout import Layout
from fedsim.training.outputs import hparams_file, hparams_tab, results, status
from tests.reporting.folders import ACCURACY, VALIDATION, analysis_of, records

BEST_RATES = {"fedavg": 0.1, "scaffold": 0.9, "moon": 1e-9}
GRID = ["--total_rounds=2", "--validation_fraction=0.1", "--tune=client_learning_rate"]
GRID += ["--axis=client_learning_rate=0.03,0.1,0.3", "--axis=seed=5,6,7"]


class Trainer:
    """A run's validation accuracy peaks at its algorithm's best rate, and with the seed 5."""

    def __init__(self):
        self.trained = []
        self.failure = lambda config: None

    def rows(self, config):
        miss = abs(math.log10(config.client_learning_rate / BEST_RATES[config.algorithm]))
        validation = (0.9 if config.seed == 5 else 0.5) - miss / 20
        scores = {VALIDATION: validation, ACCURACY: 1 - validation, "validation/loss": validation}
        return [{"round_num": n, **scores} for n in range(config.total_rounds + 1)]

    def submit(self, request):
        config = fedsim.RunConfig(**request["options"])
        corpus = load_corpus(config)
        config = resolve(config, corpus)
        layout = Layout.of(config.root_output_dir, config.experiment_name)
        ending = status.Status(self.failure(config) or "done")
        layout.root.mkdir(exist_ok=True)
        digests = resuming.digests(config, corpus)
        hparams_file.write(layout, hyperparameters(config, corpus) | digests)
        results.ResultsFile(layout.results, self.rows(config))
        status.record(layout, ending)
        self.trained.append((config.algorithm, config.client_learning_rate, config.seed))
        future = futures.Future()
        future.set_result(ending)
        return future

    def take(self):
        taken, self.trained = self.trained, []
        return taken


@pytest.fixture
def trainer(monkeypatch):
    made = Trainer()
    pool = pools.Pool(made.submit, max_running=1, cores_per_run=None)
    monkeypatch.setattr(pools, "open_pool", lambda *_: contextlib.nullcontext(pool))
    monkeypatch.setattr(hparams_tab, "declare", lambda *_: None)
    return made


def test_the_edge_is_extended_the_best_is_repeated_and_the_report_agrees(
    command, trainer, tmp_path, monkeypatch
):
    status, printed = command("grid", *GRID, "--axis=algorithm=fedavg,scaffold")
    assert status == 0 and "That took 12 runs" in printed and "would take 24" in printed
    trained = trainer.take()
    assert trained[6:] == [
        ("scaffold", 0.9, 5),
        ("scaffold", 2.7, 5),
        *(("fedavg", 0.1, seed) for seed in (6, 7)),
        *(("scaffold", 0.9, seed) for seed in (6, 7)),
    ]
    assert command("grid", *GRID, "--axis=algorithm=fedavg,scaffold")[0] == 0
    assert trainer.take() == []

    # The winners' means over three seeds are below the others' single runs, and their loss above.
    for options in ({}, {"metrics": "validation/loss", "last_rounds": 1}):
        analysis = analysis_of(tmp_path / "out", **options)
        assert [each.values["client_learning_rate"] for each in analysis.shown] == [0.1, 0.9]
        assert not tuning_warnings.warnings(analysis)
    [table] = main_table.section(analysis).tables
    assert [row["seeds"] for row in records(table)] == ["3", "3"] and "seed 5" in table.caption

    monkeypatch.chdir(tmp_path)
    assert main(shlex.split(commands.script(analysis).lines[0])[1:]) == 0
    assert trainer.take() == trained and (tmp_path / "out_again").exists()


def test_the_budget_ends_an_extension_and_a_larger_one_goes_on(command, trainer, tmp_path, caplog):
    assert command("grid", *GRID, "--algorithm=moon", "--tune_budget=1")[0] == 0
    assert trainer.take()[3:] == [("moon", 0.009, seed) for seed in (5, 6, 7)]
    assert "is the lowest tried. Raise --tune_budget" in caplog.text
    assert command("grid", *GRID, "--algorithm=moon", "--tune_budget=2")[0] == 0
    assert trainer.take() == [("moon", 0.0027, seed) for seed in (5, 6, 7)]
    [shown] = analysis_of(tmp_path / "out").shown
    assert shown.values == {"client_learning_rate": 0.0027}

    assert command("grid", *GRID, "--algorithm=moon", "--tune_budget=0")[0] == 0
    assert "are not those shown" in tuning_warnings.warnings(analysis_of(tmp_path / "out"))[-1]


def test_overwriting_also_removes_the_runs_of_an_extension(command, trainer, tmp_path):
    command("grid", *GRID, "--algorithm=moon", "--tune_budget=1")
    command("grid", *GRID, "--algorithm=fedavg", "--overwrite")
    assert [run.hparams["algorithm"] for run in analysis_of(tmp_path / "out").runs] == [
        "fedavg"
    ] * 5


def test_nothing_is_chosen_while_a_candidate_has_crashed(command, trainer):
    trainer.failure = lambda config: config.client_learning_rate == 0.1 and "crashed"
    assert command("grid", *GRID)[0] == 1 and len(trainer.take()) == 3
    trainer.failure = lambda config: None
    assert command("grid", *GRID)[0] == 0
    assert trainer.take() == [("fedavg", 0.1, seed) for seed in (5, 6, 7)]


def test_if_every_rate_diverges_lower_ones_are_tried(command, trainer):
    trainer.failure = lambda config: config.client_learning_rate > 0.01 and "diverged"
    assert command("grid", *GRID)[0] == 0
    assert [run[1:] for run in trainer.take()[3:]] == [
        (0.009, 5),
        (0.0027, 5),
        (0.009, 6),
        (0.009, 7),
    ]


def test_a_diverged_setting_without_the_tuned_rate_is_not_extended(command, trainer, caplog):
    trainer.rows = lambda config: [{"round_num": n, VALIDATION: 0.5, ACCURACY: 0.5} for n in (0, 2)]
    trainer.failure = lambda config: config.algorithm == "local_only" and "diverged"
    axes = ["--axis=server_learning_rate=0.5,1", "--axis=algorithm=fedavg,local_only"]
    assert command("grid", *GRID[:2], *axes, "--tune=server_learning_rate")[0] == 0
    assert [algorithm for algorithm, _, _ in trainer.take()].count("local_only") == 1
    assert "algorithm=local_only: every run diverged" in caplog.text


def test_two_axes_are_extended_a_whole_line_at_a_time(trainer, tmp_path):
    config = fedsim.RunConfig(
        experiment_name="g", root_output_dir=tmp_path, total_rounds=1, validation_fraction=0.1
    )
    axes = {"client_learning_rate": [0.01, 0.1], "client_batch_size": [10, 20]}
    found = fedsim.grid(config, axes, tune=list(axes), quiet=True)
    # The batch size makes no difference, so it has no edge to extend.
    cells = set(zip(found["client_learning_rate"], found["client_batch_size"], strict=True))
    assert cells == {(rate, size) for rate in (0.01, 0.1, 1) for size in (10, 20)}


def test_a_target_tunes_by_the_rounds_to_it(command, trainer):
    def rows(config):
        last_round = 1 if config.client_learning_rate == 0.1 else 2
        accuracies = [0.1] * last_round + [0.8 + last_round / 20]
        return [{"round_num": n, ACCURACY: value} for n, value in enumerate(accuracies)]

    trainer.rows = rows
    _, printed = command("grid", *GRID, "--validation_fraction=0", "--target_accuracy=0.8")
    assert "fewest rounds to 80% test accuracy:\n  client_learning_rate=0.1" in printed


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--validation_fraction=0", "Add --validation_fraction"),
        ("--tune=client_learning_rat", 'Did you mean "client_learning_rate"'),
        ("--tune=seed", "cannot be tuned"),
        ("--axis=client_learning_rate=0.1", "has one value"),
        ("--together=seed,client_learning_rate", "cannot be in --together"),
        ("--metric=eval/loss", "never on test"),
        ("--metric=validation/auc", "Add it to --eval_metrics"),
    ],
)
def test_what_cannot_be_tuned_is_refused_before_any_run(command, trainer, tmp_path, flag, cause):
    status, printed = command("grid", *GRID, flag)
    assert status == 2 and cause in printed and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("name", "numbers", "value"),
    [
        ("client_learning_rate", [0.0316, 0.1], 0.32),
        ("client_learning_rate", [0.1, 0.01], 0.001),
        ("client_learning_rate", [1.0, 1.01], 1.02),
        ("proximal_strength", [0.0, 0.1], 0.2),
        ("client_batch_size", [50, 10], 2),
        ("client_batch_size", [math.inf, 10], None),
        ("server_momentum", [0.5, 0.9], None),
        ("model_arg.units", [8, 32], 128),
    ],
)
def test_the_next_value_keeps_the_ratio_and_the_flags_bounds(name, numbers, value):
    assert values.beyond(name, numbers) == value


@pytest.mark.parametrize("goal", ["min", "max"])
def test_a_report_names_the_winner_of_its_sweep(command, trainer, tmp_path, goal):
    """By default a report goes by accuracy, which here is best where the loss is highest."""
    search = ["--range=client_learning_rate=log:0.001:0.1", "--range=client_batch_size=10,20"]
    _, printed = command("sweep", *search, "--trials=5", "--total_rounds=2", f"--goal={goal}")
    winner = printed.partition(" rounds is ")[2].partition(",")[0]
    analysis = analysis_of(tmp_path / "out")
    assert f"in the last round, is {winner} (" in run_list.overview(analysis)
    assert analysis.best_first(analysis.shown)[0].runs[0].name == winner
    tuned = analysis_of(tmp_path / "out", best_of="client_learning_rate,client_batch_size")
    assert [setting.runs[0].name for setting in tuned.shown] == [winner]
    assert main_table.section(analysis) is None


def test_a_record_that_is_damaged_or_outdated_is_not_followed(command, trainer, tmp_path):
    command("grid", *GRID, "--axis=seed=5")
    record = tmp_path / "out" / "grid.tuning.json"
    whole = record.read_text()
    record.write_text(whole[:50])
    [warning] = analysis_of(tmp_path / "out").warnings
    assert f"Cannot read {record}" in warning
    record.write_text(whole)
    plain = ["grid", *GRID[:2], "--axis=client_learning_rate=0.1", "--axis=seed=5"]
    assert command(*plain)[0] == 0 and record.exists()
    assert command(*plain, "--total_rounds=3")[0] == 0 and not record.exists()


def test_an_interrupted_extension_has_chosen_nothing_yet(command, trainer, tmp_path):
    def interrupt(config):
        if config.client_learning_rate > 1:
            raise KeyboardInterrupt

    trainer.failure = interrupt
    assert command("grid", *GRID, "--algorithm=scaffold")[0] == 130
    [search] = analysis_of(tmp_path / "out").searches
    assert search.chosen == [] and len(search.runs) == 5
