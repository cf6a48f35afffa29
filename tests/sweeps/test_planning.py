import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedsim.cli import flags
from fedsim.sweeps import grid, pools, values
from fedsim.sweeps.config import GridConfig
from fedsim.training.config import RunConfig


def plan(*axes, together=(), **fixed):
    fixed = {"root_output_dir": "out", **fixed}
    return grid.plan(GridConfig(together=together), values.parse_axes(axes), fixed)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("client_learning_rate=log:0.001:0.1:5", [0.001, 0.00316, 0.01, 0.0316, 0.1]),
        ("client_dropout_rate=linear:0:0.3:4", [0, 0.1, 0.2, 0.3]),
        ("client_batch_size=LOG:4:32:4", [4, 8, 16, 32]),
        ("--seed = 0, 1, 2,", [0, 1, 2]),
        ("model_arg.units=log:4:64:3", [4, 16, 64]),
        ("algorithm_arg.step=linear:0:1.0:3", [0, 0.5, 1]),
        ('model_arg.widths="8,4",none,default', ["8,4", "none", None]),
        ('class_weight=balanced,"a=9,b=1"', [("balanced",), ("a=9", "b=1")]),
        ("shuffle=True,false", [True, False]),
        ("client_gradient_clip=default,1", [None, 1.0]),
        ('ignore_columns="a,b",c', [("a", "b"), ("c",)]),
        ("algorithm=fedavg,mine.py:build", ["fedavg", "mine.py:build"]),
    ],
)
def test_an_axis_has_values_of_its_flags_type(text, expected):
    assert list(values.parse_axes([text]).values()) == [expected]


def test_axes_multiply_unless_they_move_together():
    axes = "client_epochs_per_round=1,1,5", "seed=0,1", "client_batch_size=10,50,50"
    cells = plan(*axes, together=["client_batch_size, client_epochs_per_round"])
    names = "client_epochs_per_round", "client_batch_size", "seed"
    assert sorted(tuple(cell.options[name] for name in names) for cell in cells) == [
        (*pair, seed) for pair in [(1, 10), (1, 50), (5, 50)] for seed in (0, 1)
    ]


def test_a_flag_is_left_out_of_the_cells_that_it_does_not_apply_to():
    cells = plan("algorithm=fedavg,fedprox", "proximal_strength=0.1,1")
    assert [cell.layout.name for cell in cells] == [
        "grid-algorithm=fedavg",
        "grid-algorithm=fedprox,proximal_strength=0.1",
        "grid-algorithm=fedprox,proximal_strength=1.0",
    ]


def test_names_survive_reordering_respelling_and_extending_the_axes():
    before = plan("seed=0,1", "client_learning_rate=0.1")
    after = plan("client_learning_rate=1,1e-1", "seed=2,1,0")
    assert {cell.layout.name for cell in before} < {cell.layout.name for cell in after}


@given(st.sets(st.text("aé/:_. ", min_size=1, max_size=4), min_size=1), st.integers(0, 200))
def test_any_values_give_distinct_plain_file_names(texts, padding):
    listed = ",".join(f"{'é' * padding}<{text}>" for text in texts)
    assert len({cell.layout.name for cell in plan(f"label_column={listed}")}) == len(texts)


@given(st.integers(1, 128), st.integers(1, 500), st.none() | st.integers(1, 128))
def test_the_cores_are_filled_and_not_oversubscribed(cores, runs, workers):
    workers = workers and min(workers, cores)
    max_running, cores_per_run = pools.divide_cores(cores, runs, None, workers)
    assert 1 <= max_running <= runs and max_running * cores_per_run <= cores
    assert max_running == runs or (max_running + 1) * cores_per_run > cores


