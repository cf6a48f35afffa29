"""Features in combination: each draw runs and resumes exactly, or is refused by a flag's name."""

import bz2
import os
import random
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import fedsim
from fedsim.runtime.streams.client_pass import BoundPass
from fedsim.training import runner
from tests import tiny_models
from tests.support import assert_same_results, results_of

pytestmark = pytest.mark.usefixtures("quick_compiling")

SMALL_RUN = {
    "experiment_name": "e",
    "data": "numbers.csv",
    "model": "2nn",
    "total_rounds": 4,
    "rounds_per_checkpoint": 2,
    "clients_per_round": 4,
    "test_fraction": 0.25,
}
REVIEWS = {"data": "reviews.csv", "text_column": "review", "label_column": "mood"}
BATCH_NORM = """
import keras

def model():
    layers = [keras.layers.Dense(6), keras.layers.BatchNormalization(), keras.layers.Dropout(0.2)]
    return keras.Sequential([keras.Input([4]), *layers, keras.layers.Dense(2)])
"""


class Feature(NamedTuple):
    """Some flags, and how to tell that they took effect."""

    options: dict
    column: str = ""  # How the name of a column begins that is not 0 in some round.
    changes_results: bool = True


def algorithm(name, **options):
    return Feature({"algorithm": name, **options})


FEATURES = {
    "fedsgd": algorithm("fedsgd"),
    "fedadam": algorithm("fedadam"),
    "fedprox": algorithm("fedprox", proximal_strength=0.5, client_epochs_per_round=2),
    "fednova": algorithm("fednova"),
    "scaffold": algorithm("scaffold"),
    "feddyn": algorithm("feddyn"),
    "moon": algorithm("moon"),
    "fedper": algorithm("fedper"),
    "fedrep": algorithm("fedrep"),
    "fedbn": algorithm("fedbn", model="batch_norm.py:model"),
    "ditto": algorithm("ditto"),
    "apfl": algorithm("apfl"),
    "pfedme": algorithm("pfedme", pfedme_steps=2),
    "centralized": algorithm("centralized"),
    "local_only": algorithm("local_only"),
    "fedbuff": Feature({"algorithm": "fedbuff", "buffer_size": 2}, "clock/seconds"),
    "fedasync": Feature({"algorithm": "fedasync", "max_staleness": 2}, "clock/seconds"),
    "private_layers": Feature({"model": "2nn", "private_layers": "dense_2"}),
    "finetuning": Feature({"finetune_epochs": 1}, "personalized/"),
    "deadline": Feature({"client_profiles": "lognormal", "round_deadline_s": 0.7}, "clock/seconds"),
    "cut_short": Feature(
        {"client_profiles": "pareto", "round_deadline_s": 0.5, "late_clients": "cut"},
        "clock/seconds",
    ),
    "availability": Feature(
        {"client_profiles": "equal", "availability": "daily", "online_hours": 16}, "clock/seconds"
    ),
    "overselection": Feature({"client_profiles": "lognormal", "overselect": 1.5}, "clock/seconds"),
    "by_size": Feature({"selection": "by_size"}),
    "power_of_choice": Feature({"selection": "power_of_choice"}),
    "oort": Feature({"selection": "oort"}),
    "dropouts": Feature({"client_dropout_rate": 0.4}),
    "privacy": Feature({"noise_multiplier": 0.1, "update_clip": 0.1}, "privacy/epsilon"),
    "target_epsilon": Feature({"target_epsilon": 20, "update_clip": 0.1}, "privacy/epsilon"),
    "clipping": Feature({"update_clip": 0.02}),
    "adaptive_clipping": Feature({"update_clip": 0.1, "update_clip_quantile": 0.5}),
    "top_k": Feature({"top_k_fraction": 0.3}),
    "quantization": Feature({"quantization_bits": 4}),
    "error_feedback": Feature({"top_k_fraction": 0.3, "error_feedback": True}),
    "median": Feature({"aggregator": "median"}),
    "krum": Feature({"aggregator": "multi_krum", "robust_fraction": 0.25}),
    "geometric_median": Feature({"aggregator": "geometric_median"}),
    "sign_flip": Feature({"attacker_fraction": 0.3, "attack": "sign_flip"}),
    "label_flip": Feature({"attacker_fraction": 0.3, "attack": "label_flip"}),
    "backdoor": Feature({"attacker_fraction": 0.3, "attack": "backdoor"}),
    "little_is_enough": Feature({"attacker_fraction": 0.3, "attack": "little_is_enough"}),
    "server_momentum": Feature({"server_optimizer": "momentum", "server_nesterov": True}),
    "server_yogi": Feature({"server_optimizer": "yogi", "server_learning_rate": 0.01}),
    "client_momentum": Feature({"client_optimizer": "momentum", "client_weight_decay": 0.01}),
    "client_adam": Feature({"client_optimizer": "adam", "client_learning_rate": 0.002}),
    "gradient_clip": Feature({"client_gradient_clip": 0.05}),
    "steps": Feature({"client_steps_per_round": 3, "client_batch_size": 4}),
    "small_batches": Feature({"client_batch_size": 5}),
    "cosine": Feature({"client_lr_schedule": "cosine", "client_lr_warmup_steps": 1}),
    "pieces_by_samples": Feature(
        {
            "server_lr_schedule": "piecewise",
            "server_lr_pieces": "20:0.005,90:0.002",
            "server_schedule_unit": "samples",
        }
    ),
    "streaming_metrics": Feature({"eval_metrics": "auc,f1"}, "eval/auc"),
    "class_weights": Feature({"class_weight": "balanced"}),
    "focal_loss": Feature({"loss": "focal"}),
    "held_out_clients": Feature({"unseen_test_fraction": 0.25}, "unseen_test/"),
    "early_stopping": Feature({"validation_fraction": 0.2, "early_stopping_rounds": 4}, "valid"),
    "best_model": Feature({"unseen_validation_fraction": 0.2, "monitor": "accuracy"}, "unseen_v"),
    "rare_evaluation": Feature({"rounds_per_eval": 3}),
    "by_client": Feature({"record_clients": True}, changes_results=False),
    "batch_norm": Feature({"model": "batch_norm.py:model"}),
    "lora": Feature({"model": "bert", "lora_rank": 2, **REVIEWS}),
    "frozen_base": Feature({"model": "bert", "freeze_base": True, **REVIEWS}),
    # With --min_window, `limit_memory` lets only five of a client's examples fit at once.
    "small_windows": Feature({"min_window": 2}, "window/shrinks"),
    "window_steps": Feature({"min_window": 2, "window_mode": "step"}, "window/shrinks"),
    "lanes": Feature({"execution": "lanes", "lanes": 3}, changes_results=False),
}
# Tracing these takes longest, so the usual run does not draw them.
COSTLY = ("fedbn", "batch_norm", "lora", "frozen_base", "lanes", "target_epsilon")


def options_of(names):
    return {flag: value for name in names for flag, value in FEATURES[name].options.items()}


def can_be_tried(names):
    """No flag may have two values, and a run must be able to outlive the lack of memory."""
    options = options_of(names)
    if not all(FEATURES[name].options.items() <= options.items() for name in names):
        return False
    if "min_window" not in options:
        return True
    needs_whole_batches = options.get("model") == "batch_norm.py:model" and "small_windows" in names
    return not needs_whole_batches and "lanes" not in names  # The limit is that of streams.


def draw(count, size, seed, without=()):
    """Returns different combinations of `size` features, each as their names with + between."""
    rng = random.Random(seed)
    names = [name for name in FEATURES if name not in without]
    drawn = {}
    while len(drawn) < count:
        combination = rng.sample(names, size)
        if can_be_tried(combination):
            drawn.setdefault(frozenset(combination), "+".join(combination))
    return list(drawn.values())


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """A folder with the files that the features name. Each table has ten uneven clients."""
    folder = tmp_path_factory.mktemp("inputs")
    rng = np.random.default_rng(0)
    clients = np.repeat(list("abcdefghij"), [9, 24, 12, 16, 8, 30, 11, 14, 20, 10])
    numbers = pd.DataFrame(rng.normal(size=(len(clients), 4)), columns=list("wxyz"))
    numbers = numbers.assign(client=clients, label=(numbers.w + numbers.x > 0.5).astype(int))
    numbers.to_csv(folder / "numbers.csv", index=False)
    reviews = tiny_models.reviews(len(clients)).drop(columns="site").assign(client=clients)
    reviews.to_csv(folder / "reviews.csv", index=False)
    (folder / "batch_norm.py").write_text(BATCH_NORM)
    tiny_models.bert(folder / "bert")
    return folder


@pytest.fixture(autouse=True)
def among_the_inputs(inputs, monkeypatch):
    monkeypatch.chdir(inputs)


def limit_memory(patch):
    add = BoundPass.add

    def limited(bound, start, members, *rest):
        for member in members:
            given = bound.cohort[member]
            data = given if hasattr(given, "window") else given[0]
            if min(data.window, len(data.y)) > 5:
                raise tf.errors.ResourceExhaustedError(None, None, "OOM")
        return add(bound, start, members, *rest)

    patch.setattr(BoundPass, "add", limited)


def run(folder, options, after_round_3=lambda: None):
    def watch(row):
        if row["round_num"] == 3:
            after_round_3()
        return False

    config = fedsim.RunConfig(**SMALL_RUN | options, root_output_dir=folder)
    with pytest.MonkeyPatch.context() as patch:
        if "min_window" in options:
            limit_memory(patch)
        return runner.run_or_prune(config, True, watch)


def interrupt():
    raise KeyboardInterrupt


def records_in(folder):
    """Returns the logs of clients, and the names of the published models."""
    tables = [path for path in folder.glob("*.bz2") if "results" not in path.name]
    logs = {path.name: bz2.decompress(path.read_bytes()) for path in tables}
    logs |= {path.name: path.read_bytes() for path in folder.glob("*.jsonl")}
    return logs, sorted(path.relative_to(folder) for path in folder.glob("models/**/*.zip"))