def test_a_dry_run_prints_train_commands_and_writes_nothing(command, tmp_path):
    name = "a b'$(c)"
    axes = "--axis=shuffle=true,false", "--axis=client_learning_rate=1e-7"
    status, printed = command("grid", *axes, f"--exp_name={name}", "--dry_run")
    lines = [shlex.split(line) for line in printed.splitlines()]
    assert status == 0 and [line[:2] for line in lines] == [["fedsim", "train"]] * 2
    config = flags.parse(RunConfig, lines[1][2:], "")
    assert (config.shuffle, config.client_learning_rate, config.resume) == (False, 1e-7, True)
    assert config.experiment_name == f"{name}-client_learning_rate=1e-07,shuffle=false"
    assert not (tmp_path / "out").exists()


RATE = "--range=client_learning_rate=log:0.01:1"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("grid", "needs an --axis"),
        ("grid --axis=seed", "has no values"),
        (f"sweep {RATE} --eval_metrics=keras:Sum --metric=validation/sum", "Add --goal=max"),
        (f"sweep {RATE} --metric=validation/auc", "Add it to --eval_metrics"),
        (f"sweep {RATE} --metric=personalized_validation/loss", "has no personal models"),
        (f"sweep {RATE} --monitor=loss --target_value=0.1", "test score"),
        ("sweep --range=loss=focal,cross_entropy", "differ in --loss"),
        ("grid --axis=model_arg=units=1,units=2", "--axis=model_arg.NAME=A,B"),
        ("grid --axis=model_args.units=1,2", 'Did you mean "model_arg"?'),
        ("grid --axis=model_arg.units=1,2", "would be ignored"),
        ("grid --axis=model_arg.units=log:a:b:3", "between numbers"),
        ("grid --axis=model_arg.rate=linear:0:1:3", "write 1.0"),
        ("grid --axis=overwrite=true,false", "share one"),
        ("grid --axis=seed=0 --overwrite --dry_run", "--overwrite does not go with --dry_run"),
        ("grid --axis=seed=0 --overwrite --resume", "not both"),
        ("grid --axis=sed=1", 'Did you mean "seed"?'),
        ("grid --axis=seed=0;1", "Put commas between"),
        ("grid --axis=client_learning_rate=0,1,0,2", "repeats a value"),
        ("grid --axis=client_learning_rate=nan", "finite"),
        ("grid --axis=client_learning_rate=log:0:1:3", "above 0 for log"),
        ("grid --axis=client_learning_rate=log:0.1:1", "LOW:HIGH:COUNT"),
        ("grid --axis=seed=linear:0:2:9", "equal once rounded"),
        ("grid --axis=root_output_dir=a,b", "share one"),
        ("grid --axis=seed=0,1 --axis=total_rounds=1 --together=seed,total_rounds", "seed has 2"),
        ("grid --axis=seed=0 --together=seed,model", 'no axis "model"'),
        ("grid --axis=seed=linear:0:999:1000 --axis=total_rounds=linear:0:99:100", "100,000 cells"),
        ("grid --axis=proximal_strength=0.1,1", "would be ignored"),
        ("grid --axis=clients_per_round=5,500", "With clients_per_round=500"),
        ("grid --axis=model=linear,lstm", "reads text"),
        ("grid --axis=algorithm=fedavg,absent.py:f", "cannot read"),
        ("grid --axis=seed=0 --noresume", "always resume"),
        ("sweep", "needs a --range"),
        (f"sweep {RATE} --metric=eval/loss", "never on test"),
        (f"sweep {RATE} --target_accuracy=0.9", "test accuracy"),
        (f"sweep {RATE} --metric=validation/los", 'Did you mean "validation/loss"?'),
        (f"sweep {RATE} --validation_fraction=0", "Raise --validation_fraction"),
        (f"sweep {RATE} --round_budget=5", "--round_budget"),
        (f"sweep {RATE}:5", "write log:LOW:HIGH"),
        ("sweep --range=seed=0,1", "comparable only"),
        ("sweep --range=clients_per_round=linear:1:500", "at most 100"),
    ],
)
def test_a_bad_plan_is_refused_before_anything_is_written(command, tmp_path, arguments, words):
    status, printed = command(*arguments.split())
    assert status == 2 and words in printed
    assert not (tmp_path / "out").exists()