def assert_refused_by_name(error, options, folder):
    assert set(re.findall(r"--(\w+)", str(error))) & set(options), error
    written = [path for path in folder.rglob("*") if path.is_file()]
    assert [path for path in written if path.parent.name != ".locks"] == [], error


def try_out(combination, folder, by_interrupt=False, **further):
    """Checks a combination, and returns whether it "ran" or was "refused".

    By default it resumes a copy of the files after round 3, as a kill would leave them, and so goes
    back to round 2. An interrupt saves round 3, and costs one more run.
    """
    names = combination.split("+")
    options = options_of(names) | further
    stopped = folder / "stopped"
    try:
        whole = run(folder / "whole", options, lambda: shutil.copytree(folder / "whole", stopped))
    except fedsim.InputError as error:
        assert_refused_by_name(error, options, folder)
        return "refused"
    results = results_of(folder / "whole")
    for name in names:
        shown = results.loc[:, results.columns.str.startswith(FEATURES[name].column)]
        assert shown.any(axis=None), f"{name} has left no trace in the results."

    if by_interrupt:
        with pytest.raises(KeyboardInterrupt):
            run(stopped, options | {"overwrite": True}, interrupt)
    checkpoint = max(stopped.glob("checkpoints/e/round_*.zip"))
    assert checkpoint.stem == ("round_000003" if by_interrupt else "round_000002")
    resumed = run(stopped, options | {"resume": True})
    assert_same_results(results_of(stopped), results)
    np.testing.assert_equal(resumed.model_weights, whole.model_weights)
    assert records_in(stopped) == records_in(folder / "whole")
    return "ran"


@pytest.fixture
def unused_address():
    """A loopback port on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


@pytest.mark.parametrize("combination", ["private_layers+fedbuff", "lora+privacy"])
def test_personal_models_go_with_asynchrony_and_lora_with_privacy(combination, tmp_path):
    assert try_out(combination, tmp_path) == "ran"


def test_lanes_on_ray_are_refused(tmp_path, unused_address):
    with pytest.raises(fedsim.InputError, match=r"--(execution|lanes)") as refusal:
        run(tmp_path, options_of(["lanes"]) | {"runtime": "ray", "ray_address": unused_address})
    assert_refused_by_name(refusal.value, ["runtime"], tmp_path)


def test_a_trigger_is_not_put_on_the_features_of_a_frozen_base(tmp_path):
    options = options_of(["frozen_base", "backdoor"]) | {"attacker_fraction": 0}
    with pytest.raises(fedsim.InputError, match="--attack=backdoor needs images or numbers"):
        run(tmp_path, options)


def assert_enough_run(combinations, folder, **further):
    """Refusing everything is no way to pass."""
    verdicts = {}
    for combination in combinations:
        print("Trying", combination)  # A failure shows the last of these.
        verdicts[combination] = try_out(combination, folder / combination, **further)
    assert 2 * list(verdicts.values()).count("ran") >= len(verdicts), verdicts


def test_a_few_drawn_combinations(tmp_path):
    assert_enough_run(draw(3, size=4, seed=0, without=COSTLY), tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 7))
def test_many_drawn_combinations(seed, tmp_path):
    assert_enough_run(draw(12, size=3, seed=seed), tmp_path, by_interrupt=seed % 2 == 0)


@pytest.mark.slow
def test_drawn_combinations_on_lanes(tmp_path):
    combinations = draw(4, size=3, seed=0, without=("lanes", "small_windows", "window_steps"))
    assert_enough_run(combinations, tmp_path, by_interrupt=True, **FEATURES["lanes"].options)


@pytest.fixture(scope="module")
def plain_results(inputs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    run(folder, {"data": inputs / SMALL_RUN["data"]})
    return results_of(folder)


@pytest.mark.slow
@pytest.mark.parametrize("name", FEATURES)
def test_each_feature_runs_alone_and_takes_effect(name, tmp_path, plain_results):
    run(tmp_path, FEATURES[name].options)
    if FEATURES[name].changes_results:
        assert not results_of(tmp_path).equals(plain_results)


@pytest.mark.slow
@pytest.mark.needs("ip")
def test_drawn_combinations_on_ray(pytestconfig, inputs, tmp_path):
    on_ray = [sys.executable, "-m", "tests.training.test_combinations", inputs, tmp_path]
    command = [sys.executable, "scripts/on_two_nodes", *on_ray]
    done = subprocess.run(
        command, capture_output=True, text=True, cwd=pytestconfig.rootpath, timeout=800
    )
    assert done.returncode == 0, done.stdout + done.stderr


def try_on_ray(inputs, folder):
    """Runs beside the cluster of scripts/on_two_nodes, whose workers have no limit of memory."""
    os.chdir(inputs)
    combinations = draw(2, size=4, seed=0, without=(*COSTLY, "small_windows", "window_steps"))
    assert_enough_run(combinations, folder, runtime="ray", ray_address="127.0.0.1:6379")


if __name__ == "__main__":
    try_on_ray(*map(Path, sys.argv[1:]))
